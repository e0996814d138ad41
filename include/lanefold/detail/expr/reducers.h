// Ways to combine many values into one.
//
// A reducer has four static functions over a state of one value, or of several from `outputs`:
//   init(x)                    the state of no values, as constants; `x` only gives the type
//   step(state..., x)          takes in one value
//   merge(state..., other...)  joins two states; the order must not matter beyond rounding
//   finish(state...)           the result
#pragma once

#include "lanefold/detail/expr/math.h"

namespace lanefold::reducers {

/// Of no values, 0.
struct Sum {
  static constexpr auto init(auto x) { return expr::constant<expr::TypeOf<decltype(x)>>(0); }
  static constexpr auto step(auto sum, auto x) { return sum + x; }
  static constexpr auto merge(auto a, auto b) { return a + b; }
  static constexpr auto finish(auto sum) { return sum; }
};

/// NaN if any value is. Of no values, minus infinity or the lowest integer.
struct Max {
  static constexpr auto init(auto x) {
    using T = expr::TypeOf<decltype(x)>;
    using Limits = std::numeric_limits<T>;
    return expr::constant<T>(Limits::has_infinity ? -Limits::infinity() : Limits::lowest());
  }
  static constexpr auto step(auto largest, auto x) { return max(largest, x); }
  static constexpr auto merge(auto a, auto b) { return max(a, b); }
  static constexpr auto finish(auto largest) { return largest; }
};

/// NaN if any value is. Of no values, infinity or the highest integer.
struct Min {
  static constexpr auto init(auto x) {
    using T = expr::TypeOf<decltype(x)>;
    using Limits = std::numeric_limits<T>;
    return expr::constant<T>(Limits::has_infinity ? Limits::infinity() : Limits::max());
  }
  static constexpr auto step(auto smallest, auto x) { return min(smallest, x); }
  static constexpr auto merge(auto a, auto b) { return min(a, b); }
  static constexpr auto finish(auto smallest) { return smallest; }
};

/// log(sum(exp(x))) of floats, with no overflow. Of no values, minus infinity.
struct LogSumExp {
  // The state stands for sum * exp(peak).
  static constexpr auto init(auto x) { return expr::outputs(Max::init(x), Sum::init(x)); }
  static constexpr auto merge(auto peak, auto sum, auto other_peak, auto other_sum) {
    // Equal infinities have no difference.
    const auto ratio = exp(where(peak == other_peak, 0, -abs(peak - other_peak)));
    return expr::outputs(max(peak, other_peak), where(peak > other_peak, sum + (other_sum * ratio),
                                                      other_sum + (sum * ratio)));
  }
  static constexpr auto step(auto peak, auto sum, auto x) { return merge(peak, sum, x, 1); }
  static constexpr auto finish(auto peak, auto sum) { return peak + log(sum); }
};

}  // namespace lanefold::reducers
