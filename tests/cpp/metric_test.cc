// A user's metric in cdist, pdist, knn, softmin and their gradients.
#include <numeric>
#include <random>

#include "formula_support.h"

namespace lanefold::test {
namespace {

using Real = long double;
using Point = std::vector<Real>;
using Reals = std::vector<Real>;

Real sum_of(const Point& x, const Point& y, Real (*term)(Real, Real)) {
  return std::inner_product(x.begin(), x.end(), y.begin(), Real{0}, std::plus{}, term);
}
Real dot(const Point& x, const Point& y) {
  return sum_of(x, y, [](Real a, Real b) { return a * b; });
}
Real manhattan(const Point& x, const Point& y) {
  return sum_of(x, y, [](Real a, Real b) { return std::abs(a - b); });
}

struct Case {
  Metric metric;
  DType dtype;
  Real (*exact)(const Point&, const Point&);

  Real tolerance() const {
    return dtype == DType::kFloat64 ? 1e-13 : dtype == DType::kFloat32 ? 1e-5 : 0x1p-10;
  }
};

Real bray_curtis(const Point& x, const Point& y) {
  return manhattan(x, y) / sum_of(x, y, [](Real a, Real b) { return std::abs(a + b); });
}

std::vector<Case> in_float64() {
  return {{user::bray_curtis(), DType::kFloat64, bray_curtis},
          {Metric(user::cosine(), {{"scale", 2}}), DType::kFloat64,
           [](const Point& x, const Point& y) {
             return 4 * (1 - (dot(x, y) / std::sqrt(dot(x, x) * dot(y, y))));
           }},
          {Metric(user::skewed(), {{"tilt", 0.25}}), DType::kFloat64,
           [](const Point& x, const Point& y) {
             return sum_of(x, y, [](Real a, Real b) { return (0.25L - a) * b; });
           }}};
}

std::vector<Case> all_cases() {
  std::vector<Case> cases = {
      {user::bray_curtis(), DType::kFloat16, bray_curtis},
      {user::inner(), DType::kFloat32, [](const Point& x, const Point& y) { return -dot(x, y); }},
      {user::root_of_manhattan(), DType::kFloat32,
       [](const Point& x, const Point& y) { return std::sqrt(manhattan(x, y)); }},
      {user::canberra(), DType::kFloat64, [](const Point& x, const Point& y) {
         return sum_of(x, y, [](Real a, Real b) {
           return a == b ? 0 : std::abs(a - b) / (std::abs(a) + std::abs(b));
         });
       }}};
  std::ranges::copy(in_float64(), std::back_inserter(cases));
  return cases;
}

Tensor tensor_from(const Reals& values, DType dtype, const Dims& shape) {
  const Tensor tensor(dtype, shape);
  for (size_t i = 0; i < values.size(); ++i) {
    if (dtype == DType::kFloat64) tensor.values<double>()[i] = static_cast<double>(values[i]);
    if (dtype == DType::kFloat32) tensor.values<float>()[i] = static_cast<float>(values[i]);
    if (dtype == DType::kFloat16) tensor.values<Float16>()[i] = nearest<Float16>(values[i]);
  }
  return tensor;
}

/// Coarse values are -1, 0 and 1, so that distances tie and some rows are zero.
Tensor drawn(DType dtype, const Dims& shape, unsigned seed, bool coarse = false) {
  std::mt19937 random(seed);
  Reals values(TensorSpec(dtype, shape).count());
  for (Real& value : values)
    value = coarse ? static_cast<Real>(random() % 3) - 1 : (random() * 0x1p-31L) - 1;
  return tensor_from(values, dtype, shape);
}

/// Two sets of points with one batch axis, along which x2 is broadcast.
struct Sets {
  Sets(const Case& chosen, const std::array<int64_t, 4>& sizes, bool coarse = false)
      : c(chosen),
        rows(sizes[0] * sizes[1]),
        columns(sizes[2]),
        m(sizes[3]),
        x1(drawn(c.dtype, {sizes[0], sizes[1], m}, 1, coarse)),
        x2(drawn(c.dtype, {columns, m}, 2, coarse)) {}

