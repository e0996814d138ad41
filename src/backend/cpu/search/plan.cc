#include "backend/cpu/pairwise/tiling.h"
#include "backend/cpu/search/choice.h"
#include "core/message.h"
#include "spatial/codes.h"

namespace lanefold::detail::cpu {
namespace {

std::string_view name_of(SourceKind source) {
  if (source == SourceKind::kPostings) return "postings";
  if (source == SourceKind::kCodes || source == SourceKind::kRows) return "screen";
  return is_tree(source) ? "tree" : "brute";
}

// The structures of an Index, unless this search sees its points otherwise than they were prepared.
const PreparedClouds* usable_preparation(const Search& search) {
  const IndexedPoints* const index = search.spec(Search::kPoints).index.get();
  if (index != nullptr && search.sparse_metric)
    return dynamic_cast<const PreparedClouds*>(index->prepared.get());
  if (index == nullptr || index->keeps_integers != search.keeps_integers ||
      search.has(Search::kLengths2) || search.has(Search::kOffsets2) ||
      search.method == SearchMethod::kBrute || search.clouds.positions() == 0)
    return nullptr;
  // A call in a wider dtype reads the same values, unless the index's dtype rounded the points or
  // the sides of a periodic box.
  const DType stored = index->points.spec.dtype;
  const bool reads_the_same = size_of(search.dtype) > size_of(index->dtype) &&
                              (kFloats.contains(stored) || size_of(stored) <= 2) &&
                              search.embedding && search.embedding->periods.empty();
  const auto* const prepared = dynamic_cast<const PreparedClouds*>(index->prepared.get());
  const bool has_structure = prepared != nullptr && prepared->source != SourceKind::kAll;
  return has_structure && (index->dtype == search.dtype || reads_the_same) ? prepared : nullptr;
}

ForwardJob tiles_for(const Search& search, const Machine& machine) {
  const TensorSpec& x1 = search.spec(Search::kQueries);
  const TensorSpec& x2 = search.spec(Search::kPoints);
  PairGeometry geometry;
  set_dtypes(geometry, search.dtype, {&x1, &x2});
  geometry.batch.push(search.clouds.batch.size(), {});
  for (int axis = 0; axis < search.rows.rank(); ++axis)
    geometry.rows.push(search.rows.extent(axis), {search.rows.strides(axis)[Search::kQueries]});
  geometry.columns.push(search.clouds.columns, {0, broadcast_stride(x2, 2)});
  geometry.features.push(search.features(), {broadcast_stride(x1, 1), broadcast_stride(x2, 1)});
  return tile_outer(geometry, search.metric, machine);
}

PairTasks tasks_for(const SearchJob& job) {
  constexpr int64_t kEntriesPerWorker = int64_t{1} << 17;
  const Clouds& clouds = job.clouds();
  const int64_t positions = std::max<int64_t>(clouds.positions(), 1);
  const int64_t wanted = tasks_wanted_by(job.workers);
  const auto with_rows = [&](int64_t rows) {
    return PairTasks{.rows = rows > 16 ? round_up(rows, 16) : rows};
  };
  const int64_t share = std::min<int64_t>(ceil_div(positions, wanted), job.tiles ? 512 : 128);
  // The order of a row's pairs in a tree depends on the rows beside it, so not on the workers.
  if (is_tree(job.source) && job.keeps_pairs())
    return with_rows(std::min<int64_t>(ceil_div(positions, 16), 128));
  if (is_tree(job.source) || job.source == SourceKind::kPostings || job.search.pairs() == 0)
    return with_rows(share);

  // Tiles and codes are read once for each task, so its rows are not made few. Each split fills its
  // lists anew, so columns are cut only where the rows give too few tasks.
  const int64_t usual_rows = positions / std::max<int64_t>(clouds.count(), 1);
  PairTasks tasks = with_rows(std::max(share, std::min<int64_t>(usual_rows, 64)));
  const int64_t most_splits =
      std::min(job.workers * kEntriesPerWorker / positions / (job.most_kept() + 1),
               ceil_div(clouds.columns, job.tiles ? job.tiles->tile_columns : 256));
  const int64_t splits = std::clamp<int64_t>(
      most_splits, 1, ceil_div(job.tiles ? ceil_div(wanted, 2) : job.workers, tasks.count(clouds)));
  tasks.column_multiple = job.tiles ? job.tiles->tile_columns : spatial::PanelEnd::kPoints;
  tasks.split_columns = round_up(ceil_div(clouds.columns, splits), tasks.column_multiple);
  if (tasks.count(clouds) < job.workers) tasks.rows = ceil_div(positions, job.workers);
  return tasks;
}

SearchJob job_for(const Search& search, const SearchSteps& steps, const Choice& choice,
                  const Machine& machine) {
  SearchJob job{.search = search,
                .target = machine.target,
                .prices = prices_of(search, machine),
                .source = choice.source,
                .code_form = code_form_of(search, false),
                .rival = choice.rival,
                .rival_cycles = choice.rival_cycles,
                .workers = workers_for(choice.cycles, machine)};
  const bool is_brute_force = choice.source == SourceKind::kAll;
  if (is_brute_force && search.metric.is_one_fold() && search.pairs() != 0 &&
      search.demand().rows == nullptr) {
    const ForwardJob tiled = tiles_for(search, machine);
    job.tiles = tiled.distances;
    job.workers = std::min(job.workers, tiled.workers);
  } else if (choice.source == SourceKind::kFilled) {
    Search filled = search;
    for (const int side : {0, 1})
      filled.specs[side] = TensorSpec(search.spec(side).dtype, search.spec(side).shape);
    job.exact = {filled, steps, false, machine};
  } else if (choice.source != SourceKind::kPostings && choice.source != SourceKind::kBits) {
    job.exact = {search, steps, !is_brute_force, machine};
  }
  job.tasks = tasks_for(job);
  if (is_brute_force)
    job.workers =
        static_cast<int>(std::clamp<int64_t>(job.tasks.count(job.clouds()), 1, job.workers));
  return job;
}

Planned plan_job(SearchJob job) {
  PlanSummary summary{.kernel = std::string(job.search.metric.name),
                      .tiles = {{"x1_rows", job.tasks.rows}, {"x2_splits", job.splits()}},
                      .threads = job.workers,
                      .evaluator = job.exact.summary.evaluator,
                      .method = job.rival ? join("tree or ", name_of(*job.rival))
                                          : std::string(name_of(job.source))};
  Outline outline{
      std::move(summary),
      std::max(workspace_bytes(job), job.brute_force ? job.brute_force->workspace_bytes() : 0),
      job.search.pairs()};
  return planned(std::move(outline),
                 [job = std::move(job)](const RunArgs& args) { cpu::run(job, args); });
}

Planned plan_brute_force(const Search& search, const SearchSteps& steps, const Machine& machine) {
  if (takes_slabs(search)) return steps.on_slabs();
  return plan_job(job_for(search, steps, only(SourceKind::kAll, search, machine), machine));
}

}  // namespace

Planned CpuBackend::search(const Search& search, const SearchSteps& steps) const {
  const PreparedClouds* const prepared = usable_preparation(search);
  const Choice choice = prepared != nullptr ? only(prepared->source, search, machine_, true)
                                            : choose(search, machine_, false);
  if (choice.source == SourceKind::kAll) return plan_brute_force(search, steps, machine_);
  SearchJob job = job_for(search, steps, choice, machine_);
  job.prepared = prepared;
  if (prepared != nullptr) job.code_form = prepared->code_form;
  // Starting again pays only for many queries, and where brute force has quicker kernels.
  const bool may_restart = search.method == SearchMethod::kAuto &&
                           job.rival.value_or(job.source) == SourceKind::kCodes &&
                           search.clouds.positions() >= 32 &&
                           (search.is_plain() || search.metric.is_one_fold());
  if (job.rival == SourceKind::kAll || may_restart)
    job.brute_force = plan_brute_force(search, steps, machine_);
  return plan_job(std::move(job));
}

std::shared_ptr<PreparedPoints> CpuBackend::prepare(const Search& search, const SearchSteps& steps,
                                                    const void* points,
                                                    const RunOptions& options) const {
  std::shared_ptr<PreparedPoints> prepared;
  supervise(options, 0, [&] { prepared = build(search, steps, points, true); });
  return prepared;
}

std::shared_ptr<PreparedClouds> CpuBackend::build(const Search& search, const SearchSteps& steps,
                                                  const void* points, bool is_kept) const {
  const auto prepared = std::make_shared<PreparedClouds>();
  Choice choice = choose(search, machine_, is_kept);
  if (choice.source == SourceKind::kPostings) {
    prepared->source = choice.source;
    prepared->postings = postings_of(search);
    prepared->bytes = prepared->postings->bytes();
  }
  if (choice.source == SourceKind::kAll || choice.source >= SourceKind::kBits) return prepared;
  choice.cycles = 100 * real_of(search.spec(Search::kPoints).count());
  SearchJob job = job_for(search, steps, choice, machine_);
  prepared->code_form = job.code_form = code_form_of(search, is_kept);
  const std::shared_ptr<std::byte> workspace = scratch(workspace_bytes(job));
  prepared->source = cpu::prepare(job, {bytes_of(points), bytes_of(points)}, workspace.get());
  prepared->bytes = search.clouds.bytes_of(kept_footprint(job, prepared->source));
  prepared->structures = scratch(prepared->bytes);
  std::memcpy(prepared->structures.get(), workspace.get(), prepared->bytes);
  return prepared;
}

}  // namespace lanefold::detail::cpu
