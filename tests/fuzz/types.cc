#include "types.h"

#include <algorithm>
#include <cmath>

namespace lanefold::fuzz {

Real Type::least_normal() const { return std::ldexp(1.0L, 1 - most_exponent()); }

Real Type::largest() const {
  return std::ldexp(2 - std::ldexp(1.0L, -fraction_bits), most_exponent());
}

Real Type::spacing(Real value) const {
  return std::ldexp(1.0L, std::max(std::ilogb(value), 1 - most_exponent()) - fraction_bits);
}

Real Type::rounded(Real value) const {
  if (is_integer() || !std::isfinite(value)) return value;
  if (fraction_bits == 52) return static_cast<double>(value);
  if (fraction_bits == 23) return static_cast<float>(value);
  const Real step = spacing(value);
  const Real nearest = std::rint(value / step) * step;
  return std::abs(nearest) > largest() ? std::copysign(kInf, value) : nearest;
}

Real Type::from_bits(uint64_t pattern) const {
  const int unused = 64 - part_bits();
  pattern <<= unused;
  if (code == kDLUInt) return pattern >> unused;
  if (code == kDLInt) return static_cast<int64_t>(pattern) >> unused;
  const auto exponent = static_cast<int>(pattern << 1 >> (unused + 1 + fraction_bits));
  const uint64_t one = uint64_t{1} << fraction_bits;
  const uint64_t fraction = (pattern >> unused) % one;
  Real size = fraction == 0 ? kInf : kNaN;
  if (exponent <= 2 * most_exponent()) {
    size = std::ldexp(static_cast<Real>(exponent == 0 ? fraction : one + fraction),
                      std::max(exponent, 1) - most_exponent() - fraction_bits);
  }
  return pattern >> 63 != 0 ? -size : size;
}

uint64_t Type::to_bits(Real value) const {
  if (is_integer())
    return value < 0 ? -static_cast<uint64_t>(-value) : static_cast<uint64_t>(value);
  const Real size = std::abs(rounded(value));
  const uint64_t sign = std::signbit(value) ? uint64_t{1} << (part_bits() - 1) : 0;
  const uint64_t infinity = ((2 * static_cast<uint64_t>(most_exponent())) + 1) << fraction_bits;
  if (std::isnan(size)) return sign | infinity | (uint64_t{1} << (fraction_bits - 1));
  if (std::isinf(size)) return sign | infinity;
  // The leading one of a normal number carries into its exponent.
  const uint64_t exponent = std::max(std::ilogb(size), 1 - most_exponent()) + most_exponent() - 1;
  return sign | ((exponent << fraction_bits) + static_cast<uint64_t>(size / spacing(size)));
}

const Type* find_type(DLDataType dtype) {
  for (const Type& type : kTypes) {
    if (type.code == dtype.code && type.bits == dtype.bits && dtype.lanes == 1) return &type;
  }
  return nullptr;
}

}  // namespace lanefold::fuzz
