// hypot, and its gradient g * x / hypot(x, y), which is right wherever it is in range itself.
#include "operator/formula.h"

namespace lanefold {
namespace detail {
namespace {

struct CarefulShare {
  template <class X>
  constexpr auto operator()(auto g, X x, auto y) const {
    using T = TypeOf<X>;
    constexpr T kUp = two_to<T>(kIsSingle<X> ? 90 : 600);
    // Twice the smallest normal number, so that its inverse times any x below 4 is finite.
    constexpr T kSmall = 2 * kSmallestNormal<T>;
    constexpr auto kOfRatio = [](auto weight, auto a, auto b, auto ratio) {
      // A ratio this small has lost digits, and the length is then |b|.
      const auto faint = (weight * ((a * (1 / kSmall)) / abs(b))) * kSmall;
      return where(abs(ratio) < kSmallestNormal<T>, faint, weight * ratio);
    };
    constexpr auto kRatio = [](auto a, auto b) { return a / hypot(a, b); };
    const auto scale = where(abs(x) + abs(y) < 1, kUp, 0.25);
    const auto finite = call(kOfRatio, g, x, y, call(kRatio, x * scale, y * scale));
    const auto beside_infinity = g * where(isinf(x), sign(x), x * 0);
    const auto share =
        where(isinf(x) && isinf(y), x * 0, where(isinf(x) || isinf(y), beside_infinity, finite));
    return where(g == 0 || x == 0, 0, share);
  }
};

struct Share {
  template <class X>
  constexpr auto operator()(auto g, X x, auto y) const {
    using T = TypeOf<X>;
    constexpr auto kChoose = [](auto weight, auto a, auto b, auto squares) {
      // With both squares in this range, their ratio is a normal number too.
      constexpr T kLeast = kSmallestNormal<T> * two_to<T>(kFractionBits<T> + 3);
      const auto usual = (a * a >= kLeast || a == 0) && squares >= kLeast && squares <= kLargest<T>;
      return rarely(!usual, call(CarefulShare{}, weight, a, b), weight * (a / sqrt(squares)));
    };
    return call(kChoose, g, x, y, (x * x) + (y * y));
  }
};

}  // namespace

LANEFOLD_BUILT_IN(kPrivate, hypot_share,
                  elementwise<kFloats>("hypot_share", {"grad", "x1", "x2"}, Share{}));

}  // namespace detail

LANEFOLD_BUILT_IN(kPublic, ops::hypot,
                  elementwise<kFloats>("hypot", {"x1", "x2"},
                                       [](auto x1, auto x2) { return hypot(x1, x2); }));

}  // namespace lanefold
