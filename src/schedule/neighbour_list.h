// The nearest k of one row, for every search on the host.
#pragma once

#include <algorithm>

#include "lanefold/detail/expr/order_key.h"

namespace lanefold::detail {

/// Distances of either compute type are held as doubles, which keeps their order and their bits.
struct Neighbour {
  OrderKey<double>::Key key;
  int64_t column;

  static Neighbour of(double distance, int64_t column) {
    return {OrderKey<double>::of(distance), column};
  }
  double distance() const { return OrderKey<double>::distance(key); }
  bool operator<(const Neighbour& other) const {
    return key != other.key ? key < other.key : column < other.column;
  }
};

/// Candidates are appended, and from time to time cut back to the nearest k.
struct NeighbourList {
  /// The room beyond k repays each cut.
  static int64_t capacity_for(int64_t k) {
    return k + 16 + std::max(std::min<int64_t>(k, 4096), k / 4);
  }

  Neighbour* entries;
  int64_t k;
  /// Only what comes before this can be among the nearest.
  Neighbour bound;
  int64_t size = 0;
  /// The first entries of a short list, which are in order already.
  int64_t ordered = 0;
  int64_t capacity = capacity_for(k);

  /// Cuts, unless that would cost more than the better bound saves.
  void tighten();
  /// Keeps the nearest k, with the farthest of them last.
  void cut();
  /// Keeps the nearest k, in order.
  void sort();
};

}  // namespace lanefold::detail
