#include "backend/cpu/backend.h"
#include "backend/cpu/search/choice.h"
#include "core/message.h"

namespace lanefold::detail::cpu {
namespace {

std::string_view name_of(Filter filter) {
  return is_tree(filter) ? "tree" : filter == Filter::kNone ? "brute" : "screen";
}

// Those of the metric, unless this search sees the points otherwise than they were prepared.
const PreparedClouds* usable_preparation(const Search& search) {
  const auto* const prepared = dynamic_cast<const PreparedClouds*>(search.metric.prepared.get());
  if (prepared == nullptr || prepared->spec != search.spec(Search::kPoints) ||
      prepared->keeps_integers != search.keeps_integers || search.has(Search::kLengths2) ||
      search.has(Search::kOffsets2) || search.method == SearchMethod::kBrute ||
      search.all_rows() == 0)
    return nullptr;
  // A wider call reads the same values, unless the narrower one rounded them, or a box.
  const DType stored = prepared->spec.dtype;
  const bool reads_the_same = size_of(search.dtype) > size_of(prepared->dtype) &&
                              (kFloats.contains(stored) || size_of(stored) <= 2) &&
                              search.embedding && search.embedding->periods.empty();
  return prepared->dtype == search.dtype || reads_the_same ? prepared : nullptr;
}

SearchJob job_for(const Search& search, const SearchSteps& steps, const CloudGeometry& geometry,
                  const Choice& choice, const Machine& machine) {
  SearchJob job{
      .search = search,
      .geometry = geometry,
      .queries = {search, Search::kQueries, machine.target},
      .points = {search, Search::kPoints, machine.target},
      .exact = {search, steps, geometry.rows.size(), choice.filter != Filter::kNone, machine},
      .result_codec = {search.dtype, compute_dtype(search.dtype), machine.target},
      .target = machine.target,
      .prices = prices_of(search, geometry, machine),
      .filter = choice.filter,
      .rival = choice.rival,
      .rival_cycles = choice.rival_cycles,
      .workers = workers_for(choice.cycles, machine)};
  const int64_t positions = std::max<int64_t>(geometry.positions(), 1);
  const int64_t wanted = job.workers > 1 ? job.workers * kTasksPerWorker : 1;
  // Tiles and codes are read once for each group of rows, so those are not made small.
  const bool is_tiled = !is_tree(job.filter) && search.keeps == Search::Keeps::kNearest;
  const int64_t fewest = is_tiled && geometry.clouds() == 1 ? 64 : 1;
  job.task_rows =
      std::min(positions, std::clamp(ceil_div(positions, wanted), fewest, int64_t{128}));
  if (job.task_rows > 16) job.task_rows = round_up(job.task_rows, 16);
  const int64_t row_tasks = ceil_div(positions, job.task_rows);
  constexpr int64_t kMostPartials = int64_t{1} << 16;
  if (is_tiled && row_tasks < job.workers && !search.has(Search::kLengths1)) {
    const int64_t room = std::min(kMostPartials / positions / std::max<int64_t>(job.most_kept(), 1),
                                  geometry.columns / 256);
    job.column_groups = std::clamp<int64_t>(room, 1, ceil_div(job.workers, row_tasks));
  }
  return job;
}

}  // namespace

Planned CpuBackend::search(const Search& search, const SearchSteps& steps) const {
  const CloudGeometry geometry(search);
  const PreparedClouds* const prepared = usable_preparation(search);
  const Choice choice =
      prepared != nullptr && prepared->filter != Filter::kNone
          ? Choice{.filter = prepared->filter,
                   .cycles = cycles_with(prepared->filter, search, geometry, machine_)}
          : choose(search, geometry, machine_, false);
  if (choice.filter == Filter::kNone && search.is_plain()) return steps.brute_force();
  SearchJob job = job_for(search, steps, geometry, choice, machine_);
  job.prepared = prepared != nullptr && prepared->filter != Filter::kNone ? prepared : nullptr;
  PlanSummary summary{.kernel = std::string(search.metric.name),
                      .tiles = {{"x1_rows", job.group_rows()}, {"x2_groups", job.column_groups}},
                      .threads = job.workers,
                      .evaluator = job.exact.summary.evaluator,
                      .method = job.rival ? join("tree or ", name_of(*job.rival))
                                          : std::string(name_of(job.filter))};
  // Few queries are as quick in the job's own kernels.
  const bool may_screen = search.method == SearchMethod::kAuto && geometry.positions() >= 32 &&
                          job.rival.value_or(job.filter) == Filter::kCodes;
  if ((job.rival == Filter::kNone || may_screen) && search.is_plain())
    job.brute_force = steps.brute_force();
  const int64_t bytes =
      std::max(workspace_bytes(job), job.brute_force ? job.brute_force->workspace_bytes() : 0);
  return planned(
      {std::move(summary), bytes, search.pairs()}, [job = std::move(job)](const RunArgs& args) {
        if (job.prepared != nullptr && job.prepared->data != nullptr &&
            job.prepared->data != args.inputs[Search::kPoints])
          fail<ValueError>(job.search.op,
                           "with an index as the metric, x2 must be that index's own points");
        cpu::run(job, args);
      });
}

std::shared_ptr<PreparedPoints> CpuBackend::prepare(const Search& search, const SearchSteps& steps,
                                                    const void* points,
                                                    const RunOptions& options) const {
  const CloudGeometry geometry(search);
  Choice choice = choose(search, geometry, machine_, true);
  if (choice.filter == Filter::kNone) return nullptr;
  choice.cycles = 100 * static_cast<double>(search.spec(Search::kPoints).count());
  const SearchJob job = job_for(search, steps, geometry, choice, machine_);
  const auto take = [&](int64_t bytes) {
    std::shared_ptr<std::byte> memory = allocate(saturating_add(bytes, kCacheLine));
    if (memory == nullptr)
      fail<MemoryError>(op_, "cannot allocate ", bytes, " bytes for the search structure");
    return std::shared_ptr<std::byte>(
        memory, memory.get() + (-reinterpret_cast<uintptr_t>(memory.get()) % kCacheLine));
  };
  const std::shared_ptr<std::byte> workspace = take(workspace_bytes(job));
  const auto prepared = std::make_shared<PreparedClouds>();
  supervise(options, 0, [&] {
    prepared->filter = cpu::prepare(job, {bytes_of(points), bytes_of(points)}, workspace.get());
  });
  prepared->spec = search.spec(Search::kPoints);
  prepared->dtype = search.dtype;
  prepared->keeps_integers = search.keeps_integers;
  prepared->bytes = kept_footprint(job, prepared->filter).total(geometry);
  prepared->structures = take(prepared->bytes);
  std::memcpy(prepared->structures.get(), workspace.get(), prepared->bytes);
  return prepared;
}

}  // namespace lanefold::detail::cpu
