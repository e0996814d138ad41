#include "spatial/postings.h"

#include <bit>
#include <utility>

#include "core/arithmetic.h"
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
  const bool has_scores =
      metric.is_of_products() && fits_float(most_own) && std::in_range<uint32_t>(all.size());
  if (has_scores) lists.resize(rows.values.size());
  for (const auto& [column, row, place] : all) {
    if (columns.empty() || std::cmp_not_equal(columns.back(), column)) {
      columns.push_back(static_cast<int64_t>(column));
      starts.push_back(std::ssize(values));
    }
    values.push_back(metric.value_of({rows[row], summaries[row]}, place));
    entries.push_back({row, static_cast<float>(values.back())});
    if (has_scores) lists[rows.starts[row] + place] = static_cast<uint32_t>(columns.size() - 1);
    if (values.size() % 65536 == 0) note_work(0, 1 << 20);
  }
  starts.push_back(std::ssize(values));
  if (!has_scores) return;
  add_dense_columns();
  if (metric.kind != SparseMetric::Kind::kSquares || least_own > most_own * (1 - 0x1p-10)) return;
  for (const auto& summary : summaries)
    offsets.push_back(static_cast<float>((summary.own - least_own) / 2));
  offsets.resize(round_up(rows.count(), kRun));
}

bool Postings::is_common(int64_t list) const {
  return 32 * (starts[list + 1] - starts[list]) >= round_up(std::ssize(summaries), kRun);
}

// The longest lists are taken, while their levels stay within 4 bytes for each entry of the rows.
void Postings::add_dense_columns() {
  const int64_t rows = round_up(std::ssize(summaries), kRun);
  const auto length_of = [&](int64_t list) { return starts[list + 1] - starts[list]; };
  std::vector<int64_t> common;
  for (int64_t list = 0; list < std::ssize(columns); ++list)
    if (is_common(list)) common.push_back(list);
  std::ranges::stable_sort(common, std::greater(), length_of);
  common.resize(std::min<size_t>(common.size(), 4 * values.size() / rows));
  std::ranges::sort(common);
  for (const int64_t list : common) {
    // With this floor no step is 0.
    double largest = 0x1p-200;
    for (int64_t at = starts[list]; at < starts[list + 1]; ++at)
      largest = std::max(largest, std::abs(values[at]));
    DenseColumn& column =
        dense.emplace_back(DenseColumn{list, largest / 127, std::vector<int8_t>(rows)});
    for (int64_t at = starts[list]; at < starts[list + 1]; ++at)
      column.levels[entries[at].row] = static_cast<int8_t>(std::lrint(values[at] / column.step));
    note_work(0, 8 * length_of(list));
  }
}

const Postings::DenseColumn* Postings::dense_column(int64_t list) const {
  if (!is_common(list)) return nullptr;
  const auto found = std::ranges::lower_bound(dense, list, {}, &DenseColumn::list);
  return found != dense.end() && found->list == list ? &*found : nullptr;
}

int64_t Postings::list_of(int64_t column) const {
  if (column < std::ssize(columns) && columns[column] == column) return column;
  const auto found = std::ranges::lower_bound(columns, column);
  return found != columns.end() && *found == column ? found - columns.begin() : -1;
}

int64_t Postings::bytes() const {
  return (16 * (std::ssize(columns) + std::ssize(values))) +
         (4 * (std::ssize(lists) + std::ssize(offsets))) +
         ((24 + std::ssize(dense)) * std::ssize(summaries));
}

}  // namespace lanefold::detail::spatial
