#include "oracle.h"

#include <cmath>

namespace lanefold::test {
namespace {

long double distance(const std::vector<long double>& differences, long double p, bool root) {
  long double sum = 0;
  for (const long double d : differences) {
    if (d == 0) continue;
    sum = std::isinf(p) ? std::max(sum, std::abs(d)) : sum + std::pow(std::abs(d), p);
  }
  return root && p != 0 && !std::isinf(p) ? std::pow(sum, 1 / p) : sum;
}

// The derivative of a distance by one of its differences.
long double slope(long double d, long double dist, long double p, bool root) {
  if (d == 0 || p == 0) return 0;
  const long double sign = d < 0 ? -1 : 1;
  if (std::isinf(p)) return std::abs(d) == dist ? sign : 0;
  return sign * (root ? std::pow(std::abs(d) / dist, p - 1) : p * std::pow(std::abs(d), p - 1));
}

}  // namespace

Oracle::Oracle(const Problem& problem, const Inputs& inputs)
    : problem_(problem),
      dist_(inputs.grad.spec.count()),
      grad_x1_(inputs.x1.spec.count()),
      grad_x2_(inputs.x2.spec.count()) {
  const std::vector<long double> x1 = widened(inputs.x1);
  const std::vector<long double> x2 = widened(inputs.x2);
  const std::vector<long double> grad = widened(inputs.grad);
  const size_t rows = problem.x1.from_end(2);
  const size_t columns = problem.x2.from_end(2);
  const size_t features = problem.x1.from_end(1);
  std::vector<long double> differences(features);
  for (size_t pair = 0; pair < dist_.size(); ++pair) {
    const size_t first1 = pair / columns * features;
    const size_t first2 = ((pair / columns / rows * columns) + (pair % columns)) * features;
    for (size_t k = 0; k < features; ++k) differences[k] = x1[first1 + k] - x2[first2 + k];
    const long double dist = distance(differences, problem.p, problem.root);
    dist_[pair] = {dist, dist};
    for (size_t k = 0; k < features; ++k) {
      const long double term = grad[pair] * slope(differences[k], dist, problem.p, problem.root);
      grad_x1_[first1 + k].value += term;
      grad_x1_[first1 + k].scale += std::abs(term);
      grad_x2_[first2 + k].value -= term;
      grad_x2_[first2 + k].scale += std::abs(term);
    }
  }
}

testing::AssertionResult Oracle::accepts(const Results& results) const {
  const double p = problem_.p == 0 || std::isinf(problem_.p) ? 1 : problem_.p;
  const double forward = std::max({1.0, 1 / p, problem_.root ? 1 : p});
  const double backward = std::max(p, 1 / p);
  if (auto result = compare(results.dist, dist_, forward); !result) {
    return result << " in dist";
  }
  if (auto result = compare(results.grad_x1, grad_x1_, backward); !result) {
    return result << " in grad_x1";
  }
  return compare(results.grad_x2, grad_x2_, backward) << " in grad_x2";
}

testing::AssertionResult Oracle::compare(const Tensor& got, const std::vector<Sum>& exact,
                                         double factor) {
  const DType dtype = got.spec.dtype;
  const std::vector<long double> values = widened(got);
  if (values.size() != exact.size()) return testing::AssertionFailure() << "the size is wrong";
  const long double relative = factor * (dtype == DType::kFloat64 ? 1e-13 : 1e-5);
  const long double rounding = size_of(dtype) == 2 ? std::ldexp(0.5, -fraction_bits(dtype)) : 0;
  const long double underflow = dtype == DType::kFloat16 ? 0x1p-25 : 0;
  for (size_t i = 0; i < values.size(); ++i) {
    const auto [value, scale] = exact[i];
    const long double bound = (relative * scale) + (rounding * std::abs(value)) + underflow;
    if (std::abs(values[i] - value) <= bound) continue;
    const bool overflows =
        dtype == DType::kFloat16 && std::abs(value) + (relative * scale) >= 65520;
    if (overflows && values[i] == std::copysign(kInf, value)) continue;
    return testing::AssertionFailure()
           << "element " << i << " is " << values[i] << ", not " << value << " within " << bound;
  }
  return testing::AssertionSuccess();
}

}  // namespace lanefold::test
