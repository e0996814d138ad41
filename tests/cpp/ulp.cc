#include "ulp.h"

#include <algorithm>
#include <sstream>

namespace lanefold::test {
namespace {

template <class Exact>
constexpr Function function_of(const Operator& (*op)(), Exact exact, double bound) {
  return {op, exact, exact, bound};
}

// The squares cannot leave the range of the wider type.
constexpr auto kHypot = [](auto x, auto y) {
  const auto root = std::sqrt((x * x) + (y * y));
  return std::isnan(root) ? std::hypot(x, y) : root;
};
constexpr auto kFloorMod = [](auto x, auto y) {
  const auto rest = std::fmod(x, y);
  if (rest == 0) return std::copysign(rest, y);
  return (rest < 0) == (y < 0) ? rest : rest + y;
};
constexpr auto kLogAddExp = [](auto x, auto y) {
  if (x < y) std::swap(x, y);
  return x + std::log1p(std::exp(x == y ? 0 : y - x));
};
constexpr Function kFunctions[] = {
    function_of(
        user::exp, [](auto x, auto) { return std::exp(x); }, 1),
    function_of(
        user::log, [](auto x, auto) { return std::log(x); }, 1),
    function_of(
        user::tanh, [](auto x, auto) { return std::tanh(x); }, 2),
    function_of(
        user::sqrt, [](auto x, auto) { return std::sqrt(x); }, 0.5),
    function_of(
        user::pow, [](auto x, auto y) { return std::pow(x, y); }, 1.5),
    function_of(user::hypot, kHypot, 1.5),
    function_of(
        user::exp2, [](auto x, auto) { return std::exp2(x); }, 2),
    function_of(
        user::expm1, [](auto x, auto) { return std::expm1(x); }, 2),
    function_of(
        user::log2, [](auto x, auto) { return std::log2(x); }, 2),
    function_of(
        user::log1p, [](auto x, auto) { return std::log1p(x); }, 2),
    function_of(
        user::erf, [](auto x, auto) { return std::erf(x); }, 4),
    function_of(
        user::sin, [](auto x, auto) { return std::sin(x); }, 2),
    function_of(
        user::cos, [](auto x, auto) { return std::cos(x); }, 2),
    function_of(
        user::tan, [](auto x, auto) { return std::tan(x); }, 4),
    function_of(
        user::asin, [](auto x, auto) { return std::asin(x); }, 2),
    function_of(
        user::acos, [](auto x, auto) { return std::acos(x); }, 2),
    function_of(
        user::rint, [](auto x, auto) { return std::rint(x); }, 0),
    function_of(
        user::floor, [](auto x, auto) { return std::floor(x); }, 0),
    function_of(
        user::atan2, [](auto x, auto y) { return std::atan2(x, y); }, 2),
    function_of(
        user::erfc, [](auto x, auto) { return std::erfc(x); }, 4),
    function_of(
        user::sinh, [](auto x, auto) { return std::sinh(x); }, 2),
    function_of(
        user::cosh, [](auto x, auto) { return std::cosh(x); }, 2),
    function_of(
        user::asinh, [](auto x, auto) { return std::asinh(x); }, 2),
    function_of(
        user::acosh, [](auto x, auto) { return std::acosh(x); }, 2),
    function_of(
        user::atanh, [](auto x, auto) { return std::atanh(x); }, 2),
    function_of(
        user::log10, [](auto x, auto) { return std::log10(x); }, 2),
    function_of(
        user::cbrt, [](auto x, auto) { return std::cbrt(x); }, 2),
    function_of(user::logaddexp, kLogAddExp, 2),
    function_of(user::floor_mod, kFloorMod, 0.501)};

template <class T>
class Sampler {
 public:
  explicit Sampler(uint64_t seed) : state_(scrambled(seed)) {}

