#pragma once

#include <complex>
#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <type_traits>

#include "lanefold/detail/core/macros.h"

namespace lanefold {

enum class DType : uint8_t {
  kBool,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUInt8,
  kUInt16,
  kUInt32,
  kUInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
  kComplex32,
  kComplex64,
  kComplex128,
};
inline constexpr int kDTypeCount = static_cast<int>(DType::kComplex128) + 1;

/// Storage for the types that C++20 lacks. They hold bits; arithmetic happens in float.
struct Float16 {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};
struct Complex32 {
  Float16 real, imag;
};

namespace detail {

template <class... T>
struct List {};

// In the order of DType.
using StorageTypes =
    List<bool, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, Float16,
         BFloat16, float, double, Complex32, std::complex<float>, std::complex<double>>;

template <class T, class... All>
constexpr DType find_dtype(List<All...> /*all*/) {
  static_assert((std::is_same_v<T, All> || ...), "lanefold: this type is not a dtype");
  int index = 0;
  (void)((std::is_same_v<T, All> || (++index, false)) || ...);
  return static_cast<DType>(index);
}

template <class... All>
constexpr int find_size(DType dtype, List<All...> /*all*/) {
  constexpr int kSizes[] = {static_cast<int>(sizeof(All))...};
  return kSizes[static_cast<int>(dtype)];
}

}  // namespace detail

template <class T>
inline constexpr DType kDTypeOf = detail::find_dtype<std::remove_cv_t<T>>(detail::StorageTypes{});

/// Bytes in one element.
constexpr int size_of(DType dtype) { return detail::find_size(dtype, detail::StorageTypes{}); }

/// The dtype in which elements of `dtype` are computed: the 16-bit floats widen, others stay.
constexpr DType compute_dtype(DType dtype) {
  if (dtype == DType::kFloat16 || dtype == DType::kBFloat16) return DType::kFloat32;
  return dtype == DType::kComplex32 ? DType::kComplex64 : dtype;
}

/// NumPy's name, such as "float32".
LANEFOLD_API std::string_view name_of(DType dtype);

/// A set of dtypes. It can be a template argument.
struct DTypeSet {
  uint32_t members = 0;

  constexpr DTypeSet() = default;
  /// nvcc spells template arguments in this form for the host compiler.
  constexpr DTypeSet(uint32_t bits) : members(bits) {}
  constexpr DTypeSet(std::initializer_list<DType> dtypes) {
    for (const DType dtype : dtypes) members |= 1U << static_cast<int>(dtype);
  }
  constexpr bool contains(DType dtype) const {
    return ((members >> static_cast<int>(dtype)) & 1U) != 0;
  }
  constexpr DTypeSet operator|(DTypeSet other) const {
    other.members |= members;
    return other;
  }
};

inline constexpr DTypeSet kFloats = {DType::kFloat16, DType::kBFloat16, DType::kFloat32,
                                     DType::kFloat64};
inline constexpr DTypeSet kSignedIntegers = {DType::kInt8, DType::kInt16, DType::kInt32,
                                             DType::kInt64};
inline constexpr DTypeSet kUnsignedIntegers = {DType::kUInt8, DType::kUInt16, DType::kUInt32,
                                               DType::kUInt64};
inline constexpr DTypeSet kIntegers = kSignedIntegers | kUnsignedIntegers;
inline constexpr DTypeSet kComplex = {DType::kComplex32, DType::kComplex64, DType::kComplex128};

}  // namespace lanefold
