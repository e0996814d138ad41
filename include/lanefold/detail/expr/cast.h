// Conversions between types. Each rounds once, to nearest even.
#pragma once

#include "lanefold/detail/expr/basic.h"

namespace lanefold::detail {

// Rounding twice equals rounding once if the first step rounds to odd: it truncates, and sets the
// last bit if anything was lost.
struct ToOddFloat {
  constexpr auto operator()(auto x) const {
    const auto rounded = convert<float>(x);
    const auto back = convert<double>(rounded);
    const auto truncated = where(abs(back) > abs(x), bits(rounded) - 1, bits(rounded));
    return expr::bit_cast<float>(where(back == x, truncated, truncated | 1));
  }
};

struct ToOddDouble {
  constexpr auto operator()(auto x) const {
    constexpr int kLost = 0x7FF;
    const auto odd = (x | ((x & kLost) + kLost)) & ~kLost;
    return convert<double>(where(abs(convert<double>(x)) < 0x1p53, x, odd));
  }
};

/// A float that narrows to 16 bits as `a` itself would.
template <class A>
constexpr auto on_way_to_half(A a) {
  using T = TypeOf<A>;
  if constexpr (std::is_same_v<T, float>)
    return a;
  else if constexpr (std::is_same_v<T, double>)
    return call(ToOddFloat{}, a);
  else if constexpr (sizeof(T) <= 2)
    return convert<float>(a);
  else if constexpr (sizeof(T) == 4)
    return on_way_to_half(convert<double>(a));
  else
    return on_way_to_half(call(ToOddDouble{}, a));
}

template <class T>
constexpr double largest_finite() {
  if constexpr (std::is_same_v<T, Float16>)
    return 65504;
  else if constexpr (std::is_same_v<T, BFloat16>)
    return 0x1.FEp127;
  else
    return kLargest<T>;
}

template <class To>
struct ClampFor {
  template <class A>
  constexpr auto operator()(A a) const {
    using From = TypeOf<A>;
    using Limits = std::numeric_limits<From>;
    if constexpr (kIsFloat<From>) {
      constexpr double kLimit = std::min<double>(largest_finite<To>(), Limits::max());
      return where(a > kLimit, kLimit, where(a < -kLimit, -kLimit, a));
    } else {
      // Of the floats, only float16 has less range than some integer.
      constexpr auto kRange = [] {
        if constexpr (kIsInteger<To>)
          return std::pair{std::numeric_limits<To>::min(), std::numeric_limits<To>::max()};
        else if constexpr (std::is_same_v<To, Float16>)
          return std::pair{-65504, 65504};
        else
          return std::pair{Limits::min(), Limits::max()};
      }();
      constexpr From kLow =
          std::in_range<From>(kRange.first) ? static_cast<From>(kRange.first) : Limits::min();
      constexpr From kHigh =
          std::in_range<From>(kRange.second) ? static_cast<From>(kRange.second) : Limits::max();
      return quick_min(quick_max(a, kLow), kHigh);
    }
  }
};

}  // namespace lanefold::detail

namespace lanefold::expr {

/// `a` as a T. A float that is too large becomes infinity. Integers wrap. From float to integer it
/// truncates and saturates, and NaN gives 0. A condition gives 1 or 0.
template <class T, Expression A>
constexpr auto cast(A a) {
  using From = TypeOf<A>;
  constexpr bool kAllowed =
      (detail::kIsNumber<T> || detail::kIsHalf<T>) && detail::Parts<From>::kCount == 1;
  static_assert(kAllowed, "lanefold: cast converts between real dtypes other than bool");
  if constexpr (!kAllowed) {
    return detail::make_node<detail::op::Refused, float>();
  } else if constexpr (detail::kIsMask<From>) {
    return cast<T>(where(a, 1, 0));
  } else if constexpr (detail::kIsHalf<From> && !std::is_same_v<T, float>) {
    return cast<T>(detail::convert<float>(a));
  } else if constexpr (detail::kIsHalf<T>) {
    return detail::convert<T>(detail::on_way_to_half(a));
  } else {
    return detail::convert<T>(a);
  }
}

/// As `cast`, but a value outside T's finite range, even infinity, becomes the nearer end of it.
template <class T, Expression A>
constexpr auto saturating_cast(A a) {
  using From = TypeOf<A>;
  if constexpr (detail::kIsHalf<From>) {
    return saturating_cast<T>(detail::convert<float>(a));
  } else if constexpr (!detail::kIsNumber<From> ||
                       (detail::kIsFloat<From> && detail::kIsInteger<T>)) {
    return cast<T>(a);
  } else if constexpr (std::is_same_v<From, float> && std::is_same_v<T, double>) {
    return saturating_cast<T>(detail::convert<double>(a));
  } else {
    return cast<T>(call(detail::ClampFor<T>{}, a));
  }
}

}  // namespace lanefold::expr