  std::pair<T, T> next(std::string_view name) {
    // The kinds take turns, which the branch predictor can follow.
    const uint64_t kind = drawn_++ % 8;
    if (kind == 0) return {any(), any()};
    if (name == "exp") return {kind < 5 ? between(kLowest, kHighest) : between(-2, 2), 0};
    if (name == "tanh") return {kind < 3 ? between(-20, 20) : between(-1.5, 1.5), 0};
    if (name == "exp2")
      return {kind < 5 ? between(1.45 * kLowest, 1.45 * kHighest) : between(-2, 2), 0};
    if (name == "expm1")
      return {kind < 3 ? between(-40, kHighest) : kind < 6 ? between(-2, 2) : small(), 0};
    if (name == "log1p")
      return {kind < 4 ? between(-1, 3) : kind < 7 ? small() : near_one() - 2, 0};
    if (name == "erf") return {kind < 7 ? between(-6, 6) * between(0, 1) : small(), 0};
    if (name == "erfc")
      return {kind < 4 ? between(-2, 2) : kind < 7 ? between(-6, std::sqrt(-kLowest)) : small(), 0};
    if (name == "sinh" || name == "cosh" || name == "asinh")
      return {kind < 3   ? between(-kHighest - 1, kHighest + 1)
              : kind < 7 ? between(-3, 3)
                         : small(),
              0};
    if (name == "logaddexp") {
      const T x = kind < 3 ? between(-3, 3) : kind < 7 ? small() : 1 / small();
      return {x, x + (drawn_ / 8 % 4 == 0 ? between(kLowest, -kLowest) : between(-4, 4))};
    }
    if (name == "asin" || name == "acos" || name == "atanh")
      return {kind < 6 ? between(-1, 1) : kind < 7 ? small() : -near_one(), 0};
    if (name == "sin" || name == "cos" || name == "tan") return {angle(kind), 0};
    if (name == "rint" || name == "floor")
      return {std::round(2 / small()) / 2 * (kind < 4 ? 1 : near_one()), 0};
    if (name == "floor_mod") {
      const T y = kind < 3 ? any() : between(-8, 8);
      return {y * (kind % 2 == 0 ? std::round(1 / small()) : 1 / small()), y};
    }
    if (name == "hypot" || name == "atan2") {
      const T x = any();
      return {x, x * between(-2, 2)};
    }
    const T x = kind < 3 ? std::abs(any()) : kind < 6 ? between(0.5, 2) : near_one();
    if (name != "pow") return {x, 0};
    // A result near overflow or underflow magnifies the logarithm's error most.
    const double ends[][2] = {
        {kLowest, kHighest}, {kLowest, kLowest + 45}, {kHighest - 3, kHighest}};
    const auto [low, high] = ends[random() % 3];
    const T y = between(low, high) / std::log(x);
    return drawn_ / 8 % 4 == 0 ? std::pair{-x, std::round(y)} : std::pair{x, y};
  }

 private:
  // Just past the logarithms of the smallest and largest values.
  static constexpr double kLowest = sizeof(T) == 4 ? -105 : -746;
  static constexpr double kHighest = sizeof(T) == 4 ? 89 : 710;

  // The SplitMix64 generator, since the standard ones would take longer than most oracles do.
  static uint64_t scrambled(uint64_t word) {
    word = (word ^ (word >> 30)) * 0xBF58476D1CE4E5B9;
    word = (word ^ (word >> 27)) * 0x94D049BB133111EB;
    return word ^ (word >> 31);
  }
  uint64_t random() { return scrambled(state_ += 0x9E3779B97F4A7C15); }

  T any() {
    return std::bit_cast<T>(
        static_cast<std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>(random()));
  }
  T between(double low, double high) {
    const auto offset = static_cast<long double>(static_cast<int64_t>(random())) * 0x1p-64L;
    return static_cast<T>(((low + high) / 2) + ((high - low) * offset));
  }
  T near_one() {
    const int64_t divisor = int64_t{1} << (random() % std::numeric_limits<T>::digits);
    return 1 + (between(-1, 1) / static_cast<T>(divisor));
  }

