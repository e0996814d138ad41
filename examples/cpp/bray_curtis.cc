// A metric of two sums, with its gradient, in knn. docs/writing-operators.md quotes this program.
#include <lanefold/define.h>

#include <cstdio>

namespace lf = lanefold;

struct BrayCurtis : lf::MetricRules {
  static constexpr bool kSymmetric = true;
  static constexpr auto terms(auto x, auto y) { return outputs(abs(x - y), abs(x + y)); }
  static constexpr auto finish(auto apart, auto size) { return apart / size; }
};
LANEFOLD_OPERATOR(bray_curtis, lf::pairwise<lf::kFloats>("bray_curtis", BrayCurtis{}));

int main() try {
  const double a[] = {1, 2};
  const double b[] = {9, 9, 2, 3};
  const double one = 1;
  const lf::ConstView x1(a, {1, 2});
  const lf::ConstView x2(b, {2, 2});
  const lf::ConstView grad(&one, {1, 1});

  const lf::Neighbours nearest = lf::knn(x1, x2, 1, {.metric = bray_curtis()});
  const lf::PairGradients grads =
      lf::knn_backward(grad, x1, x2, nearest.index, {.metric = bray_curtis()});

  // The second point is 2/8 away, and the slope in each feature is -1/8 - 2/64.
  const bool right = nearest.index.values<int64_t>()[0] == 1 &&
                     nearest.dist.values<double>()[0] == 0.25 &&
                     grads.x1.value().values<double>()[0] == -0.15625;
  std::puts(right ? "bray_curtis: right" : "bray_curtis: wrong");
  return right ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
