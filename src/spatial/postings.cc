#include "spatial/postings.h"

#include <bit>
#include <utility>

#include "core/radix_sort.h"

namespace lanefold::detail::spatial {

Postings::Postings(const SparseRows& rows, const SparseMetric& metric) : summaries(rows.count()) {
  struct Placed {
    uint64_t column;
    int32_t row;
    int32_t place;
  };
  std::vector<Placed> all;
  all.reserve(rows.values.size());
  uint64_t bits = 0;
  bool has_strays = false;
  for (int32_t row = 0; row < rows.count(); ++row) {
    const SparseRow own = rows[row];
    const double part = (summaries[row] = metric.summary_of(own)).own;
    note_work(0, 16 * own.size());
    has_strays |= std::isnan(part);
    if (std::isnan(part)) continue;
    least_own = std::min(least_own, part);
    most_own = std::max(most_own, part);
    for (int32_t i = 0; i < own.size(); ++i) {
      all.push_back({static_cast<uint64_t>(own.columns[i]), row, i});
      bits |= all.back().column;
    }
  }
  if (has_strays && metric.kind != SparseMetric::Kind::kCosine) least_own = most_own = NAN;
  radix_sort(std::span(all), std::vector<Placed>(all.size()).data(),
             static_cast<int>(std::bit_width(bits)),
             [](const Placed& placed) { return placed.column; });
  entries.reserve(all.size());
  values.reserve(all.size());
  if (metric.is_of_products() && std::in_range<uint32_t>(all.size()))
    by_row.resize(rows.values.size());
  for (const auto& [column, row, place] : all) {
    if (columns.empty() || std::cmp_not_equal(columns.back(), column)) {
      columns.push_back(static_cast<int64_t>(column));
      starts.push_back(std::ssize(values));
    }
    values.push_back(metric.value_of({rows[row], summaries[row]}, place));
    entries.push_back({row, static_cast<float>(values.back())});
    if (!by_row.empty())
      by_row[rows.starts[row] + place] = {static_cast<uint32_t>(columns.size() - 1),
                                          entries.back().rounded};
    if (values.size() % 65536 == 0) note_work(0, 1 << 20);
  }
  starts.push_back(std::ssize(values));
}

int64_t Postings::list_of(int64_t column) const {
  if (column < std::ssize(columns) && columns[column] == column) return column;
  const auto found = std::ranges::lower_bound(columns, column);
  return found != columns.end() && *found == column ? found - columns.begin() : -1;
}

int64_t Postings::bytes() const {
  return (16 * (std::ssize(columns) + std::ssize(values))) + (8 * std::ssize(by_row)) +
         (24 * std::ssize(summaries));
}

}  // namespace lanefold::detail::spatial
