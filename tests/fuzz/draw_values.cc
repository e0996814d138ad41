#include "draw_values.h"

#include <cmath>

namespace lanefold::fuzz {

ValueDrawer::ValueDrawer(Choices& choices, const Type& type)
    : choices_(choices),
      type_(type),
      kind_(type.is_integer() || choices.one_in(8)
                ? Kind::kAnyBits
                : choices.pick({Kind::kFractions, Kind::kFractions, Kind::kTies})),
      special_every_(choices.pick({0, 0, 0, 0, 0, 0, 5, 100})) {
  if (type.is_integer()) return;
  const int most = type.most_exponent();
  const int least = 1 - most - type.fraction_bits;
  if (choices.one_in(3)) {
    const int64_t exponent =
        choices.pick({choices.between(least, most), choices.between(most - 4, most),
                      choices.between(least, 8 - most)});
    scale_ = std::ldexp(1.0L, static_cast<int>(exponent));
  }
  if (choices.one_in(8)) offset_ = std::ldexp(1.0L, type.fraction_bits / 2);
}

Real ValueDrawer::next() {
  if (special_every_ != 0 && choices_.random_below(special_every_) == 0) {
    if (type_.is_integer()) return type_.from_bits(uint64_t{1} << (type_.bits - 1));
    const Real specials[] = {0, kInf, kNaN, type_.largest(), type_.least_normal(), type_.spacing(0),
                             1};
    const Real size = specials[choices_.random_below(std::ssize(specials))];
    return choices_.random_below(2) == 0 ? size : -size;
  }
  if (kind_ == Kind::kAnyBits) return type_.from_bits(choices_.random_bits());
  if (kind_ == Kind::kTies) return (offset_ + choices_.random_below(5) - 2) * scale_;
  return (offset_ + (choices_.random_bits() * 0x1p-63L) - 1) * scale_;
}

std::vector<Real> ValueDrawer::draw(size_t elements) {
  std::vector<Real> values(elements * type_.parts());
  for (Real& value : values) value = next();
  return values;
}

std::vector<Real> draw_indices(Choices& choices, size_t count, int64_t points) {
  const bool strays = choices.one_in(6);
  const Real outside[] = {-1, static_cast<Real>(points), 0x1p32L, INT64_MAX, INT64_MIN};
  std::vector<Real> indices(count);
  for (Real& index : indices) {
    index = points == 0 || (strays && choices.random_below(8) == 0)
                ? outside[choices.random_below(std::ssize(outside))]
                : choices.random_below(points);
  }
  return indices;
}

}  // namespace lanefold::fuzz