  Dims shape(int64_t last) const { return {x1.spec.shape[0], x1.spec.shape[1], last}; }
  Point point(const Reals& all, int64_t row) const {
    return {all.begin() + (row * m), all.begin() + ((row + 1) * m)};
  }
  Reals distances() const {
    const Reals x = widened(x1);
    const Reals y = widened(x2);
    Reals all(rows * columns);
    for (int64_t n = 0; n < rows * columns; ++n)
      all[n] = c.exact(point(x, n / columns), point(y, n % columns));
    return all;
  }
  /// By central differences, for these weights of the pairs.
  std::array<Reals, 2> gradients(const Reals& weights) const {
    constexpr Real kStep = 0x1p-24L;
    const std::array values = {widened(x1), widened(x2)};
    std::array sums = {Reals(rows * m), Reals(columns * m)};
    for (int64_t n = 0; n < rows * columns; ++n) {
      const std::array index = {n / columns, n % columns};
      std::array pair = {point(values[0], index[0]), point(values[1], index[1])};
      for (int64_t k = 0; weights[n] != 0 && k < 2 * m; ++k) {
        Real& value = pair[k / m][k % m];
        value += kStep;
        const Real above = c.exact(pair[0], pair[1]);
        value -= 2 * kStep;
        sums[k / m][(index[k / m] * m) + (k % m)] +=
            weights[n] * (above - c.exact(pair[0], pair[1])) / (2 * kStep);
        value += kStep;
      }
    }
    return sums;
  }

