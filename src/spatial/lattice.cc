// Long doubles hold the square of any double, and the digits that a very skewed cell cancels.
#include "spatial/lattice.h"

#include <algorithm>
#include <cmath>

namespace lanefold::detail::spatial {
namespace {

// A vector, and then its coefficients.
using Combination = std::array<long double, size_t{2} * kMostCellFeatures>;

Combination plus(Combination a, long double times, const Combination& b) {
  for (size_t i = 0; i < a.size(); ++i) a[i] += times * b[i];
  return a;
}

Combination across(const Combination& a, const Combination& b) {
  return plus(a, -product_of(a, b) / product_of(b, b), b);
}

// The part of vector k that is at right angles to the others.
Combination height_of(std::span<const Combination> basis, size_t k) {
  const auto other = [&](size_t step) { return basis[(k + step) % basis.size()]; };
  if (basis.size() == 1) return basis[k];
  const Combination height = across(basis[k], other(1));
  return basis.size() == 2 ? height : across(height, across(other(2), other(1)));
}

// Vectors whose directions are this near to one plane have no volume.
bool is_flat(std::span<const Combination> basis) {
  constexpr long double kLeastSine = 1e-14L;
  for (size_t k = 0; k < basis.size(); ++k) {
    const Combination height = height_of(basis, k);
    if (!(product_of(height, height) > kLeastSine * kLeastSine * product_of(basis[k], basis[k])))
      return true;
  }
  return false;
}

// Shortens each vector by the others, and by their sum and difference. Any basis is right, and a
// short one needs the fewest images. Each sweep gains digits.
void shorten(std::span<Combination> basis) {
  bool has_changed = basis.size() > 1;
  for (int sweep = 0; has_changed && sweep < 100; ++sweep) {
    has_changed = false;
    for (size_t k = 0; k < basis.size(); ++k) {
      const Combination& a = basis[(k + 1) % basis.size()];
      const Combination& b = basis[(k + 2) % basis.size()];
      const std::array others = {a, b, plus(a, 1, b), plus(a, -1, b)};
      for (const Combination& other : std::span(others).first(basis.size() == 2 ? 1 : 4)) {
        // A tie, as in a hexagonal cell, must not go back and forth.
        const long double steps =
            std::rint(product_of(basis[k], other) / product_of(other, other) * (1 - 1e-6L));
        basis[k] = plus(basis[k], -steps, other);
        has_changed = has_changed || steps != 0;
      }
    }
  }
}

}  // namespace

std::optional<Lattice> Lattice::of(std::span<const CellVector> given) {
  std::array<Combination, kMostCellFeatures> all{};
  const std::span basis(all.data(), given.size());
  for (size_t k = 0; k < given.size(); ++k) {
    std::ranges::copy(given[k], basis[k].begin());
    basis[k][kMostCellFeatures + k] = 1;
  }
  if (is_flat(basis)) return std::nullopt;
  shorten(basis);
  Lattice lattice{.count = static_cast<int>(given.size())};
  for (size_t k = 0; k < given.size(); ++k) {
    const Combination height = height_of(basis, k);
    for (size_t i = 0; i < kMostCellFeatures; ++i) {
      lattice.vectors[k][i] = static_cast<double>(basis[k][i]);
      lattice.coefficients[k][i] = static_cast<double>(basis[k][kMostCellFeatures + i]);
      lattice.duals[k][i] = static_cast<double>(height[i] / product_of(height, height));
    }
    const Combination over_earlier = height_of(basis.first(k + 1), k);
    lattice.volume *= std::sqrt(product_of(over_earlier, over_earlier));
  }
  return lattice;
}

}  // namespace lanefold::detail::spatial
