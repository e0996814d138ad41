// A pair's cost is its distance less its bias. A row keeps its least cost, and apart from that the
// sum of exp((least - cost) / t), which no temperature can take out of range.
#include "ops/variants.h"

namespace lanefold::detail {
namespace {

struct Cost {
  constexpr auto operator()(auto distance, auto bias) const {
    constexpr auto kInf = kInfinity<TypeOf<decltype(bias)>>;
    return where(bias == -kInf, kInf, distance - bias);
  }
};

// e^x for x <= 0. Beside the sum's term of 1, results below the normal range count for nothing.
struct ExpBelowOne {
  struct Scaled {
    template <class X>
    constexpr auto operator()(X x, auto rounded) const {
      const auto whole = rounded - kRounder<TypeOf<X>>;
      const auto r = mul_add(whole, -kLn2Low<X>, mul_add(whole, -kLn2High<X>, x));
      constexpr auto kSeries = [](auto s) {
        return mul_add(mul_add(ExpNearZero::series(s), s, 1), s, 1);
      };
      return call(kSeries, r) * two_to_rounded(rounded);
    }
  };
  template <class X>
  constexpr auto operator()(X x) const {
    return where(x < (kIsSingle<X> ? -87 : -708), 0,
                 call(Scaled{}, x, mul_add(x, 1.4426950408889634, kRounder<TypeOf<X>>)));
  }
};

// The temperature is t times `rest`. The test keeps an infinite least cost from giving NaN.
struct Weight {
  constexpr auto operator()(auto cost, auto least, auto t, auto rest) const {
    return call(ExpBelowOne{}, where(cost == least, 0, (least - cost) / t * (1 / rest)));
  }
};

struct PairWeight {
  constexpr auto operator()(auto distance, auto bias, auto least, auto... t) const {
    return call(Weight{}, Cost{}(distance, bias), least, t...);
  }
};

struct MergeSlab {
  constexpr auto operator()(auto least, auto sum, auto slab_least, auto slab_sum, auto... t) const {
    const auto merged = min(least, slab_least);
    return expr::outputs(merged, (sum * call(Weight{}, least, merged, t...)) +
                                     (slab_sum * call(Weight{}, slab_least, merged, t...)));
  }
};

struct Result {
  constexpr auto operator()(auto least, auto sum, auto t, auto rest) const {
    return where(isinf(least), least, least - (t * (rest * log(sum))));
  }
};

// A masked pair gets nothing, even in a row with no other.
struct Incoming {
  constexpr auto operator()(auto distance, auto bias, auto least, auto sum, auto g,
                            auto... t) const {
    return where(Cost{}(distance, bias) == kInfinity<TypeOf<decltype(g)>>, 0,
                 PairWeight{}(distance, bias, least, t...) / sum * g);
  }
};

}  // namespace

LANEFOLD_REDUCE_VARIANTS(least_cost_variant,
                         Definition<kComputed, ReduceTracer<Cost, reducers::Min, 2, 0>>{});
LANEFOLD_REDUCE_VARIANTS(weight_sum_variant,
                         Definition<kComputed, ReduceTracer<PairWeight, reducers::Sum, 3, 2>>{});
LANEFOLD_MAP_VARIANTS(merge_slab_variant, Definition<kComputed, MapTracer<MergeSlab, 4, 2>>{});
LANEFOLD_MAP_VARIANTS(softmin_result_variant, Definition<kComputed, MapTracer<Result, 2, 2>>{});
LANEFOLD_MAP_VARIANTS(softmin_incoming_variant, Definition<kComputed, MapTracer<Incoming, 5, 2>>{});

}  // namespace lanefold::detail
