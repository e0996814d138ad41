#include "distance.h"
#include "reference.h"

namespace lanefold::fuzz {
namespace {

// From the correctly rounded result.
Allowed within_ulps(Real value, int ulps, const Type& type) {
  if (!std::isfinite(value)) return Allowed::exactly(value);
  const Real beyond = type.largest() + type.spacing(type.largest());
  const Real nearest = std::clamp(type.rounded(value), -beyond, beyond);
  const Real slack = ulps * type.spacing(std::min(std::abs(nearest), type.largest()));
  return {nearest - slack, nearest + slack};
}

Allowed with_sign(Real value) { return {.low = value, .high = value, .checks_sign = true}; }

Allowed hypotenuse(Real a, Real b, const Type& type) {
  if (a == 0 || b == 0) return with_sign(std::abs(a + b));
  return within_ulps(std::hypot(a, b), 1, type);
}

Allowed wrapped(uint64_t bits, const Type& type) { return Allowed::exactly(type.from_bits(bits)); }

Allowed negated(Real value, const Type& type) {
  return type.is_integer() ? wrapped(-type.to_bits(value), type) : with_sign(-value);
}

bool is_in_range(Real product, const Type& type) {
  const Real size = std::abs(product);
  return size == 0 || (size >= type.computed().least_normal() && size <= type.computed().largest());
}

// One part of a·b - c·d.
Allowed determinant(const Real* a, const Real* b, const Real* c, const Real* d, int part,
                    const Type& type) {
  if (type.is_integer()) {
    return wrapped((type.to_bits(*a) * type.to_bits(*b)) - (type.to_bits(*c) * type.to_bits(*d)),
                   type);
  }
  if (type.parts() == 1) {
    const Real second = *c * *d;
    if (!is_in_range(*a * *b, type) || !is_in_range(second, type)) return Allowed::anything();
    return within_ulps(std::fma(*a, *b, -second) - std::fma(*c, *d, -second), 2, type);
  }
  const Real sign = part == 0 ? -1 : 1;
  Real sum = 0;
  Real magnitude = 0;
  for (const Real term :
       {a[0] * b[part], sign * a[1] * b[1 - part], -c[0] * d[part], -sign * c[1] * d[1 - part]}) {
    sum += term;
    magnitude += std::abs(term);
  }
  if (!is_in_range(magnitude, type)) return Allowed::anything();
  return Allowed::near(sum, magnitude * type.tolerance(), type);
}

std::vector<Allowed> broadcasting(const Meaning& meaning, const Array& x1, const Array& x2) {
  const Family family = meaning.signature->family;
  const Shape& domain = meaning.domain;
  const Type& type = x1.type;
  const auto at = [&](const Array& x, int64_t place) {
    return &x.values[place_in(x.shape, domain, place) * type.parts()];
  };
  int64_t step = 1;
  for (size_t back = 1; back < meaning.vector_axis; ++back) step *= from_end(domain, back);
  std::vector<Allowed> results;
  for (int64_t place = 0, count = static_cast<int64_t>(count_of(domain)); place < count; ++place) {
    const Real* const x = at(x1, place);
    if (family == Family::kHypot) {
      results.push_back(hypotenuse(*x, *at(x2, place), type));
    } else if (family == Family::kAbs && type.parts() == 2) {
      results.push_back(hypotenuse(x[0], x[1], type));
    } else if (family == Family::kAbs) {
      results.push_back(std::signbit(*x) ? negated(*x, type) : with_sign(*x));
    } else if (family == Family::kNeg) {
      for (int part = 0; part < type.parts(); ++part) results.push_back(negated(x[part], type));
    } else {
      const int64_t component = place / step % 3;
      const int64_t next = place + ((((component + 1) % 3) - component) * step);
      const int64_t last = place + ((((component + 2) % 3) - component) * step);
      for (int part = 0; part < type.parts(); ++part)
        results.push_back(
            determinant(at(x1, next), at(x2, last), at(x1, last), at(x2, next), part, type));
    }
  }
  return results;
}

Allowed sum_of(const std::vector<Real>& terms, const Type& type) {
  if (type.is_integer()) {
    uint64_t bits = 0;
    for (const Real term : terms) bits += type.to_bits(term);
    return wrapped(bits, {type.code, 64});
  }
  Real sum = 0;
  Real magnitude = 0;
  for (const Real term : terms) {
    sum += term;
    if (std::isfinite(term)) magnitude += std::abs(term);
  }
  return Allowed::near(sum, magnitude * type.tolerance(), type);
}

std::vector<Allowed> reduction(const Meaning& meaning, const Array& x) {
  std::vector<std::vector<Real>> groups(static_cast<size_t>(count_of(meaning.kept)));
  for (int64_t place = 0; place < std::ssize(x.values); ++place)
    groups[place_in(meaning.kept, x.shape, place)].push_back(x.values[place]);
  std::vector<Allowed> results;
  results.reserve(groups.size());
  for (const std::vector<Real>& group : groups) {
    results.push_back(meaning.signature->family == Family::kSum
                          ? sum_of(group, x.type)
                          : Distance(meaning, x.type, group).allowed());
  }
  return results;
}

}  // namespace

Expectation expect_of_arrays(const Meaning& meaning, const Arrays& inputs) {
  const Family family = meaning.signature->family;
  if (family == Family::kSum || family == Family::kNorm) return {reduction(meaning, *inputs[0])};
  return {broadcasting(meaning, *inputs[0], *inputs.back())};
}

}  // namespace lanefold::fuzz
