// The small steps between the pairwise passes over a slab. They are on compute types.
#include "core/two_sum.h"
#include "operator/formula.h"
#include "operator/steps/formulas.h"

namespace lanefold::detail {
namespace {

struct Fill {
  constexpr auto operator()(auto /*unread*/, auto value) const { return value; }
};
struct Multiply {
  constexpr auto operator()(auto x, auto factor) const { return x * factor; }
};
struct SpreadNan {
  constexpr auto operator()(auto x, auto mark) const { return where(isnan(mark), mark, x); }
};

// A total is a high part and its correction. Rounding never makes that infinite, so an infinite
// one marks a total that is settled, and takes no more additions.
struct AddCompensated {
  constexpr auto operator()(auto high, auto low, auto value) const {
    const auto sum = high + value;
    return expr::outputs(where(isinf(low), high, sum),
                         where(isinf(low), low, low + rounded_away(high, value, sum)));
  }
};
// Once a sum is infinite its correction is NaN, and is left out. Adding 0 keeps a negative factor
// from giving -0.
struct Corrected {
  constexpr auto operator()(auto high, auto low, auto factor) const {
    return where(isinf(low), high, (where(isnan(low), high, high + low) * factor) + 0);
  }
};
// Settles the results that are finite, and starts the others again.
struct Reopen {
  constexpr auto operator()(auto result) const {
    using T = TypeOf<decltype(result)>;
    const auto settled = abs(result) <= kLargest<T>;
    return expr::outputs(where(settled, result, 0), where(settled, lift<T>(kInfinity<T>), 0));
  }
};

// The same formulas on float32, with the corrections stored as bfloat16.
template <class Formula, size_t kInputs, size_t kParams, class... Stored>
struct ShortLow {
  template <class T>
  using For = Mapping<TraceProgram<Storable<Formula>, Repeat<T, kInputs>, Repeat<T, kParams>>,
                      List<Stored...>>;
};

constexpr DTypeSet kSingle = {DType::kFloat32};

}  // namespace

LANEFOLD_MAP_VARIANTS(spread_nan_variant, Definition<kComputed, MapTracer<SpreadNan, 2>>{});
LANEFOLD_MAP_VARIANTS(fill_variant, Definition<kComputed, MapTracer<Fill, 1, 1>>{});
LANEFOLD_MAP_VARIANTS(multiply_variant, Definition<kComputed, MapTracer<Multiply, 1, 1>>{});
LANEFOLD_MAP_VARIANTS(add_compensated_variant,
                      Definition<kComputed, MapTracer<AddCompensated, 3>>{});
LANEFOLD_MAP_VARIANTS(corrected_variant, Definition<kComputed, MapTracer<Corrected, 2, 1>>{});
LANEFOLD_MAP_VARIANTS(reopen_variant, Definition<kComputed, MapTracer<Reopen, 1>>{});
LANEFOLD_MAP_VARIANTS(
    add_short_low_variant,
    Definition<kSingle, ShortLow<AddCompensated, 3, 0, float, BFloat16, float, float, BFloat16>>{});
LANEFOLD_MAP_VARIANTS(corrected_short_low_variant,
                      Definition<kSingle, ShortLow<Corrected, 2, 1, float, BFloat16, float>>{});
LANEFOLD_MAP_VARIANTS(reopen_short_low_variant,
                      Definition<kSingle, ShortLow<Reopen, 1, 0, float, float, BFloat16>>{});

}  // namespace lanefold::detail