  T small() {
    return std::ldexp(between(-1, 1),
                      -static_cast<int>(random() % (std::numeric_limits<T>::digits + 8)));
  }
  // Near a multiple of a right angle, nearly all digits cancel.
  T angle(uint64_t kind) {
    const T wide = std::ldexp(between(-1, 1), static_cast<int>(random() % 34));
    return kind < 3   ? between(-7, 7)
           : kind < 5 ? wide
                      : static_cast<T>(std::round(wide) * std::acos(0.0L));
  }

  uint64_t state_;
  uint64_t drawn_ = 0;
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
struct Format {
  static constexpr bool kDouble = std::is_same_v<T, double>;
  static constexpr bool kFloat16 = std::is_same_v<T, Float16>;
  using Wide = std::conditional_t<kDouble, long double, double>;
  using Word =
      std::conditional_t<kDouble, int64_t, std::conditional_t<sizeof(T) == 4, int32_t, int16_t>>;

  static constexpr double kSmallestNormal = kDouble ? 0x1p-1022 : kFloat16 ? 0x1p-14 : 0x1p-126;
  static constexpr double kLastBinade = 2 / kSmallestNormal;
  static constexpr double kValuesInBinade = kDouble          ? 0x1p52
                                            : sizeof(T) == 4 ? 0x1p23
                                            : kFloat16       ? 0x1p10
                                                             : 0x1p7;

