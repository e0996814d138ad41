// A pair's cost is its distance less its bias. A row keeps its least cost, and apart from that the
// sum of exp((least - cost) / t), which no temperature can take out of range.
//
// Costs are multiplied by `scale`, a power of two that keeps their differences finite. The
// temperature, in the same units, is `t` times `rest`.
#include "lanefold/detail/core/long_sum.h"
#include "operator/formula.h"

namespace lanefold::detail::softmin_steps {
namespace {

struct Cost {
  constexpr auto operator()(auto distance, auto bias, auto scale) const {
    constexpr auto kInf = kInfinity<TypeOf<decltype(bias)>>;
    return where(bias == -kInf, kInf, mul_add(distance, scale, bias * -scale));
  }
};

// The test keeps an infinite least cost from giving NaN.
struct Above {
  constexpr auto operator()(auto cost, auto least) const {
    return where(cost == least, 0, cost - least);
  }
};

// How far a pair's cost is above `least`, with the digits that a large bias rounds away from it.
struct ExactlyAbove {
  constexpr auto operator()(auto distance, auto bias, auto least, auto scale) const {
    constexpr auto kFormula = [](auto cost, auto lowest, auto a, auto b) {
      return Above{}(cost, lowest) + where(isinf(cost), 0, rounded_away(a, b, cost));
    };
    return call(kFormula, Cost{}(distance, bias, scale), least, distance * scale, bias * -scale);
  }
};

template <class X>
constexpr int least_exponent() {
  return kIsSingle<X> ? -87 : -708;
}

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
    return where(x < least_exponent<X>(), 0,
                 call(Scaled{}, x, mul_add(x, 1.4426950408889634, kRounder<TypeOf<X>>)));
  }
};

constexpr auto exponent_of_weight(auto excess, auto t, auto rest) {
  return excess / t * (-1 / rest);
}
constexpr auto weight_of(auto excess, auto... t) {
  return call(ExpBelowOne{}, exponent_of_weight(excess, t...));
}

struct PositivePart {
  constexpr auto operator()(auto x) const { return where(x < 0, 0, x); }
};

struct PairWeight {
  constexpr auto operator()(auto distance, auto bias, auto least, auto scale, auto... t) const {
    return weight_of(call(Above{}, Cost{}(distance, bias, scale), least), t...);
  }
};

// In the formulas from here on, the least cost is `least` plus `low`.
struct MergeSlab {
  constexpr auto operator()(auto least, auto low, auto sum, auto slab_least, auto slab_low,
                            auto slab_sum, auto /*scale*/, auto... t) const {
    const auto gap = (Above{}(slab_least, least) + slab_low) - low;
    const auto takes_slab = gap < 0 || isnan(slab_least);
    return expr::outputs(where(takes_slab, slab_least, least), where(takes_slab, slab_low, low),
                         (sum * weight_of(call(PositivePart{}, -gap), t...)) +
                             (slab_sum * weight_of(call(PositivePart{}, gap), t...)));
  }
};

struct Result {
  constexpr auto operator()(auto least, auto sum, auto scale, auto t, auto rest) const {
    return where(isinf(least), least, (least - (t * (rest * log(sum)))) / scale);
  }
};

constexpr auto is_far(auto cost) { return cost == kInfinity<TypeOf<decltype(cost)>>; }

// A row's share is its g over its sum. Its limit is the exponent below which a weight times that
// share underflows. A row with no finite cost gets 0 as its share, or NaN if `huge` is so, and
// passes it to each pair that is not masked. That NaN comes of an overflow, since totals are tried
// again only after one.
struct RowShare {
  constexpr auto operator()(auto least, auto sum, auto g, auto huge) const {
    constexpr auto kLimit = [](auto share) {
      return least_exponent<decltype(share)>() - where(abs(share) > 1, log(abs(share)), 0);
    };
    const auto square = where(is_far(least) && g != 0, huge, 0) * huge;
    const auto share = where(g == 0, 0, where(is_far(least), square * 0, g / sum));
    return expr::outputs(share, call(kLimit, share));
  }
};

// The weight is applied as its root twice, since it may underflow where its product does not.
struct Weighted {
  constexpr auto operator()(auto exponent, auto share, auto limit) const {
    constexpr auto kProduct = [](auto root, auto factor) { return (root * factor) * root; };
    // Setting the root to 0 first spares the products from being subnormal.
    const auto root = where(exponent < limit, 0, call(ExpBelowOne{}, exponent * 0.5));
    return where(share == 0, 0, call(kProduct, root, share));
  }
};

struct Incoming {
  constexpr auto operator()(auto distance, auto least, auto share, auto limit, auto scale,
                            auto... t) const {
    return where(
        is_far(distance), where(is_far(least), share, 0),
        call(Weighted{}, exponent_of_weight((distance * scale) - least, t...), share, limit));
  }
};

struct BiasedIncoming {
  constexpr auto operator()(auto distance, auto bias, auto least, auto low, auto share, auto limit,
                            auto scale, auto... t) const {
    const auto excess = call(PositivePart{}, ExactlyAbove{}(distance, bias, least, scale) - low);
    return where(is_far(Cost{}(distance, bias, scale)),
                 where(is_far(least) && !is_far(-bias), share, 0),
                 call(Weighted{}, exponent_of_weight(excess, t...), share, limit));
  }
};

struct ChooseFar {
  constexpr auto operator()(auto least, auto far, auto near) const {
    return where(is_far(least), far, near);
  }
};

}  // namespace

LANEFOLD_KERNELS(ReduceVariant, least_cost, Reduced<Cost, reducers::Min, 2, 1>{});
LANEFOLD_KERNELS(ReduceVariant, weight_sum, Reduced<PairWeight, reducers::Sum, 3, 3>{});
LANEFOLD_KERNELS(MapVariant, excess_cost, Mapped<ExactlyAbove, 3, 1>{});
LANEFOLD_KERNELS(MapVariant, merge_slab, Mapped<MergeSlab, 6, 3>{});
LANEFOLD_KERNELS(MapVariant, finished_rows, Mapped<Result, 2, 3>{});
LANEFOLD_KERNELS(MapVariant, row_share, Mapped<RowShare, 3, 1>{});
LANEFOLD_KERNELS(MapVariant, choose_far, Mapped<ChooseFar, 3>{});
LANEFOLD_KERNELS(MapVariant, plain_incoming, Mapped<Incoming, 4, 3>{});
LANEFOLD_KERNELS(MapVariant, biased_incoming, Mapped<BiasedIncoming, 6, 3>{});

}  // namespace lanefold::detail::softmin_steps
