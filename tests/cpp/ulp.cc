#include "ulp.h"

#include <random>
#include <sstream>

namespace lanefold::test {
namespace {

using Real = long double;

constexpr Function kFunctions[] = {
    {user::exp, [](Real x, Real) { return std::exp(x); }, 1},
    {user::log, [](Real x, Real) { return std::log(x); }, 1},
    {user::tanh, [](Real x, Real) { return std::tanh(x); }, 2},
    {user::sqrt, [](Real x, Real) { return std::sqrt(x); }, 0.5},
    {user::pow, [](Real x, Real y) { return std::pow(x, y); }, 1.5},
    {user::hypot, [](Real x, Real y) { return std::hypot(x, y); }, 1.5}};

template <class T>
class Sampler {
 public:
  explicit Sampler(uint64_t seed) : random_(seed) {}

  std::pair<T, T> next(std::string_view name) {
    const uint64_t kind = random_() % 8;
    if (kind == 0) return {any(), any()};
    if (name == "exp") return {kind < 5 ? between(kLowest, kHighest) : between(-2, 2), 0};
    if (name == "tanh") return {kind < 3 ? between(-20, 20) : between(-1.5, 1.5), 0};
    if (name == "hypot") {
      const T x = any();
      return {x, x * between(-2, 2)};
    }
    const T x = kind < 3 ? std::abs(any()) : kind < 6 ? between(0.5, 2) : near_one();
    if (name != "pow") return {x, 0};
    // A result near overflow or underflow magnifies the logarithm's error most.
    const double ends[][2] = {
        {kLowest, kHighest}, {kLowest, kLowest + 45}, {kHighest - 3, kHighest}};
    const auto [low, high] = ends[random_() % 3];
    const T y = between(low, high) / std::log(x);
    return random_() % 4 == 0 ? std::pair{-x, std::round(y)} : std::pair{x, y};
  }

 private:
  // Just past the logarithms of the smallest and largest values.
  static constexpr double kLowest = sizeof(T) == 4 ? -105 : -746;
  static constexpr double kHighest = sizeof(T) == 4 ? 89 : 710;

  T any() {
    return std::bit_cast<T>(
        static_cast<std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>(random_()));
  }
  T between(double low, double high) {
    return static_cast<T>(low + ((high - low) * static_cast<Real>(random_()) * 0x1p-64L));
  }
  T near_one() {
    return 1 + std::ldexp(between(-1, 1),
                          -static_cast<int>(random_() % std::numeric_limits<T>::digits));
  }

  std::mt19937_64 random_;
};

template <class T>
std::vector<Tensor> samples_of(const Function& function, int64_t count, uint64_t seed) {
  Sampler<T> sampler(seed);
  const std::string_view name = function.name();
  std::vector<T> x(count);
  std::vector<T> y(count);
  for (int64_t i = 0; i < count; ++i) std::tie(x[i], y[i]) = sampler.next(name);
  if (function.arity() == 1) return {tensor_of(x)};
  return {tensor_of(x), tensor_of(y)};
}

template <class T>
double error_in_ulps(T got, Real exact, bool special) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(exact) || std::isnan(got)) return std::isnan(exact) == std::isnan(got) ? 0 : kInf;
  if (std::signbit(got) != std::signbit(exact)) return kInf;
  if (got == exact) return 0;
  if (special && (exact == 0 || std::isinf(exact) || std::abs(exact) == 1)) return kInf;
  // Infinity counts as the value after the largest.
  const Real beyond = std::ldexp(1.0L, Limits::max_exponent);
  const Real wanted = std::min(std::abs(exact), beyond);
  const int exponent =
      std::clamp(std::ilogb(wanted), Limits::min_exponent - 1, Limits::max_exponent - 1);
  return static_cast<double>(std::ldexp(std::abs(std::min<Real>(std::abs(got), beyond) - wanted),
                                        Limits::digits - 1 - exponent));
}

template <class T>
WorstError worst_of(const Function& function, const std::vector<Tensor>& inputs) {
  const std::vector<Machine> machines = every_machine();
  std::vector<Tensor> results;
  results.reserve(machines.size());
  for (const Machine& machine : machines)
    results.push_back(run_operator(function.op(), inputs, {}, machine)[0]);
  const auto is_special = [](T x) { return x == 0 || std::abs(x) == 1 || !std::isfinite(x); };
  WorstError worst;
  for (int64_t i = 0, count = inputs[0].spec.count(); i < count; ++i) {
    const T x = at<T>(inputs.front(), i);
    const T y = at<T>(inputs.back(), i);
    const Real exact = function.exact(x, y);
    for (size_t m = 0; m < machines.size(); ++m) {
      const T got = at<T>(results[m], i);
      if (m > 0 && got != 0 && got == at<T>(results[m - 1], i)) continue;
      const double ulps = error_in_ulps(got, exact, is_special(x) || is_special(y));
      if (ulps <= worst.ulps) continue;
      std::ostringstream where;
      where << std::hexfloat << function.name() << "(" << x;
      if (inputs.size() == 2) where << ", " << y;
      where << ") = " << got << " on " << describe(machines[m]);
      worst = {ulps, where.str()};
    }
  }
  return worst;
}

}  // namespace

std::span<const Function> functions() { return kFunctions; }

std::vector<Tensor> samples(const Function& function, DType dtype, int64_t count, uint64_t seed) {
  return dtype == DType::kFloat32 ? samples_of<float>(function, count, seed)
                                  : samples_of<double>(function, count, seed);
}

WorstError worst_error(const Function& function, const std::vector<Tensor>& inputs) {
  return inputs[0].spec.dtype == DType::kFloat32 ? worst_of<float>(function, inputs)
                                                 : worst_of<double>(function, inputs);
}

}  // namespace lanefold::test
