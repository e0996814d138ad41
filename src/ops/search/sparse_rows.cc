// Sparse rows as an operand: a tensor that only has their shape and dtype, and carries a checked
// copy.
#include "metrics/minkowski/minkowski.h"
#include "operator/checks.h"
#include "ops/search/search.h"

namespace lanefold {
namespace detail {
namespace {

constexpr std::string_view kSparseRows = "sparse rows";

template <class Narrow, class Wide>
Wide entry_of(const ConstView& array, int64_t i) {
  const std::byte* const at = bytes_of(array.data) + (i * array.spec.byte_strides[0]);
  return array.spec.dtype == kDTypeOf<Wide> ? read_at<Wide>(at) : read_at<Narrow>(at);
}

// Entries of one column add up in their order, and in their own dtype.
void append_tidied(std::vector<std::pair<int64_t, double>>& entries, bool is_double,
                   spatial::SparseRows& rows) {
  const auto column_of = &std::pair<int64_t, double>::first;
  if (!std::ranges::is_sorted(entries, {}, column_of))
    std::ranges::stable_sort(entries, {}, column_of);
  for (size_t i = 0; i < entries.size();) {
    auto [column, sum] = entries[i];
    for (++i; i < entries.size() && entries[i].first == column; ++i)
      sum = is_double ? sum + entries[i].second : static_cast<float>(sum + entries[i].second);
    if (sum == 0) continue;
    rows.columns.push_back(column);
    rows.values.push_back(sum);
  }
  rows.starts.push_back(std::ssize(rows.values));
}

}  // namespace

ConstView owning_operand(ConstView view, std::shared_ptr<const void> owner,
                         std::shared_ptr<const spatial::SparseRows> sparse) {
  view.spec.index = std::make_shared<const IndexOfMetric>(
      IndexOfMetric{{.points = view, .owner = std::move(owner), .sparse = std::move(sparse)},
                    norm_metric(2, true)});
  return view;
}

ConstView sparse_operand(spatial::SparseRows rows, DType dtype, int64_t features) {
  const auto kept = std::make_shared<const spatial::SparseRows>(std::move(rows));
  // Its one value in memory is the first of the starts, which reads as 0.
  return owning_operand({kept->starts.data(), TensorSpec(dtype, {kept->count(), features}, {0, 0})},
                        nullptr, kept);
}

}  // namespace detail

ConstView sparse_rows(const ConstView& values, const ConstView& columns, const ConstView& starts,
                      int64_t features) {
  using namespace detail;
  const DefaultFloatMode mode;
  check_host_list(kSparseRows, "values", values.spec, {DType::kFloat32, DType::kFloat64});
  check_host_list(kSparseRows, "columns", columns.spec, {DType::kInt32, DType::kInt64});
  check_host_list(kSparseRows, "starts", starts.spec, {DType::kInt32, DType::kInt64});
  const int64_t count = starts.spec.shape[0] - 1;
  const int64_t room = values.spec.shape[0];
  if (count < 0 || count > INT32_MAX)
    fail<ValueError>(kSparseRows, "starts must have from 1 to 2^31 entries, got ", count + 1);
  if (columns.spec.shape[0] != room)
    fail<ValueError>(kSparseRows, "there are ", room, " values and ", columns.spec.shape[0],
                     " columns");
  if (features < 0) fail<ValueError>(kSparseRows, "features must be 0 or more, got ", features);
  spatial::SparseRows rows;
  rows.columns.reserve(room);
  rows.values.reserve(room);
  std::vector<std::pair<int64_t, double>> entries;
  for (int64_t row = 0, at = 0; row <= count; ++row) {
    const auto end = entry_of<int32_t, int64_t>(starts, row);
    if (end < at || end > (row == 0 ? 0 : room) || end - at > INT32_MAX)
      fail<ValueError>(kSparseRows, "starts must rise from 0 to at most the ", room,
                       " values, got starts[", row, "] = ", end);
    for (entries.clear(); at < end; ++at) {
      const auto column = entry_of<int32_t, int64_t>(columns, at);
      if (column < 0 || column >= features)
        fail<ValueError>(kSparseRows, "columns[", at, "] must be from 0 to below ", features,
                         ", got ", column);
      entries.emplace_back(column, entry_of<float, double>(values, at));
    }
    if (row > 0) append_tidied(entries, values.spec.dtype == DType::kFloat64, rows);
  }
  rows.columns.shrink_to_fit();
  rows.values.shrink_to_fit();
  return sparse_operand(std::move(rows), values.spec.dtype, features);
}

}  // namespace lanefold
