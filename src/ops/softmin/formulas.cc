// The kernels of SoftSums. They are compiled, so they need no code generator on any device.
// Their parameters are those of a SoftRate.
#include "operator/formula.h"
#include "ops/softmin/weights.h"

namespace lanefold::detail::soft {
namespace {

struct Cost {
  constexpr auto operator()(auto distance, auto bias, auto scale) const {
    return cost_of(distance * scale, bias * scale);
  }
};

// How far a pair's cost is above `reference`, with all its digits.
struct Excess {
  constexpr auto operator()(auto distance, auto bias, auto reference, auto scale) const {
    return above(Cost{}(distance, bias, scale), reference) +
           cost_low(distance * scale, bias * scale);
  }
};

struct Weight {
  constexpr auto operator()(auto distance, auto bias, auto reference, auto scale, auto power,
                            auto rate) const {
    return quick_exp2(above(Cost{}(distance, bias, scale), reference) * power * rate);
  }
};

// A compiled quick_exp2 may lose a NaN, so the NaN of a reference is passed on by hand.
struct Merge {
  constexpr auto operator()(auto reference, auto low, auto total, auto slab_reference,
                            auto slab_low, auto slab_total, auto /*scale*/, auto power,
                            auto rate) const {
    const auto rise = ((above(slab_reference, reference) + slab_low) - low) * power * rate;
    const auto merged = soft_merge(rise, 1, [](auto x) { return quick_exp2(x); });
    const auto sum = merged.sum(total, where(is_far(slab_reference), 0, slab_total));
    return expr::outputs(where(isnan(rise), rise, merged.reference(reference, slab_reference)),
                         merged.reference(low, slab_low), where(isnan(rise), rise, sum));
  }
};

// Adding 0 keeps a negative scale from giving -0.
struct Result {
  constexpr auto operator()(auto reference, auto total, auto scale, auto power, auto rate) const {
    return ((reference + (log2(total) / rate / power)) / scale) + 0;
  }
};

// A row with no finite cost gets NaN as its share, unless `huge` is 0. That NaN comes from an
// overflow, because a total may be retried only after one (When::kOverflowed).
struct Share {
  template <class G>
  constexpr auto operator()(auto total, G g, auto huge) const {
    const auto share = share_of(g, total) + (where(total == 0 && g != 0, huge, 0) * huge * 0);
    const auto shift = shift_of(share, 1, !kIsSingle<G>);
    return expr::outputs(share * quick_exp2(-shift), shift);
  }
};

// Each pair of a far row gets the row's share, unless it is masked.
struct Incoming {
  constexpr auto operator()(auto distance, auto reference, auto share, auto shift, auto scale,
                            auto power, auto rate) const {
    const auto exponent = mul_add(above(distance * scale, reference) * power, rate, shift);
    return where(is_far(reference), share,
                 incoming_of(quick_exp2(exponent) * share, distance, share));
  }
};

struct ExactIncoming {
  constexpr auto operator()(auto distance, auto bias, auto reference, auto low, auto share,
                            auto shift, auto scale, auto power, auto rate) const {
    const auto excess = call(Excess{}, distance, bias, reference, scale) - low;
    const auto product = quick_exp2(mul_add(excess * power, rate, shift)) * share;
    return where(is_far(reference) && !is_mask(bias), share,
                 incoming_of(product, Cost{}(distance, bias, scale), share));
  }
};

struct ChooseFar {
  constexpr auto operator()(auto reference, auto far, auto near) const {
    return where(is_far(reference), far, near);
  }
};

}  // namespace

LANEFOLD_KERNELS(ReduceVariant, least_cost, Reduced<Cost, reducers::Min, 2, 1>{});
LANEFOLD_KERNELS(ReduceVariant, weight_sum, Reduced<Weight, reducers::Sum, 3, 3>{});
LANEFOLD_KERNELS(MapVariant, excess_costs, Mapped<Excess, 3, 1>{});
LANEFOLD_KERNELS(MapVariant, merged_rows, Mapped<Merge, 6, 3>{});
LANEFOLD_KERNELS(MapVariant, row_results, Mapped<Result, 2, 3>{});
LANEFOLD_KERNELS(MapVariant, row_shares, Mapped<Share, 2, 1>{});
LANEFOLD_KERNELS(MapVariant, incoming, Mapped<Incoming, 4, 3>{});
LANEFOLD_KERNELS(MapVariant, exact_incoming, Mapped<ExactIncoming, 6, 3>{});
LANEFOLD_KERNELS(MapVariant, choose_far, Mapped<ChooseFar, 3>{});

}  // namespace lanefold::detail::soft