  static double widen(T value) {
    if constexpr (sizeof(T) == 2) {
      static const std::vector<double> kValues = [] {
        const std::vector<long double> values = widened(every_pattern(kDTypeOf<T>));
        return std::vector<double>(values.begin(), values.end());
      }();
      return kValues[std::bit_cast<uint16_t>(value)];
    } else {
      return value;
    }
  }
};

template <class T, class Wide>
double error_in_ulps(Wide got, Wide exact, bool special) {
  using F = Format<T>;
  if (std::isnan(exact) || std::isnan(got)) return std::isnan(exact) == std::isnan(got) ? 0 : kInf;
  if (std::signbit(got) != std::signbit(exact)) return kInf;
  if (got == exact) return 0;
  if (special && (exact == 0 || std::isinf(exact) || std::abs(exact) == 1)) return kInf;
  // Infinity counts as the value after the largest.
  constexpr Wide kBeyond = Wide{2} * F::kLastBinade;
  const Wide wanted = std::min(std::abs(exact), kBeyond);
  const int exponent = std::ilogb(std::clamp<Wide>(wanted, F::kSmallestNormal, F::kLastBinade));
  const Wide error = std::abs(std::min(std::abs(got), kBeyond) - wanted);
  return static_cast<double>(std::ldexp(error, -exponent) * F::kValuesInBinade);
}

// Where a negative operand of logaddexp cancels the term that is added to it, errors are in ULP of
// that term. Moving both values to its size measures them so.
template <class Wide>
std::pair<Wide, Wide> without_cancellation(Wide got, Wide exact, double larger) {
  if (!std::isfinite(exact) || exact - larger <= std::abs(exact)) return {got, exact};
  return {got - larger, exact - larger};
}

// A quick test that settles nearly every result, so that few pay for error_in_ulps.
template <class T, class Wide>
bool is_plainly_within(double ulps, double got, Wide exact) {
  using F = Format<T>;
  const auto near = static_cast<double>(exact);
  if (std::isnan(got)) return std::isnan(near);
  if (std::signbit(got) != std::signbit(near)) return false;
  if (std::isinf(got)) return std::abs(exact) >= Wide{2} * F::kLastBinade;
  // Rounding to double may have carried `near` up to a power of two.
  const double below = std::max(std::abs(near) * (1 - 0x1p-53), F::kSmallestNormal);
  const auto binade =
      std::bit_cast<double>(std::bit_cast<uint64_t>(below) & std::bit_cast<uint64_t>(kInf));
  return binade <= F::kLastBinade &&
         std::abs(exact - got) * F::kValuesInBinade <= Wide{ulps} * binade;
}

// Just below a power of two, values lie half an ULP apart, so an error of 1 ULP can break this.
template <class T, class Wide>
bool is_next_to_rounded(T got, Wide exact) {
  using Word = Format<T>::Word;
  T rounded;
  if constexpr (sizeof(T) == 2)
    rounded = nearest<T>(exact);
  else
    rounded = static_cast<T>(exact);
  return std::abs(std::bit_cast<Word>(got) - std::bit_cast<Word>(rounded)) <= 1;
}

template <class T>
WorstError worst_of(const Function& function, const std::vector<Tensor>& inputs,
                    const Machine& machine) {
  using F = Format<T>;
  const Tensor output = run_operator(function.op(), inputs, {}, machine)[0];
  const std::span<const T> xs = inputs.front().values<T>();
  const std::span<const T> ys = inputs.back().values<T>();
  const std::span<const T> results = output.values<T>();
  const auto is_special = [](double x) { return x == 0 || std::abs(x) == 1 || !std::isfinite(x); };
  const bool is_hypot = function.name() == "hypot";
  const bool is_pow = function.name() == "pow";
  const bool is_logaddexp = function.name() == "logaddexp";
  double worst = 0;
  size_t index = 0;
  for (size_t i = 0; i < results.size(); ++i) {
    const double x = F::widen(xs[i]);
    const double y = F::widen(ys[i]);
    const double got = F::widen(results[i]);
    const bool special = is_special(x) || is_special(y);
    typename F::Wide exact;
    if constexpr (F::kDouble) {
      // powl is very slow, and C's pow is so close to correct rounding that a match is no record.
      if (is_pow && worst > 0.6 && !special &&
          std::bit_cast<uint64_t>(got) == std::bit_cast<uint64_t>(std::pow(x, y)))
        continue;
      exact = function.in_long_double(x, y);
    } else {
      exact = function.in_double(x, y);
    }
    if (!special && is_plainly_within<T>(std::min(worst, 0.99), got, exact)) continue;
    const auto [measured, wanted] =
        is_logaddexp ? without_cancellation<typename F::Wide>(got, exact, std::max(x, y))
                     : std::pair<typename F::Wide, typename F::Wide>(got, exact);
    double ulps = error_in_ulps<T>(measured, wanted, special && !is_logaddexp);
    if (is_hypot && ulps > 0.5 && ulps < kInf && !is_next_to_rounded(results[i], exact))
      ulps = kInf;
    if (ulps <= worst) continue;
    worst = ulps;
    index = i;
  }
  std::ostringstream where;
  where << std::hexfloat << function.name() << "(" << F::widen(xs[index]);
  if (inputs.size() == 2) where << ", " << F::widen(ys[index]);
  where << ") = " << F::widen(results[index]);
  return {worst, where.str()};
}

}  // namespace

std::span<const Function> functions() { return kFunctions; }

Function hypot_operator() { return function_of(ops::hypot, kHypot, 1.5); }

std::vector<Tensor> samples(const Function& function, DType dtype, int64_t count, uint64_t seed) {
  return dtype == DType::kFloat32 ? samples_of<float>(function, count, seed)
                                  : samples_of<double>(function, count, seed);
}

WorstError worst_error(const Function& function, const std::vector<Tensor>& inputs,
                       const Machine& machine) {
  const DType dtype = inputs[0].spec.dtype;
  if (dtype == DType::kFloat16) return worst_of<Float16>(function, inputs, machine);
  if (dtype == DType::kBFloat16) return worst_of<BFloat16>(function, inputs, machine);
  if (dtype == DType::kFloat32) return worst_of<float>(function, inputs, machine);
  return worst_of<double>(function, inputs, machine);
}

WorstError worst_error(const Function& function, const std::vector<Tensor>& inputs) {
  WorstError worst;
  for (const Machine& machine : every_machine()) {
    const WorstError next = worst_error(function, inputs, machine);
    if (next.ulps > worst.ulps) worst = {next.ulps, next.where + " on " + describe(machine)};
  }
  return worst;
}

}  // namespace lanefold::test
