#include "backend/cuda/search/scan.h"

#include <cmath>

#include "backend/cuda/moves/compiled.h"
#include "backend/cuda/pairwise/launches.h"

namespace lanefold::detail::cuda {
namespace {

int64_t rows_per_warp(const Search& search) {
  return kScanRowBytes / size_of(compute_dtype(search.dtype));
}

// The scan's copy of x2, as [..., features, columns]. Batch entries that share x2 share the copy.
TensorSpec by_feature(const Search& search) {
  const TensorSpec& points = search.spec(Search::kPoints);
  Dims batch = points.shape.without_last(2);
  for (int axis = 0; axis < batch.size(); ++axis) {
    if (points.byte_strides[axis] == 0) batch[axis] = std::min<int64_t>(batch[axis], 1);
  }
  return {compute_dtype(search.dtype),
          appended(batch, {search.features(), round_up(search.shape.from_end(1), int64_t{4})})};
}

// Every batch entry has its own lists, so no axis joins the rows or the columns.
PairGeometry scan_geometry(const Search& search, const Dims& batch) {
  const auto strides = [&](int of_rows, int of_columns) {
    const auto stride = [](const TensorSpec& spec, int back) {
      return back != 0 ? broadcast_stride(spec, back) : 0;
    };
    return PairOffsets{stride(search.spec(Search::kQueries), of_rows),
                       stride(search.spec(Search::kPoints), of_columns),
                       of_columns > 2 ? stride(by_feature(search), of_columns) : 0};
  };
  PairGeometry geometry;
  geometry.dtype = search.dtype;
  for (int back = batch.size(); back > 0; --back)
    geometry.batch.push(batch.from_end(back), strides(back + 2, back + 2));
  geometry.rows.push(search.shape.from_end(2), strides(2, 0));
  geometry.columns.push(search.shape.from_end(1), strides(0, 2));
  geometry.features.push(search.features(), strides(1, 1));
  return geometry;
}

// Gives each row a thread, or each few rows one or more warps.
Launch share_rows(const Search& search, const Gpu& gpu, ScanArgs& args) {
  // A warp's merge takes as long as 32 threads do for this many terms each. Finishing a pair and
  // comparing it costs about ten.
  constexpr int64_t kMergeTerms = 4096;
  const MetricKernels& kernels = *search.metric.fold->cuda;
  const int64_t rows = args.batch.size * args.rows.size;
  if (!args.counts && !search.has(Search::kStarts) && rows >= int64_t{128} * gpu.multiprocessors &&
      args.k * args.columns.size * (search.features() + 10) <= kMergeTerms) {
    args.row_groups = divisor_of(args.rows.size);
    args.splits = divisor_of(1);
    return {"short_scan", kernels.short_scan, ceil_div(rows, kThreads)};
  }
  // A merge costs as much as collecting about ten candidates, and tightens a short list's bound
  // most.
  const int64_t worth = search.demand().seeks_nearest ? args.k + 10 : kWarp;
  args.worth_merging = static_cast<int>(std::min<int64_t>(worth, kWarp));

  // With few rows, the columns are split until the card is full.
  const int64_t shortest_split = int64_t{16} * kScanStep;
  args.row_groups = divisor_of(ceil_div(args.rows.size, rows_per_warp(search)));
  const int64_t groups = args.batch.size * args.row_groups.value;
  const int64_t wanted = int64_t{16} * gpu.multiprocessors / groups;
  const int64_t most = args.columns.size * ceil_div(search.features(), 16) / shortest_split;
  args.splits = divisor_of(power_of_two_within(std::max<int64_t>(std::min(wanted, most), 1)));
  args.warps = groups * args.splits.value;
  return {"scan", kernels.scan, ceil_div(args.warps, kThreads / kWarp)};
}

}  // namespace

bool has_scan_kernels(const Search& search) {
  const BoundMetric& metric = search.metric;
  return metric.is_one_fold() && metric.fold->cuda->scan.launch != nullptr &&
         (metric.p == 1 || metric.p == 2 || metric.p == HUGE_VAL) && search.features() > 0 &&
         search.features() <= kSumBlock && search.spec(Search::kQueries).dtype == search.dtype &&
         search.spec(Search::kPoints).dtype == search.dtype;
}

bool can_scan(const Search& search) {
  constexpr int64_t kMostColumns = int64_t{1} << 28;
  // A few long rows would not repay copying the points.
  const bool repays = search.features() <= 16 || search.shape.from_end(2) >= rows_per_warp(search);
  const TensorSpec copy = by_feature(search);
  const int64_t width = copy.shape.from_end(1);
  const int64_t padding =
      copy.count() / std::max<int64_t>(width, 1) * (width - search.shape.from_end(1));
  return has_scan_kernels(search) && search.pairs() != 0 && repays &&
         search.shape.from_end(1) <= kMostColumns && padding <= kScratchBytes / 8 &&
         (search.has(Search::kStarts) || search.demand().k <= kLongestMergedList);
}

Planned plan_scan(const Search& search, const Gpu& gpu) {
  const PairGeometry geometry = scan_geometry(search, search.shape.without_last(2));
  auto args = args_for<ScanArgs>(geometry, search.dtype, search.metric);
  const TensorSpec copy = by_feature(search);
  args.pitch = static_cast<uint32_t>(copy.shape.from_end(1) * size_of(copy.dtype));
  auto copy_args = args_for<ScanArgs>(scan_geometry(search, copy.shape.without_last(2)),
                                      search.dtype, search.metric);
  copy_args.pitch = args.pitch;
  args.k = search.demand().k;
  args.limit = search.limit.value_or(NAN);
  args.exclude_self = search.exclude_self;
  args.counts = search.demand().only_counts;
  const Launch scan = share_rows(search, gpu, args);
  const Launch copying{"copy_by_feature", kernel_for<CopyByFeatureKernel>(copy.dtype),
                       ceil_div(copy.count() / 4, kThreads)};
  PlanSummary summary{.kernel = {},
                      .tiles = {{"splits", args.splits.value}},
                      .launches = {copying.summary(), scan.summary()}};
  return planned({std::move(summary), copy.count() * size_of(copy.dtype), geometry.pairs()},
                 [=](const RunArgs& run) {
                   ScanArgs aimed = args;
                   std::ranges::transform(run.inputs, aimed.data, bytes_of);
                   aimed.data[kPairData] = run.workspace;
                   aimed.lists = static_cast<const RowList*>(run.outputs[OpenLists::kLists]);
                   aimed.sizes = static_cast<uint64_t*>(run.outputs[OpenLists::kSizes]);
                   aimed.distances = bytes_of(run.outputs[OpenLists::kListDistances]);
                   aimed.indices = static_cast<int64_t*>(run.outputs[OpenLists::kListIndices]);
                   ScanArgs copied = copy_args;
                   std::ranges::copy(aimed.data, copied.data);
                   copying(&copied, run.options.stream);
                   scan(&aimed, run.options.stream);
                 });
}

}  // namespace lanefold::detail::cuda
