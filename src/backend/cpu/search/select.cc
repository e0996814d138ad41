// SelectNearest, for distances that come in slabs. Between slabs a row's list waits in memory.
#include "backend/cpu/backend.h"
#include "backend/cpu/search/offer_all.h"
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

}  // namespace

Planned plan_move(const SelectNearest& select, const Machine& machine) {
  const int64_t bytes =
      round_up(Query::capacity_for(select.k) * int64_t{sizeof(Neighbour)}, kCacheLine);
  const auto workers = static_cast<int>(std::min<int64_t>(
      select.rows, workers_for(static_cast<double>(select.rows * select.slab_columns), machine)));
  const ScanLoop scan =
      scan_for(select.is_double ? DType::kFloat64 : DType::kFloat32, machine.target);
  const auto run_row = select.is_double ? select_row<double> : select_row<float>;
  return planned({{{}, {}, workers}, workers * bytes}, [=](const RunArgs& args) {
    SelectNearest aimed = select;
    aimed.aim(args);
    const ListConsumer consumer({.k = select.k});
    run_tasks(workers, aimed.rows, [&](int worker, TaskQueue& queue) {
      auto* const entries = reinterpret_cast<Neighbour*>(args.workspace + (worker * bytes));
      const Query empty{{entries, select.k, Neighbour::of(NAN, INT64_MAX)}, &consumer};
      for (int64_t row = 0; queue.take(row);) run_row(aimed, row, scan, empty);
    });
  });
}

}  // namespace lanefold::detail::cpu
