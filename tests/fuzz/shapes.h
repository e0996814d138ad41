#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "types.h"

namespace lanefold::fuzz {

using Shape = std::vector<int64_t>;

/// Real, so that no shape overflows it.
inline Real count_of(const Shape& shape) {
  Real count = 1;
  for (const int64_t extent : shape) count *= extent;
  return count;
}

/// The count if empty axes had one element.
inline Real bulk_of(const Shape& shape) {
  Real count = 1;
  for (const int64_t extent : shape) count *= std::max<int64_t>(extent, 1);
  return count;
}

inline int64_t from_end(const Shape& shape, size_t back) { return shape[shape.size() - back]; }

inline Shape without_last(const Shape& shape, int axes) {
  return {shape.begin(), shape.end() - axes};
}

inline Shape joined(Shape front, const Shape& back) {
  for (const int64_t extent : back) front.push_back(extent);
  return front;
}

inline std::optional<Shape> broadcast(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast(b, a);
  Shape shape = a;
  for (size_t back = 1; back <= b.size(); ++back) {
    int64_t& extent = shape[shape.size() - back];
    if (extent == 1) extent = from_end(b, back);
    if (from_end(b, back) != 1 && from_end(b, back) != extent) return std::nullopt;
  }
  return shape;
}

/// The row-major place in `part` of what broadcasts to `place` in `whole`.
inline int64_t place_in(const Shape& part, const Shape& whole, int64_t place) {
  int64_t found = 0;
  int64_t step = 1;
  for (size_t back = 1; back <= part.size(); ++back) {
    if (from_end(part, back) != 1) found += place % from_end(whole, back) * step;
    place /= from_end(whole, back);
    step *= from_end(part, back);
  }
  return found;
}

}  // namespace lanefold::fuzz
