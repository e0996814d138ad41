// Searches by brute force, on slabs. A consumer's own code runs only on the host, so its demand
// says what to give: counts, or sorted lists of k or as `starts` lays them out.
#include "backend/cuda/backend.h"
#include "backend/cuda/moves/compiled.h"
#include "core/message.h"
#include "schedule/search.h"

namespace lanefold::detail::cuda {
namespace {

using Role = Window::Role;

void require_brute_force(const Search& search) {
  if (search.method == SearchMethod::kTree || search.method == SearchMethod::kScreen) {
    fail<ValueError>(search.op, "the method ",
                     search.method == SearchMethod::kTree ? "tree" : "screen",
                     " cannot serve a CUDA device; use auto or brute");
  }
}

Window window_of(const Search& search, int operand, Role role = Role::kFixed) {
  if (!search.has(operand)) return {};
  if (operand < Search::kResults)
    return {search.spec(operand), role, Window::Memory::kInput, operand};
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
  open.is_double = search.dtype == DType::kFloat64;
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

// Copies of the tables on the host, since bad entries must be named.
class HostTables {
 public:
  HostTables(const Search& search, const RunArgs& args) : search_(search) {
    if (gpu::is_capturing(args.options.stream)) return;
    const OperandPointers on_device = search.pointers(args);
    for (size_t i = Search::kLengths1; i <= Search::kStarts; ++i) {
      const OptionalSpec& spec = search.specs[i];
      if (!spec || spec->count() == 0) continue;
      std::array<int64_t, 2> reach = {0, sizeof(int64_t)};
      for (int axis = 0; axis < spec->rank(); ++axis)
        reach[spec->byte_strides[axis] > 0 ? 1 : 0] +=
            (spec->shape[axis] - 1) * spec->byte_strides[axis];
      copies_[i].resize(reach[1] - reach[0]);
      gpu::download(copies_[i].data(), on_device[i] + reach[0], reach[1] - reach[0],
                    args.options.stream);
      data_[i] = copies_[i].data() - reach[0];
    }
    search.check_tables(data_);
  }

  /// False if no cloud has both rows and columns in the slab.
  bool meet_in(const Dims& origin, const Dims& extents) const {
    if (data_[Search::kOffsets1] == nullptr || search_.spec(Search::kOffsets1).rank() > 1 ||
        search_.spec(Search::kOffsets2).rank() > 1)
      return true;
    const auto columns_of = [&](int64_t row) { return search_.clouds.holding(data_, row).columns; };
    return columns_of(origin.from_end(2)).first < origin.from_end(1) + extents.from_end(1) &&
           columns_of(origin.from_end(2) + extents.from_end(2) - 1).end() > origin.from_end(1);
  }

 private:
  const Search& search_;
  std::array<std::vector<std::byte>, Search::kOperands> copies_;
  OperandPointers data_{};
};

}  // namespace

Planned CudaBackend::search(const Search& search, const SearchSteps& steps) const {
  require_brute_force(search);
  if (search.is_plain()) {
    Planned fused = nearest(search);
    return fused ? std::move(fused) : steps.on_slabs();
  }
  const DType computed = compute_dtype(search.dtype);
  const bool counts = search.demand().only_counts;
  const Dims results = counts ? Dims{0} : search.spec(Search::kResults).shape;
  Dims some = search.shape;
  for (int axis = 0; axis < some.size(); ++axis) some[axis] = std::max<int64_t>(some[axis], 1);
  auto slabs = std::make_shared<Slabs>(search.metric.name, some);
  Dims list_shape = search.shape;
  list_shape[list_shape.size() - 1] = sizeof(RowList) / sizeof(int64_t);
  const Window lists = slabs->keep(DType::kInt64, list_shape, Role::kRowPoints);
  const Window distances = slabs->keep(computed, results, Role::kFixed);
  const Window indices = slabs->keep(DType::kInt64, results, Role::kFixed);

  slabs->once([&](Script& script) {
    if (search.clouds.positions() == 0) return;
    require(slab_kernel<MoveKernel<OpenLists>>);
    script.add(plan_opening(opening(search, indices.spec.count())), {},
               {lists, distances, indices, script.temporary(DType::kInt64, {}),
                window_of(search, Search::kStarts), window_of(search, Search::kLengths1),
                window_of(search, Search::kLengths2), window_of(search, Search::kOffsets1),
                window_of(search, Search::kOffsets2)});
  });
  const auto merge_slab = [&](Script& script) {
    const Dims& extents = script.extents();
    const Window slab = script.temporary(computed, extents);
    steps.distances(*this, script,
                    script.part(window_of(search, Search::kQueries, Role::kRowPoints)),
                    script.part(window_of(search, Search::kPoints, Role::kColumnPoints)), slab);
    const Window own = script.part(lists);
    auto merge = move_over<MergeLists>(slab);
    merge.exclude_self = search.exclude_self;
    merge.list_positions = positions_of(extents, extents.size() - 1, own, own);
    merge.limit = search.limit.value_or(NAN);
    merge.counts = counts;
    const Kernel& kernel = computed == DType::kFloat64 ? slab_kernel<MergeListsKernel<double>>
                                                       : slab_kernel<MergeListsKernel<float>>;
    script.add(step({"merge_lists", kernel, merge.rows}, merge), {},
               {slab, distances, indices, own});
  };
  if (search.pairs() != 0) slabs->each(steps.slab(), merge_slab);
  slabs->once([&](Script& script) {
    if (counts) {
      Window sizes = lists;
      sizes.spec.shape = search.spec(Search::kResults).shape;
      sizes.offset += offsetof(RowList, size);
      return steps.convert(script, sizes, window_of(search, Search::kResults));
    }
    steps.convert(script, distances, window_of(search, Search::kResults));
    steps.convert(script, indices, window_of(search, Search::kResults + 1));
  });
  PlanSummary summary = slabs->summary();
  summary.method = "brute";
  return planned({std::move(summary), slabs->workspace_bytes(), search.pairs()},
                 [search, slabs](const RunArgs& args) {
                   const HostTables tables(search, args);
                   slabs->run(args, [&](const Dims& origin, const Dims& extents) {
                     return tables.meet_in(origin, extents);
                   });
                 });
}

std::shared_ptr<PreparedPoints> CudaBackend::prepare(const Search& search,
                                                     const SearchSteps& /*steps*/,
                                                     const void* /*points*/,
                                                     const RunOptions& /*options*/) const {
  require_brute_force(search);
  return nullptr;
}

}  // namespace lanefold::detail::cuda
