// Copies and zeros, for the dtypes that stand for every element size.
#include "operator/formula.h"

namespace lanefold::detail {
namespace {

struct Copy {
  constexpr auto operator()(auto x) const { return x; }
};
struct Zero {
  constexpr auto operator()(auto x) const { return expr::constant<TypeOf<decltype(x)>>(0); }
};

constexpr DTypeSet kSizes = kUnsignedIntegers | DTypeSet{DType::kComplex128};

}  // namespace

LANEFOLD_MAP_VARIANTS(copy_variant, Definition<kSizes, MapTracer<Copy, 1>>{});
LANEFOLD_MAP_VARIANTS(zero_variant, Definition<kUnsignedIntegers, MapTracer<Zero, 1>>{});

}  // namespace lanefold::detail
