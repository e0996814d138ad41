// Squares and multiplies, and carries what each rounding takes beside the product.
#include "graph/whole_power.h"

#include <bit>

namespace lanefold::detail::graph {
namespace {

struct Carried {
  Term value;
  std::optional<Term> error;
};

Term exact_fma(Term a, Term b, Term c) { return apply(Opcode::kFma, {a, b, c}); }

Carried carried_product(const Carried& a, const Carried& b) {
  const Term value = a.value * b.value;
  Term error = exact_fma(a.value, b.value, -value);
  if (a.error) error = mul_add(*a.error, b.value, error);
  if (b.error) error = mul_add(*b.error, a.value, error);
  return {value, error};
}

}  // namespace

std::optional<Term> whole_power(Term base, double exponent) {
  if (!(std::abs(exponent) >= 2 && std::abs(exponent) <= 16) || std::rint(exponent) != exponent)
    return std::nullopt;
  // The inverse comes first, since a positive power may leave the range where the result does not.
  Carried factor{exponent > 0 ? base : 1 / base, std::nullopt};
  if (exponent < 0) factor.error = exact_fma(-base, factor.value, 1) * factor.value;
  const auto bits = static_cast<unsigned>(std::abs(exponent));
  Carried power = factor;
  for (unsigned bit = std::bit_floor(bits) / 2; bit != 0; bit /= 2) {
    power = carried_product(power, power);
    if ((bits & bit) != 0) power = carried_product(power, factor);
  }
  // The test fails for a value of 0, which keeps its sign, and for one that is not finite.
  const Term error = power.error.value();
  return where(abs(error) < abs(power.value), power.value + error, power.value);
}

}  // namespace lanefold::detail::graph
