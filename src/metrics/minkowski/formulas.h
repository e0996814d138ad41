// A norm's parts, in the shapes that the schedules call them.
#pragma once

#include "metrics/minkowski/norms.h"

namespace lanefold::detail {

template <class Norm>
struct PlainStep {
  constexpr auto operator()(auto sum, auto x, auto y, auto /*scale*/, auto p) const {
    return Norm::step(sum, x - y, p);
  }
};

/// Dividing by the largest difference puts the sum between 1 and M, whatever p is.
template <class Norm>
struct ScaledStep {
  constexpr auto operator()(auto sum, auto x, auto y, auto largest, auto p) const {
    return Norm::step(sum, (x - y) / largest, p);
  }
};

/// The inverse of the largest normal power of two within `largest`.
struct InverseScale {
  constexpr auto operator()(auto largest) const {
    using T = TypeOf<decltype(largest)>;
    constexpr auto kExponent = std::bit_cast<Bits<T>>(kInfinity<T>);
    const auto normal = quick_min(quick_max(largest, kSmallestNormal<T>), 1 / kSmallestNormal<T>);
    return expr::bit_cast<T>((2 * std::bit_cast<Bits<T>>(T{1})) - (bits(normal) & kExponent));
  }
};

/// Squares need only be brought near 1, which takes no division.
template <>
struct ScaledStep<WholeNorm<2>> {
  constexpr auto operator()(auto sum, auto x, auto y, auto largest, auto /*p*/) const {
    constexpr auto kAdd = [](auto total, auto d) { return mul_add(d, d, total); };
    return call(kAdd, sum, (x - y) * InverseScale{}(largest));
  }
};

struct AddSums {
  constexpr auto operator()(auto a, auto b) const { return SummedNorm::merge(a, b); }
};
struct KeepLargest {
  constexpr auto operator()(auto a, auto b) const { return MaxNorm::merge(a, b); }
};
template <class Norm>
using MergeOf = std::conditional_t<std::is_same_v<Norm, MaxNorm>, KeepLargest, AddSums>;

/// Whether a sum is NaN, infinite, or so small that 2^20 terms lost to underflow could reach its
/// last place. The bits are shifted so that one signed comparison tests both ends.
constexpr auto is_suspect(auto sum) {
  using T = TypeOf<decltype(sum)>;
  using Word = SignedBits<T>;
  constexpr auto kLowest =
      std::bit_cast<Bits<T>>(kSmallestNormal<T> * two_to<T>(kFractionBits<T> + 23));
  constexpr Bits<T> kShift = (Bits<T>{1} << ((8 * sizeof(T)) - 1)) - kLowest;
  constexpr auto kHighest = static_cast<Word>(std::bit_cast<Bits<T>>(kLargest<T>) + kShift);
  return expr::bit_cast<Word>(sum) + static_cast<Word>(kShift) > kHighest;
}

constexpr auto needs_scaling(auto sum, auto largest) {
  return is_suspect(sum) && largest > 0 && largest <= kLargest<TypeOf<decltype(sum)>>;
}

struct Unchanged {
  constexpr auto operator()(auto sum, auto /*power*/) const { return sum; }
};

/// Norm is void for a call without the root.
template <class Norm>
struct Finish {
  constexpr auto operator()(auto sum, [[maybe_unused]] auto inverse) const {
    if constexpr (std::is_void_v<Norm>)
      return outputs(sum, flag(is_suspect(sum)));
    else
      return outputs(Norm::root(sum, inverse), flag(is_suspect(sum)));
  }
};

/// A largest difference of 0, infinity or NaN is the distance itself, with or without the root.
struct Settle {
  constexpr auto operator()(auto sum, auto largest, auto distance, auto /*power*/) const {
    return outputs(where(is_suspect(sum), largest, distance), flag(needs_scaling(sum, largest)));
  }
};

/// `power` is 1/p with the root, and p/2 without it.
template <class Norm, bool kRoot>
struct Rescale {
  constexpr auto operator()(auto sum, auto largest, auto distance, auto scaled,
                            [[maybe_unused]] auto power) const {
    if constexpr (std::is_same_v<Norm, WholeNorm<2>>) {
      const auto inverse = InverseScale{}(largest);
      if constexpr (kRoot)
        return where(needs_scaling(sum, largest), sqrt(scaled) / inverse, distance);
      else
        return where(needs_scaling(sum, largest), scaled / inverse / inverse, distance);
    } else if constexpr (!kRoot) {
      // largest^p may be subnormal where the result is not, so it is applied in halves.
      const auto result = call([](auto s, auto half) { return (s * half) * half; }, scaled,
                               power_of(log_word_of(largest), power));
      return where(needs_scaling(sum, largest), result, distance);
    } else {
      return where(needs_scaling(sum, largest), largest * Norm::root(scaled, power), distance);
    }
  }
};

/// Without the root, one formula serves every p but 2.
template <class Norm>
using RescaleWithoutRoot =
    Rescale<std::conditional_t<std::is_same_v<Norm, WholeNorm<2>>, Norm, void>, false>;

template <class Norm>
struct Weights {
  constexpr auto operator()(auto g, auto distance) const { return Norm::weights(g, distance); }
};

template <class Norm>
struct WeightsWithoutRoot {
  constexpr auto operator()(auto g) const { return Norm::weights_without_root(g); }
};

template <class Norm>
struct GradientTerm {
  constexpr auto operator()(auto x, auto y, auto... weights_and_power) const {
    return Norm::term(x - y, weights_and_power...);
  }
};

/// The same bits, except that a pair with no weight adds 0 whatever its difference is.
template <class Norm>
struct CarefulTerm {
  constexpr auto operator()(auto x, auto y, auto weight, auto power) const {
    return Norm::term(where(weight == 0, 0, x - y), weight, power);
  }
};

template <class Step, class T>
using TraceStep = Trace<Step, T, T, T, T, Power<T>>;

template <class Formula, class T, size_t kInputs>
using TraceWithPower = TraceProgram<Formula, Repeat<T, kInputs>, List<Power<T>>>;

template <class Norm, class T, class... W>
auto trace_term(List<W...>) -> Trace<GradientTerm<Norm>, T, T, W..., Power<T>>;
template <class Norm, class T>
using TraceTerm = decltype(trace_term<Norm, T>(Repeat<T, Norm::kWeights>{}));

}  // namespace lanefold::detail
