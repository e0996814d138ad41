// Searches by brute force, in one scan or on slabs. A consumer's own code runs only on the host, so
// its demand says what to give: counts, or sorted lists of k or as `starts` lays them out.
#include "backend/cuda/backend.h"
#include "backend/cuda/moves/compiled.h"
#include "backend/cuda/search/scan.h"
#include "schedule/search.h"

namespace lanefold::detail::cuda {
namespace {

using Role = Window::Role;

Window window_of(const Search& search, int operand, Role role = Role::kFixed) {
  if (!search.has(operand)) return {};
  if (operand < Search::kResults)
    return {search.spec(operand), role, Window::Memory::kInput, search.input_of(operand)};
  return {search.spec(operand), role, Window::Memory::kOutput, operand - Search::kResults};
}

// The batch of two of the tables, which have `core` more axes.
Positions batch_positions(const Search& search, int first, int core) {
  Positions axes;
  for (int back = search.shape.size() - 2; back > 0; --back) {
    const auto stride = [&](int operand) {
      const OptionalSpec& spec = search.specs[operand];
      return spec ? broadcast_stride(*spec, back + core) : 0;
    };
    axes.push(search.shape.from_end(back + 2), {stride(first), stride(first + 1)});
  }
  return axes;
}

OpenLists opening(const Search& search, int64_t entries) {
  OpenLists open{};
  open.lengths = batch_positions(search, Search::kLengths1, 0);
  open.offsets = batch_positions(search, Search::kOffsets1, 1);
  open.offset_strides[0] = search.last_stride(Search::kOffsets1);
  open.offset_strides[1] = search.last_stride(Search::kOffsets2);
  open.start_stride = search.last_stride(Search::kStarts);
  open.clouds = search.clouds.offsets ? search.clouds.packed : 0;
  open.batches = TensorSpec(search.dtype, search.shape.without_last(2)).count();
  open.batch_rows = search.shape.from_end(2);
  open.columns = search.shape.from_end(1);
  open.k = search.has(Search::kStarts) ? 0 : search.demand().k;
  open.entries = entries;
  for (int back = search.shape.size(); back >= 2 && search.has(Search::kRadii); --back)
    open.radii.push(search.shape.from_end(back),
                    {broadcast_stride(search.spec(Search::kRadii), back)});
  open.limit = search.limit.value_or(NAN);
  open.dtype = search.dtype;
  open.rows = search.clouds.positions();
  return open;
}

// A graph cannot wait for the host to check the tables, so there a kernel does.
Planned plan_opening(const OpenLists& open) {
  const Launch check{"check_tables", slab_kernel<CheckTablesKernel>, 1};
  const Launch fill{"open_lists", slab_kernel<MoveKernel<OpenLists>>, blocks_for(open)};
  return planned({{{}, {}, 1, {fill.summary()}}}, [=](const RunArgs& run) {
    OpenLists aimed = open;
    aimed.aim(run);
    if (gpu::is_capturing(run.options.stream))
      check(&aimed, run.options.stream);
    else
      aimed.data[OpenLists::kFault] = nullptr;
    fill(&aimed, run.options.stream);
  });
}

void check_row_tables(const Search& search, const Backend& backend, const OperandPointers& data,
                      const RunOptions& options) {
  for (const Search::Operand operand : {Search::kStarts, Search::kRadii}) {
    if (!search.has(operand) || search.spec(operand).count() == 0) continue;
    std::vector<std::byte> copy;
    if (const auto* const table =
            backend.on_host(search.spec(operand), data[operand], options, copy))
      search.check_table(operand, table);
  }
}

// The rows' lists, and the steps that fill them.
class ListSteps {
 public:
  ListSteps(const CudaBackend& backend, const Search& search, Slabs& slabs)
      : backend_(backend), search_(search), slabs_(slabs) {
    if (!search.is_plain()) lists_ = for_rows(sizeof(RowList) / sizeof(int64_t));
    if (search.demand().only_counts) {
      sizes_ = memory_for(0, DType::kInt64, Role::kRowPoints);
      return;
    }
    sizes_ = for_rows(1);
    distances_ = memory_for(0, computed_, Role::kFixed);
    indices_ = memory_for(1, DType::kInt64, Role::kFixed);
    entries_ = indices_.spec.count();
  }

  void open(Script& script) const {
    if (search_.clouds.positions() == 0) return;
    backend_.require(slab_kernel<MoveKernel<OpenLists>>);
    script.add(plan_opening(opening(search_, entries_)), {},
               {lists_, sizes_, distances_, indices_, script.temporary(DType::kInt64, {}),
                window_of(search_, Search::kStarts), window_of(search_, Search::kRadii),
                window_of(search_, Search::kLengths1), window_of(search_, Search::kLengths2),
                window_of(search_, Search::kOffsets1), window_of(search_, Search::kOffsets2)});
  }

