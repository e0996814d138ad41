// SelectNearest, for the metrics whose distances come in slabs.
#pragma once

#include "backend/cpu/backend.h"
#include "backend/cpu/codec.h"
#include "backend/cpu/nearest/neighbour.h"
#include "core/threads/tasks.h"

namespace lanefold::detail::cpu {

/// Distances that beat the worst listed one collect in `pool`, which is cut back to k when full.
template <class T>
void select_row(const SelectNearest& select, int64_t row, ScanLoop scan, void* memory,
                int64_t capacity) {
  auto* const pool = static_cast<Neighbour<T>*>(memory);
  const T* const slab = reinterpret_cast<const T*>(select.slab) + (row * select.slab_columns);
  T* const distances = reinterpret_cast<T*>(select.distances) + (row * select.k);
  int64_t* const indices = reinterpret_cast<int64_t*>(select.indices) + (row * select.k);
  int64_t count = select.listed(row);
  for (int64_t i = 0; i < count; ++i) pool[i] = Neighbour<T>::of(distances[i], indices[i]);
  auto worst = count == select.k ? pool[count - 1].key : OrderKey<T>::kNone;
  const int64_t skipped = select.skipped(row);
  for (int64_t column = 0; column < select.slab_columns; ++column) {
    if (worst < OrderKey<T>::kNan) {
      column = scan(slab, column, select.slab_columns, OrderKey<T>::distance(worst));
      if (column == select.slab_columns) break;
    }
    pool[count] = Neighbour<T>::of(slab[column], select.first_column + column);
    if (column == skipped || pool[count].key >= worst) continue;
    if (++count < capacity) continue;
    sort_nearest(pool, count, select.k);
    count = select.k;
    worst = pool[count - 1].key;
  }
  sort_nearest(pool, count, std::min(count, select.k));
  for (int64_t i = 0; i < std::min(count, select.k); ++i) {
    distances[i] = pool[i].distance();
    indices[i] = pool[i].index;
  }
}

inline Planned plan_select(const SelectNearest& select, const Machine& machine) {
  const int64_t capacity = (2 * select.k) + 32;
  const int64_t bytes = round_up(capacity * int64_t{sizeof(Neighbour<double>)}, kCacheLine);
  const auto workers = static_cast<int>(std::min<int64_t>(
      select.rows, workers_for(static_cast<double>(select.rows * select.slab_columns), machine)));
  const ScanLoop scan =
      scan_for(select.is_double ? DType::kFloat64 : DType::kFloat32, machine.target);
  const auto run_row = select.is_double ? select_row<double> : select_row<float>;
  return planned({{{}, {}, workers}, workers * bytes}, [=](const RunArgs& args) {
    SelectNearest aimed = select;
    aimed.aim(args);
    run_tasks(workers, aimed.rows, [&](int worker, TaskQueue& queue) {
      for (int64_t row = 0; queue.take(row);)
        run_row(aimed, row, scan, args.workspace + (worker * bytes), capacity);
    });
  });
}

}  // namespace lanefold::detail::cpu
