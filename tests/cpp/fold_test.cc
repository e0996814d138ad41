// Users' reductions and metrics.
#include <random>

#include "formula_support.h"

namespace lanefold::test {
namespace {

struct Layout {
  int64_t outer, reduced, inner;

  Dims shape() const { return {outer, reduced, inner}; }
  /// `fold(result, index)` takes in the input element at `index`.
  template <class R, class Fold>
  Tensor reduce(R start, Fold fold) const {
    std::vector<R> results(outer * inner, start);
    for (int64_t i = 0; i < outer * reduced * inner; ++i) {
      R& result = results[(i / (reduced * inner) * inner) + (i % inner)];
      result = fold(result, i);
    }
    return tensor_of(kDTypeOf<R>, results.data(), {outer, inner});
  }
};
// With no values, one value, short and long rows and columns, and few outputs.
constexpr Layout kLayouts[] = {{3, 0, 2},   {5, 1, 3},   {301, 3, 1},   {7, 301, 1},
                               {1, 3, 301}, {3, 67, 70}, {1, 20011, 1}, {1, 5003, 3}};

template <class T>
Tensor uniform(const Dims& shape, double low, double high, uint64_t seed = 1) {
  Tensor tensor(kDTypeOf<T>, shape);
  std::mt19937_64 random(seed);
  for (T& value : tensor.values<T>())
    value = static_cast<T>(low + ((high - low) * static_cast<double>(random()) * 0x1p-64));
  return tensor;
}

template <class T>
void check_extremes(const Layout& layout, const Tensor& x, T lowest, T highest) {
  const auto extreme = [&](T start, bool larger) {
    return layout.reduce(start, [&](T result, int64_t i) {
      const T value = at<T>(x, i);
      return std::isnan(value) || (larger ? value > result : value < result) ? value : result;
    });
  };
  EXPECT_TRUE(gives(user::largest(), {x}, {extreme(lowest, true)}, {{"axis", 1}}));
  EXPECT_TRUE(gives(user::smallest(), {x}, {extreme(highest, false)}, {{"axis", 1}}));
}

TEST(Reducers, MaxAndMin) {
  for (const Layout& layout : kLayouts) {
    SCOPED_TRACE(to_string(layout.shape()));
    // Values of one sign would show a zero that padding had brought in.
    check_extremes<int16_t>(layout, uniform<int16_t>(layout.shape(), -30000, -1), INT16_MIN,
                            INT16_MAX);
    const Tensor x = uniform<float>(layout.shape(), 1, 2);
    check_extremes<float>(layout, x, -HUGE_VALF, HUGE_VALF);
    if (layout.reduced == 0) continue;
    x.values<float>()[x.spec.count() / 3] = std::nanf("");
    check_extremes<float>(layout, x, -HUGE_VALF, HUGE_VALF);
  }
}

TEST(Reducers, TakeParametersAndChangeType) {
  for (const Layout& layout : kLayouts) {
    const Tensor x = uniform<float>(layout.shape(), -2, 1);
    const Tensor counts = layout.reduce(
        0, [&](int32_t count, int64_t i) { return count + (at<float>(x, i) > -0.5F ? 1 : 0); });
    EXPECT_TRUE(gives(user::count_above(), {x}, {counts}, {{"axis", 1}, {"limit", -0.5}}));
  }
}

TEST(Reducers, KeepTwoStatesOverBroadcastInputs) {
  for (const Layout& layout : kLayouts) {
    // Small whole numbers add exactly in any order.
    const Tensor x = uniform<float>(layout.shape(), -20, 20);
    const Tensor weight = uniform<float>({layout.reduced, 1}, 0, 5, 2);
    for (const Tensor& input : {x, weight})
      for (float& value : input.values<float>()) value = std::floor(value);
    const Tensor means = layout.reduce(0.0, [&](double sum, int64_t i) {
      return sum + (at<float>(x, i) * at<float>(weight, i / layout.inner % layout.reduced));
    });
    for (double& mean : means.values<double>()) mean /= static_cast<double>(layout.reduced);
    EXPECT_TRUE(gives(user::weighted_mean(), {x, weight}, {means}, {{"axis", 1}}));
  }
}

TEST(Reducers, GiveTheSameBitsOnAnyThreadCount) {
  for (const Layout& layout : {Layout{1, 600011, 1}, {1, 200003, 3}, {50, 100, 130}}) {
    const Tensor x = uniform<float>(layout.shape(), -1, 1);
    for (const Operator* op : {&user::weighted_mean(), &user::largest(), &user::smallest()}) {
      const std::vector<Tensor> inputs(op->schema().inputs.size(), x);
      for (Machine machine : every_machine()) {
        machine.threads = 1;
        const Tensor alone = run_operator(*op, inputs, {{"axis", 1}}, machine)[0];
        for (const int threads : {2, 3, 7}) {
          machine.threads = threads;
          EXPECT_TRUE(same_bits(alone, run_operator(*op, inputs, {{"axis", 1}}, machine)[0]))
              << op->schema().name << " on " << describe(machine);
        }
      }
    }
    const Plan plan =
        user::weighted_mean().plan({x.spec, x.spec}, {{"axis", 1}}, {}, with_threads(3));
    EXPECT_GT(plan.summary().threads, 1);
  }
}

// Rows that outgrow the caches are read in another order.
TEST(Reducers, GiveTheSameBitsWithAnyCaches) {
  for (const Layout& layout : {Layout{37, 4133, 1}, {7, 70001, 1}}) {
    const Tensor x = uniform<float>(layout.shape(), -1, 1);
    for (const Operator* op : {&user::weighted_mean(), &ops::sum()}) {
      const std::vector<Tensor> inputs(op->schema().inputs.size(), x);
      for (Machine machine : every_machine()) {
        machine.l2_bytes = 1 << 30;
        const Tensor cached = run_operator(*op, inputs, {{"axis", 1}}, machine)[0];
        machine.l2_bytes = 1024;
        for (const int threads : {1, 3}) {
          machine.threads = threads;
          EXPECT_TRUE(same_bits(cached, run_operator(*op, inputs, {{"axis", 1}}, machine)[0]))
              << op->schema().name << " on " << describe(machine);
        }
      }
    }
  }
}

struct Pairs {
  int64_t batch, p, r, m;

