// The compiled kernels of `inner`, which follow the formula in inner.cc.
#include "metrics/inner_folds.h"
#include "lanefold/detail/expr/pairs.h"
#include "operator/formula.h"

namespace lanefold::detail {
namespace {

constexpr auto has_overflowed(auto sum) { return !(abs(sum) <= kLargest<TypeOf<decltype(sum)>>); }

struct AddProduct {
  constexpr auto operator()(auto sum, auto x, auto y, auto /*scale*/) const {
    return mul_add(x, y, sum);
  }
};
// Subtracting from 0 never gives -0.
struct Negate {
  constexpr auto operator()(auto sum) const { return outputs(0 - sum, flag(has_overflowed(sum))); }
};

struct LargerOf {
  constexpr auto operator()(auto a, auto b) const { return on_floats<op::MaxMagnitude>(a, b); }
};
struct KeepLargestFactor {
  constexpr auto operator()(auto largest, auto x, auto y, auto /*scale*/) const {
    return LargerOf{}(largest, LargerOf{}(abs(x), abs(y)));
  }
};
// A NaN among the factors is the result, and so is an infinite sum beside an infinite factor.
struct SettleSpecial {
  constexpr auto operator()(auto sum, auto largest, auto distance) const {
    return outputs(distance,
                   flag(has_overflowed(sum) && !isnan(largest) && !(isinf(sum) && isinf(largest))));
  }
};
// Scaling could turn the tiny factor of an infinity into 0.
struct AddSmallProduct {
  constexpr auto operator()(auto sum, auto x, auto y, auto /*scale*/) const {
    using T = TypeOf<decltype(sum)>;
    const auto factor = where(isinf(x) || isinf(y), lift<T>(1), 1 / kInnerUnit<T>);
    return mul_add(x * factor, y * factor, sum);
  }
};
struct ScaleBack {
  constexpr auto operator()(auto sum, auto /*largest*/, auto distance, auto small) const {
    constexpr auto kUnit = kInnerUnit<TypeOf<decltype(sum)>>;
    return where(has_overflowed(sum), 0 - (small * kUnit * kUnit), distance);
  }
};

template <class T>
constexpr auto inner_fold() {
  using Zero = expr::Constant<T, 0>;
  using Finish = TraceProgram<Negate, List<T>>;
  using Rescale = TraceProgram<ScaleBack, Repeat<T, 4>>;
  using Largest = Fold<Zero, Trace<KeepLargestFactor, T, T, T, T>, 0,
                       TraceProgram<LargerOf, List<T, T>>, TraceProgram<Itself, List<T>>>;
  return Fold<Zero, Trace<AddProduct, T, T, T, T>, 0,
              TraceProgram<MergeWith<reducers::Sum>, List<T, T>>, Finish,
              Rescaling<Finish, Largest, TraceProgram<SettleSpecial, Repeat<T, 3>>,
                        Trace<AddSmallProduct, T, T, T, T>, Rescale, Rescale>>{};
}

struct InnerFolds {
  static void for_each_request(auto visit) {
    visit(inner_fold<float>());
    visit(inner_fold<double>());
  }
};

}  // namespace

LANEFOLD_KERNELS(FoldVariant, inner_folds, InnerFolds{});

}  // namespace lanefold::detail
