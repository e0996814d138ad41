#include "backend/cpu/backend.h"
#include "backend/cpu/fold/skipping.h"
#include "lanefold/detail/core/pair_operand.h"

namespace lanefold::detail::cpu {
namespace {

// With few rows, the columns are split so that many threads find work.
int64_t split_columns_for(const PairFold& fold) {
  constexpr int64_t kWantedTasks = 64;
  constexpr int64_t kShortestSplit = 4096;
  // The totals of splits are kept by whole chunks of rows, which clouds would cut.
  if (fold.row_lengths || fold.clouds.offsets) return std::max<int64_t>(fold.clouds.columns, 1);
  const int64_t splits =
      ceil_div(kWantedTasks, fold.clouds.batch.size() * ceil_div(fold.clouds.rows, 64));
  return round_up(std::max(ceil_div(fold.clouds.columns, splits), kShortestSplit), kSumBlock);
}

bool spans_batch(const PairFold& fold, int64_t lanes) {
  const bool must_skip = fold.method == SumMethod::kTree || fold.method == SumMethod::kGrid;
  return !must_skip && !fold.has_tables() && fold.clouds.batch.inner_extent() >= 2 * lanes &&
         fold.clouds.rows <= lanes && fold.clouds.columns > 0 &&
         fold.clouds.columns <= kMostSpannedColumns;
}

// A tile loads every column once, which more rows repay better.
void choose_tile(FoldJob& job, const Machine& machine) {
  constexpr int64_t kMostRows = 1024;
  const int64_t width = job.tasks.row_multiple = job.loops->width;
  const int64_t chunks = machine.l2_bytes / 2 / job.loops->block_bytes[FoldLoops::kKept];
  int64_t most = std::clamp(chunks * width, width, kMostRows);
  const int64_t wanted = tasks_wanted_by(job.workers);
  for (;; most /= 2) {
    job.tasks.rows = even_piece(
        job.loops->spans_batch ? job.fold.clouds.batch.inner_extent() : job.fold.clouds.rows, most,
        width);
    const int64_t tasks = job.task_count();
    if (tasks >= wanted || most < 2 * width || (most <= 128 && tasks >= job.workers)) break;
  }
  job.workers = static_cast<int>(std::min<int64_t>(job.workers, job.task_count()));
}

}  // namespace

Planned CpuBackend::fold(const PairFold& fold) const {
  const DType computed = compute_dtype(fold.dtype);
  const int lanes = lanes_of(computed, machine_.target);
  FoldJob job{.fold = fold,
              .loops = fold_loops(*fold.code, computed, spans_batch(fold, lanes), machine_),
              .tasks = {.split_columns = split_columns_for(fold), .column_multiple = kSumBlock}};
  for (int i = 0; i < fold.ends[2]; ++i)
    job.codecs.push_back(Codec::converting(fold.arrays[i].stored, fold.dtype, machine_.target));
  const double chunks =
      real_of(job.loops->spans_batch
                  ? ceil_div(fold.clouds.batch.size(), job.loops->width) * fold.clouds.rows
                  : fold.clouds.batch.size() * ceil_div(fold.clouds.rows, job.loops->width));
  job.workers = workers_for(
      chunks * real_of(fold.clouds.columns + 32) * real_of(job.loops->cost) / 2, machine_);
  choose_tile(job, machine_);
  // Generated code runs about 2.5 instructions in a cycle, and the interpreter a quarter of that.
  const bool is_generated = std::string_view(job.loops->quick.evaluator) == "generated";
  job.cycles_per_pair = real_of(job.loops->cost) / lanes / (is_generated ? 2.5 : 0.6);
  std::string method = plan_skipping(job, machine_);
  PlanSummary summary{.kernel = "fold",
                      .tiles = {{"rows", job.tasks.rows}, {"splits", job.splits()}},
                      .threads = std::max(job.workers, job.skipping_workers),
                      .evaluator = job.loops->quick.evaluator,
                      .method = std::move(method)};
  const int64_t bytes = workspace_bytes(job);
  return planned({std::move(summary), bytes, fold.pairs()},
                 [job = std::move(job)](const RunArgs& args) {
                   cpu::run(job, operand_pointers(args), args.workspace);
                 });
}

}  // namespace lanefold::detail::cpu
