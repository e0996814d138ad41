#include "operator/formula.h"

namespace lanefold::detail {
namespace {

struct Summand {
  constexpr auto operator()(auto x) const {
    using T = TypeOf<decltype(x)>;
    if constexpr (std::is_integral_v<T>)
      return expr::cast<std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>(x);
    else
      return x;
  }
};

// Beside the plain sum it keeps a scaled one, which no number of finite values can overflow.
struct WideSum {
  static constexpr double kScale = 0x1p-64;

  static constexpr auto init(auto x) {
    return expr::outputs(reducers::Sum::init(x), reducers::Sum::init(x));
  }
  static constexpr auto step(auto sum, auto scaled, auto x) {
    return expr::outputs(sum + x, mul_add(x, kScale, scaled));
  }
  static constexpr auto merge(auto sum, auto scaled, auto other, auto other_scaled) {
    return expr::outputs(sum + other, scaled + other_scaled);
  }
  static constexpr auto finish(auto sum, auto scaled) {
    return where(abs(sum) <= kLargest<TypeOf<decltype(sum)>>, sum, scaled * (1 / kScale));
  }
};

}  // namespace

LANEFOLD_KERNELS(ReduceVariant, plain_sum,
                 Reduced<Summand, reducers::Sum, 1, 0, kFloats | kIntegers>{});
LANEFOLD_KERNELS(ReduceVariant, wide_sum,
                 Reduced<Summand, WideSum, 1, 0, kComputed | DTypeSet{DType::kBFloat16}>{});

}  // namespace lanefold::detail
