#include "lanefold/define.h"

namespace lanefold {
namespace {

struct Summand {
  constexpr auto operator()(auto x) const {
    using T = expr::TypeOf<decltype(x)>;
    if constexpr (std::is_integral_v<T>)
      return expr::cast<std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>(x);
    else
      return x;
  }
};

}  // namespace

LANEFOLD_OPERATOR(ops::sum,
                  reduction<kFloats | kIntegers>("sum", {"x"}, Summand{}, reducers::Sum{}));

}  // namespace lanefold
