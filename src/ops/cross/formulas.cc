#include "operator/formula.h"

namespace lanefold::detail {
namespace {

// Kahan's way: what the rounding of one product lost is found exactly, and added back.
template <bool kMayBeInfinite>
struct DifferenceOfProducts {
  constexpr auto operator()(auto a, auto b, auto c, auto d) const {
    const auto lost = fma(-c, d, c * d);
    if constexpr (kMayBeInfinite)
      return fma(a, b, -(c * d)) + where(abs(lost) <= kLargest<TypeOf<decltype(a)>>, lost, 0);
    else
      return fma(a, b, -(c * d)) + lost;
  }
};

// Products may overflow where their difference does not.
struct DifferenceInRange {
  template <class X>
  constexpr auto operator()(X a, auto b, auto c, auto d, auto quick) const {
    using T = TypeOf<X>;
    constexpr T kUp = two_to<T>((kExponentBias<T> / 2) + 2);
    constexpr T kDown = 1 / kUp;
    // Scaling may turn the factor of an infinity into 0.
    constexpr auto kRestore = [](auto scaled, auto unscaled) {
      return where(isnan(scaled), unscaled, (scaled * kUp) * kUp);
    };
    constexpr DifferenceOfProducts<true> kCareful;
    const auto scaled = call(kCareful, a * kDown, b * kDown, c * kDown, d * kDown);
    return rarely(isnan(quick * 0), call(kRestore, scaled, call(kCareful, a, b, c, d)), quick);
  }
};

constexpr auto determinant(auto a, auto b, auto c, auto d) {
  if constexpr (kIsFloat<TypeOf<decltype(a)>>)
    return call(DifferenceInRange{}, a, b, c, d, call(DifferenceOfProducts<false>{}, a, b, c, d));
  else
    return (a * b) - (c * d);
}

struct OfComponents {
  constexpr auto operator()(auto a0, auto a1, auto a2, auto b0, auto b1, auto b2) const {
    return expr::outputs(determinant(a1, b2, a2, b1), determinant(a2, b0, a0, b2),
                         determinant(a0, b1, a1, b0));
  }
};

struct OfVectors {
  constexpr auto operator()(auto a, auto b) const {
    return unpack(OfComponents{}(operand<0>(a), operand<1>(a), operand<2>(a), operand<0>(b),
                                 operand<1>(b), operand<2>(b)),
                  [](auto... c) { return make_node<op::Group, TypeOf<decltype(a)>>(c...); });
  }
};

struct VectorTracer {
  template <class T>
  using For = TraceMapping<OfVectors, Several<T, 3>, 2>;
};

constexpr DTypeSet kReals = kFloats | kIntegers;
constexpr DTypeSet kAll = kReals | DTypeSet{DType::kComplex64, DType::kComplex128};

}  // namespace

LANEFOLD_KERNELS(MapVariant, cross_of_components, Mapped<OfComponents, 6, 0, kAll>{});
LANEFOLD_KERNELS(MapVariant, cross_of_vectors, Definition<kReals, VectorTracer>{});

}  // namespace lanefold::detail
