// Conversions of a slab's operands.
#include "operator/formula.h"
#include "operator/steps/formulas.h"

namespace lanefold::detail {
namespace {

template <class To>
struct Cast {
  constexpr auto operator()(auto x) const { return expr::cast<To>(x); }
};
struct Truth {
  constexpr auto operator()(auto byte) const { return quick_min(byte, 1); }
};

template <DTypeSet kFrom, class Formula>
using From = Definition<kFrom, MapTracer<Formula, 1>>;

constexpr DTypeSet kSingle = {DType::kFloat32};

}  // namespace

LANEFOLD_MAP_VARIANTS(to_float16_variant, From<kSingle, Cast<Float16>>{});
LANEFOLD_MAP_VARIANTS(to_bfloat16_variant, From<kSingle, Cast<BFloat16>>{});
LANEFOLD_MAP_VARIANTS(to_float32_variant, From<kIntegers | kHalves, Cast<float>>{});
LANEFOLD_MAP_VARIANTS(to_float64_variant, From<kIntegers | kHalves | kSingle, Cast<double>>{});
LANEFOLD_MAP_VARIANTS(truth_variant, From<DTypeSet{DType::kUInt8}, Truth>{});

}  // namespace lanefold::detail
