// SelectNearest, for distances that come in slabs. Between slabs a row's list waits in memory.
#include "backend/cpu/backend.h"
#include "backend/cpu/search/offer_all.h"
#include "backend/cpu/search/short_rows.h"
#include "core/threads/tasks.h"

namespace lanefold::detail::cpu {
namespace {

template <class T>
void select_row(const SelectNearest& select, int64_t row, ScanLoop scan, Query query) {
  T* const distances = select.operand<T>(SelectNearest::kListDistances) + (row * select.k);
  int64_t* const indices = select.operand<int64_t>(SelectNearest::kListIndices) + (row * select.k);
  query.size = query.ordered = select.listed(row);
  for (int64_t i = 0; i < query.size; ++i)
    query.entries[i] = Neighbour::of(distances[i], indices[i]);
  if (query.size == query.k) query.bound = query.entries[query.k - 1];
  if (select.exclude_self) query.self = select.first_column + select.skipped(row);
  const Range columns{select.first_column, select.slab_columns};
  offer_all(query, select.operand<const T>(SelectNearest::kSlab) + (row * columns.count), columns,
            scan);
  columns.end() < select.all_columns ? query.cut() : query.sort();
  for (int64_t i = 0; i < query.size; ++i) {
    distances[i] = static_cast<T>(query.entries[i].distance());
    indices[i] = query.entries[i].column;
  }
}

// A row that has too few distances below infinity is left to `select_row`.
template <class T>
void select_short_rows(const SelectNearest& select, Range rows, CpuTarget target, auto select_one) {
  constexpr int64_t kRows = ShortRows<T>::kRows;
  const int64_t k = select.k;
  T* const slab = select.operand<T>(SelectNearest::kSlab);
  T* const distances = select.operand<T>(SelectNearest::kListDistances);
  int64_t* const indices = select.operand<int64_t>(SelectNearest::kListIndices);
  ShortRows<T> group;  // NOLINT(*-member-init)
  group.k = k;
  group.columns = select.slab_columns;
  for (int64_t i = 0; i < kRows; ++i) {
    const int64_t row = std::min(rows.first + i, rows.end() - 1);
    T* const values = slab + (row * group.columns);
    if (select.skipped(row) < group.columns) values[select.skipped(row)] = INFINITY;
    group.rows[i] = values;
  }
  short_row_loop<T>(target)(group);
  for (int64_t i = 0, row = rows.first; i < rows.count; ++i, ++row) {
    for (int64_t rank = 0; rank < k; ++rank) {
      distances[(row * k) + rank] = group.distances[(rank * kRows) + i];
      indices[(row * k) + rank] = static_cast<int64_t>(group.indices[(rank * kRows) + i]);
    }
    if (group.distances[((k - 1) * kRows) + i] == INFINITY) select_one(row);
  }
}

}  // namespace

Planned plan_move(const SelectNearest& select, const Machine& machine) {
  const int64_t bytes =
      round_up(Query::capacity_for(select.k) * int64_t{sizeof(Neighbour)}, kCacheLine);
  const bool is_short = select.slab_columns == select.all_columns &&
                        are_short_rows(select.rows, select.all_columns, select.k);
  const Pieces pieces(select.rows, is_short ? ShortRows<float>::kRows : 1);
  const auto workers = static_cast<int>(std::min<int64_t>(
      pieces.count(), workers_for(real_of(select.rows * (select.slab_columns + 8)), machine)));
  const CpuTarget target = machine.target;
  const ScanLoop scan =
      scan_for(select.is_double ? DType::kFloat64 : DType::kFloat32, machine.target);
  const auto run_row = select.is_double ? select_row<double> : select_row<float>;
  return planned({{{}, {}, workers}, workers * bytes}, [=](const RunArgs& args) {
    SelectNearest aimed = select;
    aimed.aim(args);
    const ListConsumer consumer({.k = select.k});
    run_tasks(workers, pieces.count(), [&](int worker, TaskQueue& queue) {
      auto* const entries = reinterpret_cast<Neighbour*>(args.workspace + (worker * bytes));
      const Query empty{{entries, select.k, Neighbour::of(NAN, INT64_MAX)}, &consumer};
      const auto select_one = [&](int64_t row) { run_row(aimed, row, scan, empty); };
      for (int64_t task = 0; queue.take(task);) {
        if (!is_short)
          select_one(task);
        else if (select.is_double)
          select_short_rows<double>(aimed, pieces[task], target, select_one);
        else
          select_short_rows<float>(aimed, pieces[task], target, select_one);
      }
    });
  });
}

}  // namespace lanefold::detail::cpu
