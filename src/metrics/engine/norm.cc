#include "metrics/engine/norm.h"

namespace lanefold::detail {

Norm::Norm(Pair& pair, double p, bool root)
    : pair_(pair),
      p_(p),
      root_(root),
      exponent_(p == std::floor(p) && p <= 4 ? Term(p) : pair.number(p)) {
  // There a rounding is magnified by 1 / p or by p, and float32 might not hold p itself.
  if (p < 0.25 || (p > 32 && p != HUGE_VAL)) pair.widen();
}

void Norm::check_settings(std::string_view name, const std::vector<double>& settings) {
  if (settings.size() != 2) fail<ValueError>(name, "it needs p and root");
  if (!(settings[0] > 0)) fail<ValueError>(name, "p must be above 0, got ", settings[0]);
}

Term Norm::power(Term x) const { return pow(abs(x), exponent_); }

Term Norm::sum_of_powers(Term row, Id needed) const {
  return p_ == 2 ? reduced(Opcode::kDot, row, row.id(), needed)
                 : reduced(Opcode::kSum, power(row), kAbsent, needed);
}

Term Norm::of(Term row, const Surrogate& surrogate) const {
  if (pair_.features == 0) return pair_.constant(0);
  if (p_ == HUGE_VAL) return largest(abs(row));
  if (root_ && p_ != 1) return rooted(row, surrogate).value;
  return derived_as(sum_of_powers(row), surrogate([](Term x) { return x; }));
}

Norm::Rooted Norm::rooted(Term row, const Surrogate& surrogate) const {
  const Term plain = sum_of_powers(row);
  // The rounding of 1 / p counts for more the further a sum is from 1.
  const double limit = std::exp2((pair_.is_double() ? 8 : 1) * (p_ == 2 ? 100 : 30));
  const Term is_far = !(plain >= 1 / limit && plain <= limit);
  const Term top = reduced(Opcode::kLargest, abs(row), kAbsent, is_far.id());
  const Term unit = held(where(is_far && top > 0 && isfinite(top), top, 1));
  // A power of two spares a division, but leaves the largest term up to 4^p.
  const Term factor = inverse_scale(unit);
  const auto scale = [=, this](Term x) { return p_ <= 4 ? x * factor : x / unit; };
  const Term total =
      derived_as(where(is_far, sum_of_powers(scale(row), is_far.id()), plain), surrogate(scale));
  const Term root = p_ == 2 ? sqrt(total) : pow(total, pair_.number(1 / p_));
  return {scale, total, root, p_ <= 4 ? root / factor : root * unit};
}

Term Norm::operator()(Term row) const {
  return of(row, [&](const auto& scale) { return sum_of_powers(scale(row)); });
}

Term Norm::with_scale_free_slopes(Term row) const {
  const bool is_even = std::fmod(p_, 2) == 0;
  const auto flat_at_zero = [](Term x) { return derived_as(x, where(x == 0, 0, x)); };
  if (!is_even) row = flat_at_zero(row);
  if (!root_ || p_ == 1 || pair_.features == 0) return (*this)(row);

  const auto [scale, total, root, value] =
      rooted(row, [&](const auto& scale) { return sum_of_powers(scale(row)); });
  const Term x = scale(row);
  const auto power = [&](double q) {
    return pow(abs(x), q == std::floor(q) && q <= 4 ? Term(q) : pair_.number(q));
  };
  const Term slope = is_even ? x * power(p_ - 2) : times(sign(x), power(p_ - 1));
  const Term along = sum(with_slope(row, row, slope));
  return flat_at_zero(with_slope(value, along, p_ == 2 ? 1 / root : root / total));
}

Term Norm::weighted(Term scaled, Term differences, Term weights) const {
  return of(scaled,
            [&](const auto& scale) { return sum(times(weights, power(scale(differences)))); });
}

void check_weights(std::string_view name, std::span<const double> weights,
                   std::vector<double>& /*settings*/) {
  for (const double weight : weights) {
    if (!(weight >= 0 && weight < HUGE_VAL))
      fail<ValueError>(name, "w must be finite and 0 or more, got ", weight);
  }
}

Term relative_weights(Pair& pair) {
  if (!are_moderate(pair.values(), 0, 20)) pair.widen();
  return near_one(pair.parameters("w"));
}

Term one_less_cosine(Pair& pair, Term of_u, Term of_v) {
  const auto unit_vector = [](Term row) { return row * (1 / sqrt(dot(row, row))); };
  const Term unit = unit_vector(of_u);
  pair.formula().unit_row = unit.id();
  const Term half = 0.5 * squared_distance(unit, unit_vector(of_v));
  return derived_as(min(half, 2), half);
}

}  // namespace lanefold::detail
