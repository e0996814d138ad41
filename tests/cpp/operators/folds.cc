#include "lanefold/define.h"

namespace lanefold::test::user {
namespace {

constexpr DTypeSet kSingle = {DType::kFloat32};
constexpr DTypeSet kOrdered = {DType::kFloat32, DType::kInt16};
constexpr DTypeSet kOuter = {DType::kFloat16, DType::kFloat64};

// The two parts of the state differ in width, and the result in type from both inputs.
struct Mean {
  static constexpr auto init(auto /*x*/) {
    return outputs(expr::constant<float>(0), expr::constant<int64_t>(0));
  }
  static constexpr auto step(auto sum, auto count, auto x) { return outputs(sum + x, count + 1); }
  static constexpr auto merge(auto sum, auto count, auto other_sum, auto other_count) {
    return outputs(sum + other_sum, count + other_count);
  }
  static constexpr auto finish(auto sum, auto count) {
    return expr::cast<double>(sum) / expr::cast<double>(count);
  }
};

struct RootOfMax : reducers::Max {
  static constexpr auto finish(auto largest) { return sqrt(largest); }
};

}  // namespace

LANEFOLD_OPERATOR(largest,
                  reduction<kOrdered>("largest", {"x"}, [](auto x) { return x; }, reducers::Max{}));

LANEFOLD_OPERATOR(
    smallest, reduction<kOrdered>("smallest", {"x"}, [](auto x) { return x; }, reducers::Min{}));

LANEFOLD_OPERATOR(weighted_mean, reduction<kSingle>(
                                     "weighted_mean", {"x", "weight"},
                                     [](auto x, auto w) { return x * w; }, Mean{}));

LANEFOLD_OPERATOR(count_above,
                  reduction<kSingle>(
                      "count_above", {"x"}, {{"limit"}},
                      [](auto x, auto limit) { return expr::cast<int32_t>(x > limit); },
                      reducers::Sum{}));

LANEFOLD_OPERATOR(canberra, pairwise<kOuter>(
                                "canberra",
                                [](auto x, auto y) {
                                  return where(x == y, 0, abs(x - y) / (abs(x) + abs(y)));
                                },
                                reducers::Sum{}));

// It is not symmetric, so it shows if a schedule exchanges x1 and x2.
LANEFOLD_OPERATOR(root_of_largest_gap,
                  pairwise<kSingle>(
                      "root_of_largest_gap", {{"margin", 4}},
                      [](auto x, auto y, auto margin) { return (x - y) + margin; }, RootOfMax{}));

}  // namespace lanefold::test::user
