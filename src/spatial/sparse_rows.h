#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace lanefold::detail::spatial {

struct SparseRow {
  std::span<const int64_t> columns;
  const double* values;

  int64_t size() const { return std::ssize(columns); }
  std::span<const double> entries() const { return {values, columns.size()}; }
};

/// Compressed rows. A row's columns rise, and none of its values is 0.
struct SparseRows {
  std::vector<int64_t> starts = {0};
  std::vector<int64_t> columns = {};
  std::vector<double> values = {};

  int64_t count() const { return std::ssize(starts) - 1; }
  int64_t bytes() const { return 8 * (std::ssize(starts) + (2 * std::ssize(values))); }
  SparseRow operator[](int64_t row) const {
    return {std::span(columns).subspan(starts[row], starts[row + 1] - starts[row]),
            values.data() + starts[row]};
  }
  void append(SparseRow row) {
    columns.insert(columns.end(), row.columns.begin(), row.columns.end());
    values.insert(values.end(), row.values, row.values + row.size());
    starts.push_back(std::ssize(values));
  }
};

}  // namespace lanefold::detail::spatial
