#pragma once

#include "backend/cpu/map/run_map.h"

namespace lanefold::detail::cpu {

/// Adds partial sums to totals, in the target's widest vectors.
template <class T>
class Adder {
 public:
  explicit Adder(CpuTarget target);

  /// `low` collects what the additions to `high` round away, unless it has no data.
  void add(Tile<T> high, Tile<T> low, Tile<T> values, int64_t rows, int64_t length) const;
  void add(T* high, T* low, T* values, int64_t count) const {
    add({high, 0}, {low, 0}, {values, 0}, 1, count);
  }
  /// Adds `low` to `high`. Once a sum is infinite its low part is NaN, and is left out.
  void correct(T* high, T* low, int64_t count) const;

 private:
  const MapKernel& plain_;
  const MapKernel& compensated_;
  const MapKernel& correction_;
};

}  // namespace lanefold::detail::cpu
