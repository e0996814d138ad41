// Each norm as a Fold and a Slope, with the rules that keep it in range. A fold's parameters are
// two Powers: p, and that of the finish. SeriesNorm has its Series after them.
#pragma once

#include "lanefold/detail/expr/pairs.h"
#include "lanefold/detail/ops/define_metric.h"
#include "metrics/minkowski/series_norm.h"

namespace lanefold::detail {

template <class Norm>
struct PlainStep {
  constexpr auto operator()(auto sum, auto x, auto y, auto /*scale*/, auto p, auto /*power*/,
                            auto... series) const {
    return Norm::step(sum, x - y, p, series...);
  }
};

/// Dividing by the largest difference puts the sum between 1 and M, whatever p is.
template <class Norm>
struct ScaledStep {
  constexpr auto operator()(auto sum, auto x, auto y, auto largest, auto p, auto /*power*/,
                            auto... series) const {
    return Norm::step(sum, (x - y) / largest, p, series...);
  }
};

/// Squares need only be brought near 1, which takes no division.
template <>
struct ScaledStep<WholeNorm<2>> {
  constexpr auto operator()(auto sum, auto x, auto y, auto largest, auto /*p*/,
                            auto /*power*/) const {
    constexpr auto kAdd = [](auto total, auto d) { return mul_add(d, d, total); };
    return call(kAdd, sum, (x - y) * InverseScale{}(largest));
  }
};

/// Whether a sum is NaN, infinite, or so small that 2^20 terms lost to underflow could reach its
/// last place.
constexpr auto is_suspect(auto sum) {
  return is_extreme<kFractionBits<TypeOf<decltype(sum)>> + 23>(sum);
}

constexpr auto needs_scaling(auto sum, auto largest) {
  return is_suspect(sum) && largest > 0 && largest <= kLargest<TypeOf<decltype(sum)>>;
}

struct HalfUpToTwo {
  constexpr auto operator()(auto sum, auto /*p*/, auto /*power*/) const {
    return 0.5 * where(sum > 4, 4, sum);
  }
};

/// Norm is void for a call without the root.
template <class Norm>
struct Finish {
  constexpr auto operator()(auto sum, auto /*p*/, [[maybe_unused]] auto inverse) const {
    if constexpr (std::is_void_v<Norm>)
      return outputs(sum, flag(is_suspect(sum)));
    else
      return outputs(Norm::root(sum, inverse), flag(is_suspect(sum)));
  }
};

/// A largest difference of 0, infinity or NaN is the distance itself, with or without the root.
struct Settle {
  constexpr auto operator()(auto sum, auto largest, auto distance, auto /*p*/,
                            auto /*power*/) const {
    return outputs(where(is_suspect(sum), largest, distance), flag(needs_scaling(sum, largest)));
  }
};

/// `power` is 1/p with the root, and p/2 without it.
template <class Norm, bool kRoot>
struct Rescale {
  constexpr auto operator()(auto sum, auto largest, auto distance, auto scaled, auto /*p*/,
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
  constexpr auto operator()(auto g, auto distance, auto... power) const {
    return Norm::weights(g, distance, power...);
  }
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

template <class Step, class T, class... Further>
using TraceStep = Trace<Step, T, T, T, T, Power<T>, Power<T>, Further...>;
template <class Formula, class T, size_t kInputs>
using TraceMap = TraceProgram<Formula, Repeat<T, kInputs>, List<Power<T>, Power<T>>>;

template <class Norm, class T, class Finisher, class Redo = void, class... Further>
using FoldWith = Fold<expr::Constant<T, 0>, TraceStep<PlainStep<Norm>, T, Further...>,
                      (2 * kPowerParams) + (sizeof...(Further) * kSeriesParams<T>),
                      TraceProgram<MergeWith<Norm>, List<T, T>>, TraceMap<Finisher, T, 1>, Redo>;

template <class Norm, class T, class... Further>
constexpr auto fold_of() {
  if constexpr (Norm::kHasRoot) {
    return FoldWith<
        Norm, T, Finish<Norm>,
        Rescaling<TraceMap<Finish<void>, T, 1>, FoldWith<MaxNorm, T, Itself>,
                  TraceMap<Settle, T, 3>, TraceStep<ScaledStep<Norm>, T, Further...>,
                  TraceMap<Rescale<Norm, true>, T, 4>, TraceMap<RescaleWithoutRoot<Norm>, T, 4>>,
        Further...>{};
  } else {
    return FoldWith<Norm, T, Itself>{};
  }
}

template <class Norm, class T, class... Further, class... W>
auto trace_term(List<W...>) -> Trace<GradientTerm<Norm>, T, T, W..., Power<T>, Further...>;

template <class Norm, class T, class... Further>
constexpr auto slope_of() {
  // Of the norms for any p, the one below 2 is right for all of them.
  using General = Repair<decltype(trace_term<GeneralNorm, T>(Repeat<T, 3>{})),
                         TraceProgram<Weights<GeneralNorm>, List<T, T>>,
                         TraceProgram<WeightsWithoutRoot<GeneralNorm>, List<T>>,
                         decltype(fold_of<BelowTwoNorm, T>())>;
  using Term = decltype(trace_term<Norm, T, Further...>(Repeat<T, Norm::kWeights>{}));
  if constexpr (std::is_same_v<Norm, SeriesNorm>) {
    return Slope<Term, 2, kPowerParams + kSeriesParams<T>,
                 TraceProgram<Weights<Norm>, List<T, T>, List<Power<T>>>, void, void, General>{};
  } else if constexpr (std::is_base_of_v<GeneralNorm, Norm>) {
    return typename General::template AsSlope<kPowerParams>{};
  } else if constexpr (std::is_same_v<Norm, L1Norm>) {
    return Slope<Term, 1, kPowerParams, void, TraceProgram<WeightsWithoutRoot<Norm>, List<T>>>{};
  } else if constexpr (std::is_same_v<Norm, MaxNorm>) {
    return Slope<Term, 2, kPowerParams, TraceProgram<Weights<Norm>, List<T, T>>, void>{};
  } else {
    return Slope<Term, 1, kPowerParams, TraceProgram<Weights<Norm>, List<T, T>>,
                 TraceProgram<WeightsWithoutRoot<Norm>, List<T>>,
                 Trace<CarefulTerm<Norm>, T, T, T, Power<T>>, General>{};
  }
}

/// L0Norm's fold comes before these, and it has no slope. SeriesNorm comes after them.
using Norms = List<L1Norm, WholeNorm<2>, WholeNorm<3>, WholeNorm<4>, WholeNorm<5>, WholeNorm<6>,
                   MaxNorm, BelowTwoNorm, AboveTwoNorm>;

template <class T>
struct NormFolds {
  static void for_each_request(auto visit) {
    [&]<class... Norm>(List<Norm...>) {
      (visit(fold_of<Norm, T>()), ...);
    }(Join<List<L0Norm>, Norms>{});
    visit(fold_of<SeriesNorm, T, Series<T>>());
    visit(FoldWith<WholeNorm<2>, T, HalfUpToTwo>{});
  }
};
template <class T>
struct NormSlopes {
  static void for_each_request(auto visit) {
    [&]<class... Norm>(List<Norm...>) { (visit(slope_of<Norm, T>()), ...); }(Norms{});
    visit(slope_of<SeriesNorm, T, Series<T>>());
  }
};

}  // namespace lanefold::detail
