// abs and neg. They change only a float's sign bit, so they take a 16-bit one as it is stored. They
// use integer operations, because some devices' float ones do not keep the bits of a NaN.
#include "operator/formula.h"

namespace lanefold {
namespace {

constexpr DTypeSet kNumbers = kFloats | kIntegers | kComplex;
constexpr DTypeSet kHalfParts = detail::kHalves | DTypeSet{DType::kComplex32};

struct Magnitude {
  template <class X>
  constexpr auto operator()(X x) const {
    using T = expr::TypeOf<X>;
    if constexpr (detail::kIsFloat<T>)
      return expr::bit_cast<T>(bits(x) & ~detail::kSignBit<T>);
    else
      return abs(x);
  }
};

struct Negative {
  template <class X>
  constexpr auto operator()(X x) const {
    using T = expr::TypeOf<X>;
    if constexpr (detail::kIsFloat<T>)
      return expr::bit_cast<T>(bits(x) ^ detail::kSignBit<T>);
    else if constexpr (detail::Complex<X>)
      return complex((*this)(real(x)), (*this)(imag(x)));
    else
      return -x;
  }
};

template <DTypeSet kUnwidened, class Formula>
constexpr auto on_signs(const char* name, Formula /*formula*/) {
  return detail::Definition<kNumbers, detail::MapTracer<Formula, 1, 0, kUnwidened>>{
      {.name = name, .inputs = {"x"}, .input_count = 1}};
}

}  // namespace

LANEFOLD_BUILT_IN(kPublic, ops::abs, on_signs<detail::kHalves>("abs", Magnitude{}));
LANEFOLD_BUILT_IN(kPublic, ops::neg, on_signs<kHalfParts>("neg", Negative{}));

}  // namespace lanefold
