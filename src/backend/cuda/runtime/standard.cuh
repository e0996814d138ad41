// As much of the standard library as the kernels' headers use, for NVRTC, which has none.
#pragma once

// Those headers mark their exports for the host's linker.
#define visibility(kind) unused

using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long;
using uintptr_t = unsigned long;

namespace std {

enum class byte : unsigned char {};
class string_view;
template <class T>
struct complex {
  T parts[2];
};
template <class T, size_t kSize>
struct array {
  T values[kSize];
};
template <class First, class Second>
struct pair {
  First first;
  Second second;
};

template <class A, class B>
inline constexpr bool is_same_v = false;
template <class A>
inline constexpr bool is_same_v<A, A> = true;
template <class T, class... Among>
inline constexpr bool is_among = (is_same_v<T, Among> || ...);

template <class T>
inline constexpr bool is_unsigned_v =
    is_among<T, bool, uint8_t, uint16_t, uint32_t, uint64_t, unsigned long long>;
template <class T>
inline constexpr bool is_signed_v =
    is_among<T, int8_t, int16_t, int32_t, int64_t, long long, float, double>;
template <class T>
inline constexpr bool is_arithmetic_v = is_signed_v<T> || is_unsigned_v<T>;
template <class T>
inline constexpr bool is_integral_v = is_arithmetic_v<T> && !is_among<T, float, double>;
template <class T>
inline constexpr bool is_void_v = is_same_v<T, void>;

template <class T>
struct Is {
  using Type = T;
};
template <bool kCondition, class A, class B>
struct Choice : Is<A> {};
template <class A, class B>
struct Choice<false, A, B> : Is<B> {};
template <bool kCondition, class A, class B>
using conditional_t = typename Choice<kCondition, A, B>::Type;

template <class T>
struct Bare : Is<T> {};
template <class T>
struct Bare<const T> : Is<T> {};
template <class T>
struct Bare<T&> : Bare<T> {};
template <class T>
using remove_cv_t = typename Bare<T>::Type;
template <class T>
using remove_cvref_t = typename Bare<T>::Type;

template <class T>
using make_signed_t = conditional_t<
    sizeof(T) == 1, int8_t,
    conditional_t<sizeof(T) == 2, int16_t, conditional_t<sizeof(T) == 4, int32_t, int64_t>>>;

template <size_t... I>
struct index_sequence {};
template <size_t kLeft, size_t... I>
struct Counted : Counted<kLeft - 1, kLeft - 1, I...> {};
template <size_t... I>
struct Counted<0, I...> : Is<index_sequence<I...>> {};
template <size_t kCount>
using make_index_sequence = typename Counted<kCount>::Type;
template <class... T>
using index_sequence_for = make_index_sequence<sizeof...(T)>;

template <class To, class From>
constexpr To bit_cast(const From& from) {
  return __builtin_bit_cast(To, from);
}

template <class T>
struct numeric_limits {
  static constexpr bool has_infinity = false;
  static constexpr int digits = (8 * sizeof(T)) - is_signed_v<T>;
  static constexpr T max() { return static_cast<T>(~uint64_t{0} >> (64 - digits)); }
  static constexpr T lowest() { return is_signed_v<T> ? -max() - 1 : 0; }
};
template <class T, class Word, int kDigits, int kMaxExponent>
struct FloatLimits {
  static constexpr bool has_infinity = true;
  static constexpr int digits = kDigits;
  static constexpr int max_exponent = kMaxExponent;
  static constexpr Word kInfinite = Word{(2 * kMaxExponent) - 1} << (kDigits - 1);
  static constexpr T min() { return bit_cast<T>(Word{1} << (kDigits - 1)); }
  static constexpr T max() { return bit_cast<T>(kInfinite - 1); }
  static constexpr T lowest() { return -max(); }
  static constexpr T infinity() { return bit_cast<T>(kInfinite); }
  static constexpr T quiet_NaN() { return bit_cast<T>(kInfinite | (kInfinite >> 1)); }
};
template <>
struct numeric_limits<float> : FloatLimits<float, uint32_t, 24, 128> {};
template <>
struct numeric_limits<double> : FloatLimits<double, uint64_t, 53, 1024> {};

template <class To, class From>
constexpr bool in_range(From value) {
  return static_cast<From>(static_cast<To>(value)) == value &&
         (static_cast<To>(value) < 0) == (value < 0);
}
template <class T>
constexpr T min(T a, T b) {
  return b < a ? b : a;
}
template <class T>
constexpr T max(initializer_list<T> values) {
  T largest = *values.begin();
  for (const T value : values) largest = largest < value ? value : largest;
  return largest;
}
constexpr int gcd(int a, int b) { return b == 0 ? a : gcd(b, a % b); }

using ::cos;
using ::fabs;
using ::fma;
using ::fmod;
using ::sin;
using ::sqrt;
using ::tan;

}  // namespace std
