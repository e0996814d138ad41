// The gradient of cdist with respect to x1, as a user would write it: a formula over four views
// that broadcast to [B, P, R, M], summed over R. Nothing of that size is ever stored.
#include <lanefold/define.h>

#include <cmath>
#include <cstdio>

namespace lf = lanefold;

namespace {

constexpr auto kL0 = [](auto, auto, auto, auto, auto) { return lf::expr::constant<double>(0); };
constexpr auto kL1 = [](auto g, auto x, auto y, auto, auto) { return g * sign(x - y); };
constexpr auto kL2 = [](auto g, auto x, auto y, auto dist, auto) {
  return where(dist == 0, 0, g * (x - y) / dist);
};
// For any other finite p, below or above 2.
constexpr auto kLp = [](auto g, auto x, auto y, auto dist, auto p) {
  return where(x == y, 0, g * sign(x - y) * pow(abs(x - y) / dist, p - 1));
};
constexpr auto kLInf = [](auto g, auto x, auto y, auto dist, auto) {
  return where(abs(x - y) == dist, g * sign(x - y), 0);
};

lf::Operator summed(auto term) {
  return lf::compile(lf::reduction<lf::DTypeSet{lf::DType::kFloat64}>(
      "norm_gradient", {"grad", "x1", "x2", "dist"}, {{"p", 2}}, term, lf::reducers::Sum{}));
}

lf::Operator gradient_for(double p) {
  if (p == 0) return summed(kL0);
  if (p == 1) return summed(kL1);
  if (p == 2) return summed(kL2);
  return std::isinf(p) ? summed(kLInf) : summed(kLp);
}

constexpr int64_t kB = 2;
constexpr int64_t kP = 23;
constexpr int64_t kR = 31;
constexpr int64_t kM = 37;

lf::Tensor gradient(const lf::Tensor& grad, const lf::Tensor& x1, const lf::Tensor& x2, double p) {
  const lf::Tensor dist = lf::cdist(x1, x2, {.p = p});
  const auto view = [](const lf::Tensor& tensor, const lf::Dims& shape) {
    return lf::ConstView(tensor.values<double>().data(), shape);
  };
  const auto results = gradient_for(p)({view(grad, {kB, kP, kR, 1}), view(x1, {kB, kP, 1, kM}),
                                        view(x2, {kB, 1, kR, kM}), view(dist, {kB, kP, kR, 1})},
                                       {{"axis", -2}, {"p", p}});
  return results[0].value();
}

// Coarse values, so that some coordinates are equal and some differences tie.
lf::Tensor filled(const lf::Dims& shape, double step) {
  lf::Tensor tensor(lf::DType::kFloat64, shape);
  double angle = 0;
  for (double& value : tensor.values<double>()) value = std::round(8 * std::sin(angle += step)) / 4;
  return tensor;
}

}  // namespace

int main() {
  const lf::Tensor grad = filled({kB, kP, kR}, 0.7);
  const lf::Tensor x1 = filled({kB, kP, kM}, 1);
  const lf::Tensor x2 = filled({kB, kR, kM}, 2.3);
  std::copy_n(x1.values<double>().begin(), kM, x2.values<double>().begin());  // A distance of 0.

  bool right = true;
  for (const double p : {0.0, 0.5, 1.0, 1.5, 2.0, 3.5, HUGE_VAL}) {
    const lf::Tensor ours = gradient(grad, x1, x2, p);
    const lf::Tensor built_in = lf::cdist_backward(grad, x1, x2, {.p = p}).x1.value();
    int wrong = 0;
    for (int64_t i = 0; i < kB * kP * kM; ++i) {
      if (!(std::abs(ours.values<double>()[i] - built_in.values<double>()[i]) <= 1e-11)) ++wrong;
    }
    std::printf("p = %g: %d values differ from cdist_backward\n", p, wrong);
    right = right && wrong == 0 && ours.spec == built_in.spec;
  }
  return right ? 0 : 1;
}
