// The dtypes, their bits and their rounding, without lanefold's help.
#pragma once

#include <dlpack/dlpack.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>

namespace lanefold::fuzz {

/// Holds every value of every dtype exactly, 64-bit integers too.
using Real = long double;
static_assert(std::numeric_limits<Real>::digits >= 64);
inline constexpr Real kInf = std::numeric_limits<Real>::infinity();
inline constexpr Real kNaN = std::numeric_limits<Real>::quiet_NaN();

/// A complex element is two parts, and all but `bits` describes one of them.
struct Type {
  uint8_t code;
  int bits;
  int fraction_bits = 0;

  bool operator==(const Type&) const = default;
  bool is_integer() const { return code == kDLInt || code == kDLUInt; }
  bool is_float() const { return code == kDLFloat || code == kDLBfloat; }
  int parts() const { return code == kDLComplex ? 2 : 1; }
  int bytes() const { return bits / 8; }
  int part_bits() const { return bits / parts(); }
  int most_exponent() const { return (1 << (part_bits() - fraction_bits - 2)) - 1; }
  Real least_normal() const;
  Real largest() const;

  /// The type in which lanefold computes, and the relative error that it promises there.
  Type computed() const {
    return part_bits() == 64 ? Type{kDLFloat, 64, 52} : Type{kDLFloat, 32, 23};
  }
  Real tolerance() const { return part_bits() == 64 ? 1e-13L : 1e-5L; }

  /// The distance between neighbouring floats at `value`.
  Real spacing(Real value) const;
  Real rounded(Real value) const;
  Real from_bits(uint64_t pattern) const;
  /// Floats round to nearest, and integers wrap.
  uint64_t to_bits(Real value) const;
};

inline constexpr Type kInt64 = {kDLInt, 64};
inline constexpr size_t kFloatTypes = 4;
/// The floats come first. Code 6 is bool.
inline constexpr std::array<Type, 16> kTypes = {{{kDLFloat, 16, 10},
                                                 {kDLBfloat, 16, 7},
                                                 {kDLFloat, 32, 23},
                                                 {kDLFloat, 64, 52},
                                                 {kDLInt, 8},
                                                 {kDLInt, 16},
                                                 {kDLInt, 32},
                                                 kInt64,
                                                 {kDLUInt, 8},
                                                 {kDLUInt, 16},
                                                 {kDLUInt, 32},
                                                 {kDLUInt, 64},
                                                 {kDLComplex, 64, 23},
                                                 {kDLComplex, 128, 52},
                                                 {kDLComplex, 32, 10},
                                                 {6, 8}}};

inline DLDataType to_dlpack(const Type& type) {
  return {type.code, static_cast<uint8_t>(type.bits), 1};
}
/// Null for an unknown one.
const Type* find_type(DLDataType dtype);

}  // namespace lanefold::fuzz
