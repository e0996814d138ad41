#include "operator/formula.h"

namespace lanefold::detail {
namespace {

struct Length : reducers::Sum {
  static constexpr auto step(auto sum, auto x) { return mul_add(x, x, sum); }
  static constexpr auto finish(auto sum) { return sqrt(sum); }
};

template <class X>
constexpr auto kLift = two_to<TypeOf<X>>(kExponentBias<TypeOf<X>> * 3 / 4);

// Beside the plain sum it keeps one of lifted values and one of lowered ones. One of the three has
// lost nothing to the range, and scaling by a power of two changes no bit.
struct WideLength {
  static constexpr auto init(auto x) {
    return expr::outputs(Length::init(x), Length::init(x), Length::init(x));
  }
  template <class X>
  static constexpr auto step(auto sum, auto lifted, auto lowered, X x) {
    // Each product is counted once, so the step is light enough to get Length's lanes, and with
    // them its order of adding.
    constexpr auto kAdd = [](auto total, auto scaled) { return Length::step(total, scaled); };
    return expr::outputs(Length::step(sum, x), call(kAdd, lifted, x * kLift<X>),
                         call(kAdd, lowered, x * (1 / kLift<X>)));
  }
  static constexpr auto merge(auto sum, auto lifted, auto lowered, auto other, auto other_lifted,
                              auto other_lowered) {
    return expr::outputs(sum + other, lifted + other_lifted, lowered + other_lowered);
  }
  template <class X>
  static constexpr auto finish(X sum, auto lifted, auto lowered) {
    using T = TypeOf<X>;
    // From here up, 2^40 squares that were rounded as subnormals do not reach the last place.
    constexpr T kTrusted = kSmallestNormal<T> * two_to<T>(40);
    const auto is_small = sum < kTrusted;
    const auto is_large = sum > kLargest<T>;
    return sqrt(where(is_small, lifted, where(is_large, lowered, sum))) *
           where(is_small, 1 / kLift<X>, where(is_large, lift<T>(kLift<X>), 1));
  }
};

}  // namespace

LANEFOLD_KERNELS(ReduceVariant, plain_length, Reduced<Itself, Length, 1, 0, kFloats>{});
LANEFOLD_KERNELS(ReduceVariant, wide_length,
                 Reduced<Itself, WideLength, 1, 0, kComputed | DTypeSet{DType::kBFloat16}>{});

}  // namespace lanefold::detail