  Case c;
  int64_t rows, columns, m;
  Tensor x1, x2;
};

std::vector<Tensor> run(const Operator& op, const Case& c, const std::vector<Tensor>& inputs,
                        const Machine& machine, std::vector<Attribute> attributes = {}) {
  attributes.push_back({"metric", c.metric});
  return run_operator(op, inputs, attributes, machine);
}

testing::AssertionResult is_near(const Tensor& tensor, const Reals& exact, Real tolerance) {
  const Reals got = widened(tensor);
  if (got.size() != exact.size()) return testing::AssertionFailure() << "the sizes differ";
  for (size_t i = 0; i < got.size(); ++i) {
    if (!(std::abs(got[i] - exact[i]) <= tolerance * (1 + std::abs(exact[i]))))
      return testing::AssertionFailure()
             << "value " << i << " is " << got[i] << ", not " << exact[i];
  }
  return testing::AssertionSuccess();
}

constexpr std::array<int64_t, 4> kSizes[] = {
    {1, 19, 37, 11}, {1, 33, 2, 3}, {20, 1, 3, 2}, {1, 2, 3, 140}};

void for_each_problem(const std::vector<Case>& cases,
                      const std::function<void(const Sets&, const Machine&)>& check) {
  for (const Case& c : cases) {
    for (const auto& sizes : kSizes) {
      for (const Machine& machine : every_machine()) {
        SCOPED_TRACE(testing::Message() << c.metric.name() << " with " << sizes[1] << " rows on "
                                        << describe(machine));
        check(Sets(c, sizes), machine);
      }
    }
  }
}

// The softmin of each row, and the share of each pair in it.
std::pair<Reals, Reals> exact_softmin(const Sets& sets) {
  Reals shares = sets.distances();
  Reals results(sets.rows);
  for (int64_t row = 0; row < sets.rows; ++row) {
    const std::span line = std::span(shares).subspan(row * sets.columns, sets.columns);
    Real total = 0;
    for (Real& value : line) total += value = std::exp(-value);
    for (Real& value : line) value /= total;
    results[row] = -std::log(total);
  }
  return {results, shares};
}

TEST(UserMetrics, GiveTheirDistancesAndSoftmin) {
  for_each_problem(all_cases(), [](const Sets& s, const Machine& machine) {
    EXPECT_TRUE(
        is_near(run(ops::cdist(), s.c, {s.x1, s.x2}, machine)[0], s.distances(), s.c.tolerance()));
    EXPECT_TRUE(is_near(run(ops::softmin(), s.c, {s.x1, s.x2}, machine)[0], exact_softmin(s).first,
                        s.c.tolerance()));
  });
}

TEST(UserMetrics, AreTheSameAsOperators) {
  const Sets s(in_float64()[1], kSizes[0]);
  for (const Machine& machine : every_machine()) {
    EXPECT_TRUE(same_bits(run_operator(user::cosine(), {s.x1, s.x2}, {{"scale", 2}}, machine)[0],
                          run(ops::cdist(), s.c, {s.x1, s.x2}, machine)[0]));
  }
}

bool same(Real a, Real b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

TEST(UserMetrics, GivePdistTheBitsOfCdist) {
  for (const Case& c : all_cases()) {
    for (const int64_t m : {0, 3, 140}) {
      constexpr int64_t kPoints = 23;
      const Tensor x = drawn(c.dtype, {kPoints, m}, 1);
      for (const Machine& machine : every_machine()) {
        const Reals matrix = widened(run(ops::cdist(), c, {x, x}, machine)[0]);
        const Reals got = widened(run(ops::pdist(), c, {x}, machine)[0]);
        for (int64_t n = 0, next = 0; n < kPoints * kPoints; ++n)
          ASSERT_TRUE(n % kPoints <= n / kPoints || same(got[next++], matrix[n]))
              << c.metric.name();
      }
    }
  }
}

void expect_stable_sort(const Case& c, const Tensor& x1, const Tensor& x2, int64_t k,
                        bool skip_self, const Machine& machine) {
  const int64_t columns = x2.spec.shape[0];
  const Reals matrix = widened(run(ops::cdist(), c, {x1, x2}, machine)[0]);
  const auto found = run(ops::knn(), c, {x1, x2}, machine, {{"k", k}, {"exclude_self", skip_self}});
  const Reals distances = widened(found[0]);
  for (int64_t row = 0; row < std::ssize(matrix) / columns; ++row) {
    const Real* const line = &matrix[row * columns];
    std::vector<int64_t> order(columns);
    std::iota(order.begin(), order.end(), 0);
    if (skip_self) order.erase(order.begin() + row);
    std::ranges::stable_sort(
        order, [&](int64_t a, int64_t b) { return !std::isnan(line[a]) && !(line[a] >= line[b]); });
    for (int64_t i = 0; i < k; ++i) {
      ASSERT_EQ(at<int64_t>(found[1], (row * k) + i), order[i]) << c.metric.name() << ", k " << k;
      ASSERT_TRUE(same(distances[(row * k) + i], line[order[i]])) << c.metric.name();
    }
  }
}

TEST(UserMetrics, GiveKnnAStableSortOfCdist) {
  for (const Case& c : all_cases()) {
    if (c.dtype == DType::kFloat16) continue;  // It is ranked before it is rounded.
    for (const Machine& machine : every_machine()) {
      for (const bool coarse : {false, true}) {
        const Tensor x = drawn(c.dtype, {5, 3}, 1, coarse);
        const Tensor y = drawn(c.dtype, {150, 3}, 2, coarse);
        for (const int64_t k : {1, 7, 40, 150}) expect_stable_sort(c, x, y, k, false, machine);
        expect_stable_sort(c, x, x, 4, true, machine);
      }
    }
  }
}

// So many features, with so few queries, leave room for only a few points in each slab.
TEST(UserMetrics, SpanSeveralSlabs) {
  const Sets s(in_float64()[0], {1, 2, 13, 30000}, true);
  const Machine machine = every_machine().back();
  expect_stable_sort(s.c, s.x1, s.x2, 9, false, machine);
  expect_stable_sort(s.c, s.x2, s.x2, 9, true, machine);
  EXPECT_TRUE(is_near(run(ops::cdist(), s.c, {s.x1, s.x2}, machine)[0], s.distances(), 1e-13));
  const Plan plan = ops::knn().plan({s.x1.spec, s.x2.spec}, {{"k", 9}, {"metric", s.c.metric}});
  EXPECT_LT(plan.summary().tiles.at(1).second, 9);
}

void expect_gradients(const std::vector<Tensor>& got, const std::array<Reals, 2>& exact) {
  EXPECT_TRUE(is_near(got[0], exact[0], 1e-9));
  EXPECT_TRUE(is_near(got[1], exact[1], 1e-9));
}

TEST(UserMetrics, HaveGradientsInEveryCall) {
  for_each_problem(in_float64(), [](const Sets& s, const Machine& machine) {
    const Tensor of_pairs = drawn(s.c.dtype, s.shape(s.columns), 3);
    expect_gradients(run(ops::cdist_backward(), s.c, {of_pairs, s.x1, s.x2}, machine),
                     s.gradients(widened(of_pairs)));

    const Tensor of_rows = drawn(s.c.dtype, s.shape(1).without_last(1), 4);
    Reals weights = exact_softmin(s).second;
    for (int64_t n = 0; n < s.rows * s.columns; ++n)
      weights[n] *= at<double>(of_rows, n / s.columns);
    expect_gradients(run(ops::softmin_backward(), s.c, {of_rows, s.x1, s.x2}, machine),
                     s.gradients(weights));

    const Tensor of_lists = drawn(s.c.dtype, s.shape(2), 5);
    const Tensor index = run(ops::knn(), s.c, {s.x1, s.x2}, machine, {{"k", 2}})[1];
    std::ranges::fill(weights, 0);
    for (int64_t n = 0; n < 2 * s.rows; ++n)
      weights[(n / 2 * s.columns) + at<int64_t>(index, n)] = at<double>(of_lists, n);
    expect_gradients(run(ops::knn_backward(), s.c, {of_lists, s.x1, s.x2, index}, machine),
                     s.gradients(weights));

    Sets itself(s.c, {1, s.columns, s.columns, s.m});
    itself.x1 = itself.x2;
    const Tensor condensed = drawn(s.c.dtype, {s.columns * (s.columns - 1) / 2}, 6);
    weights.assign(s.columns * s.columns, 0);
    for (int64_t n = 0, next = 0; n < s.columns * s.columns; ++n)
      weights[n] = n % s.columns > n / s.columns ? at<double>(condensed, next++) : 0;
    auto [both, of_columns] = itself.gradients(weights);
    std::ranges::transform(both, of_columns, both.begin(), std::plus{});
    EXPECT_TRUE(
        is_near(run(ops::pdist_backward(), s.c, {condensed, s.x2}, machine)[0], both, 1e-9));
  });
}

TEST(UserMetrics, KeepAPointWithNoWeightOutOfTheGradients) {
  for_each_problem(in_float64(), [](const Sets& s, const Machine& machine) {
    const Tensor grad = drawn(s.c.dtype, s.shape(s.columns), 3);
    for (int64_t row = 0; row < s.rows; ++row) grad.values<double>()[row * s.columns] = 0;
    s.x2.values<double>()[0] = std::nan("");
    expect_gradients(run(ops::cdist_backward(), s.c, {grad, s.x1, s.x2}, machine),
                     s.gradients(widened(grad)));
  });
}

TEST(BuiltInMetrics, AreMadeFromValuesThatTheyKeep) {
  const auto of = [](const Reals& row) { return tensor_from(row, DType::kFloat64, {1, 2}); };
  const auto distance = [&](const NormOptions& options) {
    return at<double>(cdist(of({3, 13}), of({0, 9}), options), 0);
  };
  NormOptions options{.metric = metrics::minkowski(1, {2, 0.5})};
  EXPECT_EQ(distance(options), 8);
  options.metric = metrics::periodic({2.5, HUGE_VAL}, 1);
  EXPECT_EQ(distance(options), 4.5);
  EXPECT_EQ(distance({.metric = metrics::seuclidean({0.25, 0.25})}), 10);
  EXPECT_EQ(distance({.metric = metrics::mahalanobis({1, 1, 1, 1})}), 7);
  EXPECT_EQ(distance({.metric = metrics::minkowski(HUGE_VAL)}), 4);
  EXPECT_EQ(distance({.metric = "jaccard"}), 0.5);
  EXPECT_EQ(message_of<ValueError>([] { return metrics::mahalanobis({1, 2, 3}); }),
            "mahalanobis: VI must be square, got 3 values");
}

TEST(UserMetrics, AreRefusedWithTheReason) {
  const Tensor x = drawn(DType::kFloat32, {2, 2}, 1);
  EXPECT_EQ(
      message_of<ValueError>(
          [&] { cdist_backward(x, x, x, {.metric = user::root_of_largest_gap()}); }),
      "cdist_backward: the metric root_of_largest_gap uses an operation that has no derivative");
  EXPECT_EQ(message_of<TypeError>([&] { knn(x, x, 1, {.metric = user::cosine()}); }),
            "knn: the metric cosine needs float64, got float32");
  EXPECT_EQ(message_of<ValueError>([&] { pdist(x, {.p = 1, .metric = user::inner()}); }),
            "pdist: p and root describe the p-norm, and must keep their defaults beside the metric "
            "inner");
  EXPECT_EQ(message_of<TypeError>([&] { softmin(x, x, {.metric = ops::hypot()}); }),
            "Metric: hypot was not made by pairwise, so it is no metric");
  EXPECT_EQ(message_of<ValueError>([] { return Metric(user::cosine(), {{"p", 1}}); }),
            "cosine: there is no attribute 'p'");
}

static_assert(!std::is_constructible_v<Metric, Operator>, "it would dangle");

}  // namespace
}  // namespace lanefold::test
