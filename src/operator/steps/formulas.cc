#include "lanefold/detail/core/long_sum.h"
#include "operator/formula.h"

namespace lanefold::detail {
namespace {

struct Zero {
  constexpr auto operator()(auto x) const { return expr::constant<TypeOf<decltype(x)>>(0); }
};
template <class To>
struct Cast {
  constexpr auto operator()(auto x) const { return expr::cast<To>(x); }
};
// Both parts of the integer are exact in float64, and so is each step.
struct Rest {
  constexpr auto operator()(auto x) const {
    const auto low = x & 0x7FF;
    return (expr::cast<double>(x - low) - expr::cast<double>(x)) + expr::cast<double>(low);
  }
};
struct Reaches {
  constexpr auto operator()(auto x, auto limit) const {
    using T = TypeOf<decltype(x)>;
    return where(abs(x) >= limit, lift<T>(kInfinity<T>), 0);
  }
};
struct Truth {
  constexpr auto operator()(auto byte) const { return quick_min(byte, 1); }
};
struct Fill {
  constexpr auto operator()(auto /*unread*/, auto value) const { return value; }
};
struct Multiply {
  constexpr auto operator()(auto x, auto factor) const { return x * factor; }
};
struct NanWhereMarked {
  constexpr auto operator()(auto x, auto mark) const { return where(isnan(mark), mark, x); }
};

// Rounding never makes a low part infinite. So that marks a total which was finite the first time,
// and which a retry must leave as it is.
struct Plus {
  constexpr auto operator()(auto low, auto high, auto value) const {
    const auto sum = high + value;
    return expr::outputs(where(isinf(low), high, sum),
                         where(isinf(low), low, low + rounded_away(high, value, sum)));
  }
};
// Once a sum is infinite its low part is NaN, and is left out. Adding 0 keeps a negative factor
// from giving -0.
struct Close {
  constexpr auto operator()(auto low, auto high, auto factor) const {
    return where(isinf(low), high, (where(isnan(low), high, high + low) * factor) + 0);
  }
};
struct Reopen {
  constexpr auto operator()(auto /*unread*/, auto result) const {
    using T = TypeOf<decltype(result)>;
    const auto finite = abs(result) <= kLargest<T>;
    return expr::outputs(where(finite, result, 0), where(finite, lift<T>(kInfinity<T>), 0));
  }
};

// Only the low parts are stored as the variant's dtype.
template <class Formula, size_t kInputs, size_t kParams, bool kGivesLow>
struct OnTotals {
  template <class Low, class T = Computed<Low>>
  using For = Mapping<TraceProgram<Storable<Formula>, Repeat<T, kInputs>, Repeat<T, kParams>>,
                      Join<Join<List<Low>, Repeat<T, kInputs - 1>>,
                           std::conditional_t<kGivesLow, List<T, Low>, List<T>>>>;
};

constexpr DTypeSet kSingle = {DType::kFloat32};
constexpr DTypeSet kSizes = kUnsignedIntegers | DTypeSet{DType::kComplex128};
constexpr DTypeSet kLow = kComputed | DTypeSet{DType::kBFloat16};

}  // namespace

LANEFOLD_KERNELS(MapVariant, copy, Mapped<Itself, 1, 0, kSizes>{});
LANEFOLD_KERNELS(MapVariant, zero, Mapped<Zero, 1, 0, kUnsignedIntegers>{});
LANEFOLD_KERNELS(MapVariant, to_float16, Mapped<Cast<Float16>, 1, 0, kSingle>{});
LANEFOLD_KERNELS(MapVariant, to_bfloat16, Mapped<Cast<BFloat16>, 1, 0, kSingle>{});
LANEFOLD_KERNELS(MapVariant, to_float32,
                 Mapped<Cast<float>, 1, 0, kIntegers | kHalves | DTypeSet{DType::kFloat64}>{});
LANEFOLD_KERNELS(MapVariant, to_float64,
                 Mapped<Cast<double>, 1, 0, kIntegers | kHalves | kSingle>{});
LANEFOLD_KERNELS(MapVariant, rest_beyond_float64,
                 Mapped<Rest, 1, 0, DTypeSet{DType::kInt64, DType::kUInt64}>{});
LANEFOLD_KERNELS(ReduceVariant, any_reaches,
                 Reduced<Reaches, reducers::Sum, 1, 1, DTypeSet{DType::kFloat64}>{});
LANEFOLD_KERNELS(MapVariant, truth, Mapped<Truth, 1, 0, DTypeSet{DType::kUInt8}>{});
LANEFOLD_KERNELS(MapVariant, filled, Mapped<Fill, 1, 1>{});
LANEFOLD_KERNELS(MapVariant, multiplied, Mapped<Multiply, 1, 1>{});
LANEFOLD_KERNELS(MapVariant, added, Mapped<MergeWith<reducers::Sum>, 2>{});
LANEFOLD_KERNELS(MapVariant, nan_where_marked, Mapped<NanWhereMarked, 2>{});
LANEFOLD_KERNELS(ReduceVariant, summed, Reduced<Itself, reducers::Sum, 1>{});
LANEFOLD_KERNELS(MapVariant, total_plus, Definition<kLow, OnTotals<Plus, 3, 0, true>>{});
LANEFOLD_KERNELS(MapVariant, total_closed, Definition<kLow, OnTotals<Close, 2, 1, false>>{});
LANEFOLD_KERNELS(MapVariant, total_reopened, Definition<kLow, OnTotals<Reopen, 2, 0, true>>{});

}  // namespace lanefold::detail
