// abs and neg. They change only the sign bit of a 16-bit float, so they take it as it is stored.
#include "lanefold/define.h"
#include "ops/formulas.h"

namespace lanefold {
namespace {

constexpr DTypeSet kNumbers = kFloats | kIntegers | kComplex;
constexpr DTypeSet kHalfParts = detail::kHalves | DTypeSet{DType::kComplex32};

template <DTypeSet kUnwidened, class Formula>
constexpr auto on_signs(const char* name, Formula /*formula*/) {
  return detail::Definition<kNumbers, detail::MapTracer<Formula, 1, 0, kUnwidened>>{
      {.name = name, .inputs = {"x"}, .input_count = 1}};
}

}  // namespace

LANEFOLD_OPERATOR(ops::abs, on_signs<detail::kHalves>("abs", [](auto x) { return abs(x); }));
LANEFOLD_OPERATOR(ops::neg, on_signs<kHalfParts>("neg", [](auto x) { return -x; }));

}  // namespace lanefold