  Dims x1() const { return {batch, p, m}; }
  Dims x2() const { return {batch, r, m}; }
  /// `fold(result, i, j)` takes in element i of x1 and element j of x2.
  template <class Fold>
  std::vector<long double> reduce(long double start, Fold fold) const {
    std::vector<long double> results(batch * p * r, start);
    for (int64_t n = 0; n < batch * p * r; ++n) {
      for (int64_t k = 0; k < m; ++k)
        results[n] = fold(results[n], (n / r * m) + k, (((n / (p * r) * r) + (n % r)) * m) + k);
    }
    return results;
  }
};
constexpr Pairs kPairs[] = {{1, 37, 45, 19}, {1, 1, 301, 70},  {1, 301, 1, 70}, {200, 2, 3, 5},
                            {1, 3, 5, 2500}, {1, 1, 1, 20011}, {2, 5, 3, 0},    {1, 0, 3, 4}};

TEST(Metrics, Canberra) {
  for (const Pairs& pairs : kPairs) {
    for (const DType dtype : {DType::kFloat16, DType::kFloat64}) {
      const Inputs in({.x1 = pairs.x1(), .x2 = pairs.x2(), .dtype = dtype});
      const std::vector<long double> x = widened(in.x1);
      const std::vector<long double> y = widened(in.x2);
      const auto exact = pairs.reduce(0, [&](long double sum, int64_t i, int64_t j) {
        return sum + (std::abs(x[i] - y[j]) / (std::abs(x[i]) + std::abs(y[j])));
      });
      const double bound = dtype == DType::kFloat16 ? 0x1p-11 + 1e-5 : 1e-13;
      for (const Machine& machine : every_machine()) {
        const auto got = widened(run_operator(user::canberra(), {in.x1, in.x2}, {}, machine)[0]);
        ASSERT_EQ(got.size(), exact.size());
        for (size_t n = 0; n < got.size(); ++n)
          ASSERT_LE(std::abs(got[n] - exact[n]), bound * exact[n]) << to_string(pairs.x1());
      }
    }
  }
}

TEST(Metrics, KeepTheirArgumentsInOrderAndFinishOnce) {
  for (const Pairs& pairs : kPairs) {
    SCOPED_TRACE(to_string(pairs.x1()) + to_string(pairs.x2()));
    // Every gap is below the margin, which is what a padded coordinate would give.
    const Tensor x = uniform<float>(pairs.x1(), 0, 1);
    const Tensor y = uniform<float>(pairs.x2(), 2, 3, 2);
    const auto largest = pairs.reduce(-HUGE_VALL, [&](long double gap, int64_t i, int64_t j) {
      return std::max<long double>(gap, (at<float>(x, i) - at<float>(y, j)) + 5);
    });
    const Tensor expected(DType::kFloat32, {pairs.batch, pairs.p, pairs.r});
    std::ranges::transform(largest, expected.values<float>().begin(),
                           [](long double gap) { return std::sqrt(static_cast<float>(gap)); });
    EXPECT_TRUE(gives(user::root_of_largest_gap(), {x, y}, {expected}, {{"margin", 5}}));
  }
}

}  // namespace
}  // namespace lanefold::test
