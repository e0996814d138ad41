// Ways to combine many values into one.
//
// A reducer has four static functions over a state of one value, or of several from `outputs`:
//   init(x)                    the state of no values, as constants; `x` only gives the type
//   step(state..., x)          takes in one value
//   merge(state..., other...)  joins two states; the order must not matter beyond rounding
//   finish(state...)           the result
#pragma once

#include "lanefold/detail/expr/math.h"

// These templates take expressions, and also the Terms of a graph.
namespace lanefold::detail {

/// `a - b`, but 0 where both are the same infinity.
constexpr auto above(auto a, auto b) { return where(a == b, 0, a - b); }

/// Joins two sums of exponentials. Each sum is held relative to a reference, so that none of its
/// terms overflows. The result keeps one reference, and the other sum is multiplied by `factor`.
template <class Condition, class Factor>
struct SoftMerge {
  Condition takes_later;
  Factor factor;

  constexpr auto reference(auto earlier, auto later) const {
    return where(takes_later, later, earlier);
  }
  constexpr auto sum(auto earlier, auto later) const {
    return (earlier * where(takes_later, factor, 1)) + (later * where(takes_later, 1, factor));
  }
};

/// The later reference weighs `exponential(rise)` times as much as the earlier one, and replaces it
/// where `rise` exceeds `least_rise`.
constexpr auto soft_merge(auto rise, int least_rise, auto exponential) {
  auto takes_later = rise > least_rise;
  auto factor = exponential(where(takes_later, -rise, rise));
  return SoftMerge<decltype(takes_later), decltype(factor)>{takes_later, factor};
}

}  // namespace lanefold::detail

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
    const auto merged =
        detail::soft_merge(detail::above(other_peak, peak), 0, [](auto x) { return exp(x); });
    return expr::outputs(max(peak, other_peak), merged.sum(sum, other_sum));
  }
  static constexpr auto step(auto peak, auto sum, auto x) { return merge(peak, sum, x, 1); }
  static constexpr auto finish(auto peak, auto sum) { return peak + log(sum); }
};

}  // namespace lanefold::reducers
