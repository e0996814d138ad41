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
  int64_t sorted = count;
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
    std::nth_element(pool, pool + select.k - 1, pool + count);
    note_work(0, 16 * count);
    count = select.k;
    sorted = 0;
    worst = pool[count - 1].key;
  }
  // The list is in order already, so the newcomers are merged into it, from the back.
  const int64_t kept = std::min(count, select.k);
  int64_t added = std::min(count - sorted, kept);
  sort_nearest(pool + sorted, count - sorted, added);
  const Neighbour<T>* const newcomers = pool + sorted;
  while (added > 0) {
    const bool is_new = sorted == 0 || pool[sorted - 1] < newcomers[added - 1];
    const Neighbour<T> last = is_new ? newcomers[--added] : pool[--sorted];
    if (sorted + added >= kept) continue;
    distances[sorted + added] = last.distance();
    indices[sorted + added] = last.index;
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
