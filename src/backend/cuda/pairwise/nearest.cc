#include <cmath>

#include "backend/cuda/pairwise/launches.h"
#include "schedule/search.h"

namespace lanefold::detail::cuda {
namespace {

// Every batch entry has its own lists, so no axis joins the rows or the columns.
PairGeometry geometry_of(const PairSpecs& specs) {
  const auto strides = [&](const std::array<int, 4>& backs) {
    PairOffsets result{};
    for (size_t i = 0; i < backs.size(); ++i)
      result[i] = backs[i] != 0 ? broadcast_stride(*specs[i], backs[i]) : 0;
    return result;
  };
  const Dims& shape = specs[kPairData]->shape;
  PairGeometry geometry;
  geometry.dtype = specs[kPairData]->dtype;
  for (int back = shape.size(); back > 2; --back)
    geometry.batch.push(shape.from_end(back), strides({back, back, back, back}));
  geometry.rows.push(shape.from_end(2), strides({2, 0, 2, 2}));
  geometry.columns.push(specs[kColumnData]->shape.from_end(2), strides({0, 2, 1, 1}));
  geometry.features.push(specs[kRowData]->shape.from_end(1), strides({1, 1, 0, 0}));
  return geometry;
}

}  // namespace

Planned CudaBackend::nearest(const Search& search) const {
  const BoundMetric& metric = search.metric;
  if (!metric.is_one_fold()) return nullptr;
  const PairSpecs specs{&search.spec(Search::kQueries), &search.spec(Search::kPoints),
                        &search.spec(Search::kResults), &search.spec(Search::kResults + 1)};
  // With fewer rows most threads would idle, and slabs spread the columns over them.
  constexpr int64_t kFewestRows = 32;
  const PairGeometry geometry = geometry_of(specs);
  const Kernel kernel = metric.fold->cuda->nearest;
  const int64_t k = specs[kPairData]->shape.from_end(1);
  const int64_t features = geometry.features.size();
  if (kernel.launch == nullptr || (metric.p != 1 && metric.p != 2 && metric.p != HUGE_VAL) ||
      k > kMostNearest || features == 0 || features > kMostNearestFeatures ||
      geometry.rows.size() < kFewestRows || specs[kRowData]->dtype != geometry.dtype ||
      specs[kColumnData]->dtype != geometry.dtype)
    return nullptr;

  auto args = args_for<NearestArgs>(geometry, geometry.dtype, metric);
  args.k = static_cast<int>(k);
  args.exclude_self = search.exclude_self;
  const int64_t entries = specs[kPairData]->count();
  split_columns(args, args.batch.size, args.rows.size, args.columns.size,
                saturating_mul(entries, 16), gpu_);
  const auto launches = [=](Arena& arena, auto launch) {
    const int64_t partials = args.splits.value > 1 ? args.splits.value * entries : 0;
    NearestArgs given = args;
    given.partial_distances = take_values(arena, args, partials);
    given.partial_indices = arena.take<int64_t>(partials);
    launch_splits("nearest", kernel, given, launch);
  };
  const PlanSummary summary{.kernel = std::string(metric.name),
                            .tiles = {{"splits", args.splits.value}},
                            .method = "brute"};
  return plan_launches({summary, 0, geometry.pairs()}, launches, [](const RunArgs& run) {
    return std::array{bytes_of(run.inputs[0]), bytes_of(run.inputs[1]), bytes_of(run.outputs[0]),
                      bytes_of(run.outputs[1])};
  });
}

}  // namespace lanefold::detail::cuda
