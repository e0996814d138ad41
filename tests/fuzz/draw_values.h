#pragma once

#include <vector>

#include "choices.h"
#include "types.h"

namespace lanefold::fuzz {

/// One kind of data: ordinary, tied, tiny, vast, far from the origin, or any bits at all.
class ValueDrawer {
 public:
  ValueDrawer(Choices& choices, const Type& type);
  std::vector<Real> draw(size_t elements);

 private:
  enum class Kind : uint8_t { kFractions, kTies, kAnyBits };

  Real next();

  Choices& choices_;
  Type type_;
  Kind kind_;
  Real scale_ = 1;
  Real offset_ = 0;
  /// One value in so many is special. 0 is for none.
  int64_t special_every_;
};

/// Mostly in [0, points).
std::vector<Real> draw_indices(Choices& choices, size_t count, int64_t points);

}  // namespace lanefold::fuzz
