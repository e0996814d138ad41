// How softmin weighs a pair. These templates take expressions or Terms, so the compiled kernels of
// the staged fold and the generated code of the unrolled fold follow the same rules.
//
// A pair's cost is its distance less its bias. A row keeps a reference, which is a cost near its
// least, and the total of the weights 2^((cost - reference) * rate), where rate = -log2(e) / t.
// No temperature can take that total out of range. It is 0 only if no cost is finite.
#pragma once

#include "lanefold/detail/expr/reducers.h"

namespace lanefold::detail::soft {

constexpr auto is_far(auto cost) { return cost == kInfinity<double>; }
constexpr auto is_mask(auto bias) { return bias == -kInfinity<double>; }

constexpr auto cost_of(auto distance, auto bias) {
  return where(is_mask(bias), kInfinity<double>, distance - bias);
}

/// The digits that a large bias rounds away from the cost. Only gradients need them.
constexpr auto cost_low(auto distance, auto bias) {
  const auto cost = distance - bias;
  return where(abs(cost) < kInfinity<double>, rounded_away(distance, -bias, cost), 0);
}

/// A pair's incoming gradient is its weight times this share of its row's gradient `g`.
constexpr auto share_of(auto g, auto total) { return where(g == 0 || total == 0, 0, g / total); }

/// A power of two that moves from the share into each weight's exponent. A weight that would
/// underflow by itself then keeps its digits beside a huge share.
constexpr auto shift_of(auto share, double least_share, bool is_double) {
  return floor(log2(min(max(abs(share), least_share), is_double ? 0x1p1016 : 0x1p120)));
}

/// `product` is the weight times the share. Far pairs and unused rows get 0, whatever they hold.
constexpr auto incoming_of(auto product, auto cost, auto share) {
  return where(is_far(cost) || share == 0, 0, product);
}

}  // namespace lanefold::detail::soft
