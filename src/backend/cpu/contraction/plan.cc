// The contraction schedule: tiles of sums over a depth axis, as in a matrix product.
#include "backend/cpu/backend.h"
#include "backend/cpu/codec.h"
#include "backend/cpu/contraction/spread.h"
#include "backend/cpu/contraction/worker.h"

namespace lanefold::detail::cpu {
namespace {

constexpr int64_t kMostTileRows = 128;
constexpr int64_t kMostTileColumns = 512;

// A rough count, to choose which side fills the lanes and how many threads to wake.
double cycles_of(const Contraction& form, int64_t width) {
  const int64_t size = size_of(form.dtype);
  const double rows = real_of(form.rows);
  const double columns = real_of(round_up(form.columns, width));
  const double depth = real_of(form.depth);
  const double per_element = kPanelVectors / real_of(width);
  const auto moving = [&](int64_t stride) {
    return stride == size || stride == 0 ? per_element : 1;
  };
  const double term =
      std::max(real_of(std::ssize(form.step.code.instructions)) / 4, form.rows > 1 ? 1.0 : 2);
  double cycles = 300 + (rows * columns * depth * term * per_element);
  for (int i = 0; i < form.inputs() + form.sums(); ++i) {
    const Contraction::Strides& strides = form.strides[i];
    if (i >= form.inputs() || form.roles[i] == Contraction::kCell)
      cycles += rows * columns * moving(strides.column);
    else if (form.roles[i] == Contraction::kRow)
      cycles += rows * depth * moving(strides.depth) * std::ceil(columns / kMostTileColumns);
    else
      cycles += columns * depth * std::min(moving(strides.column), 1.5 * moving(strides.depth)) *
                std::ceil(rows / kMostTileRows);
  }
  return cycles * real_of(form.batch.size());
}

void choose_tiles(ContractionJob& job, const Machine& machine) {
  const Contraction& form = job.contraction;
  const int64_t room = machine.l2_bytes / 4 / size_of(form.dtype);
  const int64_t depth = std::clamp<int64_t>(form.depth, 1, kSumBlock);
  const int64_t strip = job.strip->kernel.rows;
  const auto most = [&](int64_t elements_for_each, int64_t multiple, int64_t limit) {
    return std::clamp(round_down(room / std::max<int64_t>(elements_for_each, 1), multiple),
                      multiple, limit);
  };
  // A call can stop between strips, so a costly formula gets short strips.
  const int64_t longest =
      round_up(ceil_div(kMostTileColumns, terms_per_value(job.strip->kernel.cost)), job.width);
  job.tile_columns = even_piece(
      form.columns, most(form.count(Contraction::kColumn) * depth, job.width, longest), job.width);
  const int64_t planes = form.count(Contraction::kCell) + form.sums();
  const int64_t per_row =
      std::max(form.count(Contraction::kRow) * kSumBlock, planes * job.tile_columns / 2);
  job.tile_rows =
      std::min(form.rows, even_piece(form.rows, most(per_row, strip, kMostTileRows), strip));

  if (form.row_sums != 0) job.tile_rows = std::min(form.rows, kSumBlock);

  const int64_t wanted = tasks_wanted_by(job.workers);
  while (job.tasks() < wanted && job.tile_rows >= 64 && form.row_sums == 0)
    job.tile_rows = round_up(job.tile_rows / 2, strip);
  while (job.tasks() < wanted && job.tile_columns > 4 * job.width)
    job.tile_columns = round_up(job.tile_columns / 2, job.width);
  job.workers = static_cast<int>(std::min<int64_t>(job.workers, job.tasks()));
}

graph::Kernel merging(Opcode reduction) {
  Code code{{{.op = Opcode::kInput, .payload = 0}, {.op = Opcode::kInput, .payload = 1}}, {}};
  code.results = {code.add({graph::merge_of(reduction), {0, 1, kAbsent, kAbsent, kAbsent}})};
  return {code, 2};
}

Merges merges_of(const Contraction& form, const Machine& machine) {
  Merges merges;
  for (const Opcode reduction : form.reductions)
    merges.push_back(map_loop(merging(reduction), form.dtype, machine));
  return merges;
}

}  // namespace

Planned CpuBackend::contract(const Contraction& contraction) const {
  const int64_t width = int64_t{lanes_of(contraction.dtype, machine_.target)} * kPanelVectors;
  const Contraction exchanged = contraction.exchanged();
  const Contraction& form =
      contraction.row_sums == 0 && cycles_of(exchanged, width) < 0.9 * cycles_of(contraction, width)
          ? exchanged
          : contraction;
  if (Spread::can_serve(form)) {
    const Spread spread(form);
    const double cycles = cycles_of(spread.blocks(), width) + cycles_of(spread.rest(), width);
    if (cycles + 2000 < 0.8 * cycles_of(form, width))
      return spread.plan(contract(spread.blocks()), contract(spread.rest()),
                         merges_of(form, machine_));
  }
  ContractionJob job{.contraction = form,
                     .strip = strip_loop(form, machine_),
                     .transpose = transpose_for(form.dtype, machine_.target),
                     .width = width,
                     .workers = workers_for(cycles_of(form, width), machine_)};
  if (form.depth > kSumBlock || form.row_sums != 0) job.merges = merges_of(form, machine_);
  choose_tiles(job, machine_);
  PlanSummary summary{.kernel = "contraction",
                      .tiles = {},
                      .threads = job.workers,
                      .evaluator = job.strip->evaluator};
  const int64_t bytes =
      bytes_taken_by<RowSumBlocks>(job) + (job.workers * bytes_taken_by<ContractionWorker>(job));
  return planned({std::move(summary), bytes}, [job = std::move(job)](const RunArgs& args) {
    const StepPointers data = operand_pointers<kMaxStepOperands>(args);
    Arena arena(args.workspace);
    const RowSumBlocks row_sums(job, arena);
    run_with_workers<ContractionWorker>(
        job, job.tasks(), args.workspace + arena.used(),
        [&](ContractionWorker& worker, int64_t task) { worker.run(data, task, row_sums); });
    if (job.contraction.row_sums == 0) return;
    for_each_task(job.workers, row_sums.closing_tasks(),
                  [&](int64_t task) { row_sums.close(data, task); });
  });
}

}  // namespace lanefold::detail::cpu
