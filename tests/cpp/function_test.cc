// The stated bounds of the elementary functions. ulp_sweep.cc searches much further.
#include "ulp.h"

namespace lanefold::test {
namespace {

void expect_within_bound(const Function& function, const std::vector<Tensor>& inputs) {
  const WorstError worst = worst_error(function, inputs);
  EXPECT_LE(worst.ulps, function.bound) << worst.where;
}

// With the values at which pow's exponent stops having a fraction, and stops being odd.
template <class T>
Tensor special_values() {
  const Tensor start = probes(kDTypeOf<T>, 0);
  std::vector<T> values(start.values<T>().begin(), start.values<T>().end());
  const T large = 1 / std::numeric_limits<T>::epsilon();
  for (const T value : {1 - (T{0.5} / large), T{1.5}, T{2.5}, T{0.625}, T{1000}, large - T{0.5},
                        large - 1, large, large + 1, (2 * large) - 1, 2 * large, (2 * large) + 2}) {
    values.insert(values.end(), {value, -value});
  }
  return tensor_of(values);
}

TEST(Functions, StayWithinTheirBounds) {
  for (const Function& function : functions()) {
    for (const DType dtype : {DType::kFloat32, DType::kFloat64})
      expect_within_bound(function, samples(function, dtype, 40000, 1));
  }
}

TEST(Functions, HaveTheSpecialValuesOfC) {
  for (const Function& function : functions()) {
    for (const Tensor& values : {special_values<float>(), special_values<double>()})
      expect_within_bound(function, tuples_of(values, function.arity()));
  }
}

}  // namespace
}  // namespace lanefold::test
