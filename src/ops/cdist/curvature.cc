// The sums behind a distance's forward-mode and second derivatives, over broadcast views of the
// points x, their tangents u and the distances. `dist` is a distance times `scale`, a power of two
// that keeps it a normal number.
#include "operator/formula.h"

namespace lanefold::detail {
namespace {

// The conditions are the same for a whole call, so p of 1 and 2 never pay for pow.
struct RatioPower {
  constexpr auto operator()(auto ratio, auto q) const {
    return rarely(q != 0 && q != 1, pow(ratio, q), where(q == 0, 1, ratio));
  }
};

struct Tangent {
  constexpr auto operator()(auto x1, auto x2, auto u1, auto u2, auto dist, auto scale,
                            auto q) const {
    const auto d = x1 - x2;
    return where(d == 0 || dist == 0 || u1 == u2, 0,
                 flip_sign(call(RatioPower{}, abs(d) * scale / dist, q), d) * (u1 - u2));
  }
};

struct Curvature {
  constexpr auto operator()(auto x1, auto x2, auto u1, auto u2, auto dist, auto scale, auto weight,
                            auto q) const {
    const auto d = x1 - x2;
    return where((d == 0 && q < 0) || dist == 0 || weight == 0, 0,
                 weight * call(RatioPower{}, abs(d) * scale / dist, q) * (u1 - u2));
  }
};

}  // namespace

LANEFOLD_BUILT_IN(kPrivate, slope_sum,
                  reduction<kComputed>("slope_sum", {"x1", "x2", "u1", "u2", "dist", "scale"},
                                       {{"q", 1}}, Tangent{}, reducers::Sum{}));
LANEFOLD_BUILT_IN(kPrivate, curvature_sum,
                  reduction<kComputed>("curvature_sum",
                                       {"x1", "x2", "u1", "u2", "dist", "scale", "weight"},
                                       {{"q", 0}}, Curvature{}, reducers::Sum{}));

}  // namespace lanefold::detail