  void scan(Script& script, const Gpu& gpu) const {
    Planned scan = plan_scan(search_, gpu);
    script.show_tiles_of(*scan);
    script.add(std::move(scan),
               {window_of(search_, Search::kQueries), window_of(search_, Search::kPoints)},
               {lists_, sizes_, distances_, indices_});
    if (!search_.has(Search::kStarts) || entries_ <= kLongestMergedList) return;
    SortLists sort{};
    sort.rows = search_.clouds.positions();
    // Mostly few lists are long, so a block looks at many.
    script.add(backend_.step({"sort_lists", kernel_for<SortListsKernel>(computed_),
                              std::min<int64_t>(sort.rows, 4096)},
                             sort),
               {}, {lists_, sizes_, distances_, indices_});
  }

  /// `slab` holds the distances of the script's pairs.
  void merge(Script& script, const Window& slab) const {
    const Window own_lists = script.part(lists_);
    const Window own_sizes = script.part(sizes_);
    auto merge = move_over<MergeLists>(slab);
    merge.exclude_self = search_.exclude_self;
    merge.list_positions =
        positions_of(script.extents(), script.extents().size() - 1, own_lists, own_sizes);
    merge.counts = search_.demand().only_counts;
    script.add(
        backend_.step({"merge_lists", kernel_for<MergeListsKernel>(computed_), merge.rows}, merge),
        {}, {slab, distances_, indices_, own_lists, own_sizes});
  }

  void close(Script& script, const SearchSteps& steps) const {
    for (const auto& [kept, result] : copies_) steps.convert(script, kept, result);
  }

 private:
  // Results that are dense, and have the kernels' dtype, need no copy.
  Window memory_for(int result, DType dtype, Role role) {
    Window own = window_of(search_, Search::kResults + result, role);
    if (own.spec.dtype == dtype &&
        own.spec.byte_strides == TensorSpec(dtype, own.spec.shape).byte_strides)
      return own;
    return copies_.emplace_back(slabs_.keep(dtype, own.spec.shape, role), own).first;
  }
  Window for_rows(int64_t words) {
    return slabs_.keep(DType::kInt64, appended(search_.shape.without_last(1), {words}),
                       Role::kRowPoints);
  }

  const CudaBackend& backend_;
  const Search& search_;
  Slabs& slabs_;
  DType computed_ = compute_dtype(search_.dtype);
  std::vector<std::pair<Window, Window>> copies_;
  Window lists_;
  Window sizes_;
  Window distances_;
  Window indices_;
  int64_t entries_ = 0;
};

}  // namespace

Planned CudaBackend::search(const Search& search, const SearchSteps& steps) const {
  require_method(search.method);
  const bool scans = can_scan(search);
  if (search.is_plain() && !scans) return steps.on_slabs();
  Dims some = search.shape;
  for (int axis = 0; axis < some.size(); ++axis) some[axis] = std::max<int64_t>(some[axis], 1);
  auto slabs = std::make_shared<Slabs>(search.metric.name, some);
  const ListSteps lists(*this, search, *slabs);
  slabs->once([&](Script& script) {
    lists.open(script);
    if (scans) lists.scan(script, gpu_);
  });
  const auto merge_slab = [&](Script& script) {
    const Window slab = script.temporary(compute_dtype(search.dtype), script.extents());
    steps.distances(*this, script,
                    script.part(window_of(search, Search::kQueries, Role::kRowPoints)),
                    script.part(window_of(search, Search::kPoints, Role::kColumnPoints)), slab);
    lists.merge(script, slab);
  };
  if (!scans && search.pairs() != 0) slabs->each(steps.slab(), merge_slab);
  slabs->once([&](Script& script) { lists.close(script, steps); });
  PlanSummary summary = slabs->summary();
  summary.method = "brute";
  return planned({std::move(summary), slabs->workspace_bytes(), search.pairs()},
                 [this, search, tables = search.tables(), slabs](const RunArgs& args) {
                   const OperandPointers data = search.pointers(args);
                   const HostTables clouds(search.op, tables, *this,
                                           {data[Search::kLengths1], data[Search::kLengths2],
                                            data[Search::kOffsets1], data[Search::kOffsets2]},
                                           args.options);
                   check_row_tables(search, *this, data, args.options);
                   slabs->run(args, [&](const Dims& origin, const Dims& extents) {
                     return clouds.meet_in(origin, extents);
                   });
                 });
}

std::shared_ptr<PreparedPoints> CudaBackend::prepare(const Search& search,
                                                     const SearchSteps& /*steps*/,
                                                     const void* /*points*/,
                                                     const RunOptions& /*options*/) const {
  require_method(search.method);
  return nullptr;
}

}  // namespace lanefold::detail::cuda
