#include "metrics/engine/recipe.h"
#include "metrics/engine/signed_squares.h"

namespace lanefold::detail {
namespace {

int64_t side_of(std::span<const double> matrix) { return std::llround(std::sqrt(matrix.size())); }

// The settings are the rows of SignedSquares, their signs, and then one of these.
enum class Subtracts : uint8_t { kNothing, kRounding, kMore };

// Rounding gives a singular matrix small negative directions, and the inverse of one vast ones.
// Any others are a mistake.
Subtracts judge(std::string_view name, const SignedSquares& squares, bool may_refuse) {
  const int64_t n = std::ssize(squares.units);
  const double widest = n > 0 ? std::ranges::max(squares.units) : 0;
  const auto weight = [&](int64_t k, bool is_relative) {
    double total = 0;
    for (int64_t i = 0; i < n; ++i) {
      const double value = squares.rows[(k * n) + i];
      if (value != 0) total += std::pow(value / (is_relative ? squares.units[i] : widest), 2);
    }
    return total;
  };
  Subtracts found = Subtracts::kNothing;
  if (std::ranges::count(squares.signs, -1) == 0) return found;
  double least_positive = HUGE_VAL;
  for (int64_t k = 0; k < n; ++k) {
    if (squares.signs[k] > 0 && weight(k, false) > 0)
      least_positive = std::min(least_positive, weight(k, false));
  }
  for (int64_t k = 0; k < n; ++k) {
    if (squares.signs[k] > 0) continue;
    // The rounding of vast entries spreads over several features.
    const bool is_spread = std::ranges::count(std::span(squares.rows).subspan(k * n, n), 0) < n - 1;
    if (may_refuse && weight(k, true) > 4e-4 * real_of(n) &&
        weight(k, false) > (is_spread ? 1e-5 : 1e-7) && weight(k, false) < 1e3 * least_positive)
      fail<ValueError>(name, "VI must be positive semi-definite, or distances would be imaginary");
    const bool is_rounding =
        std::min(weight(k, true), weight(k, false) * 0x1p16) <= static_cast<double>(n) * 0x1p-48;
    found = std::max(found, is_rounding ? Subtracts::kRounding : Subtracts::kMore);
  }
  return found;
}

void whiten(std::string_view name, std::span<const double> vi, std::vector<double>& settings) {
  const int64_t n = side_of(vi);
  if (n * n != std::ssize(vi))
    fail<ValueError>(name, "VI must be square, got ", vi.size(), " values");
  if (!std::ranges::all_of(vi, [](double value) { return std::isfinite(value); }))
    fail<ValueError>(name, "VI must be finite");
  SignedSquares squares = signed_squares(vi, n);
  // A stored matrix, which was accepted once, comes with a setting and is not judged again.
  const Subtracts subtracts = judge(name, squares, settings.empty());
  settings = std::move(squares.rows);
  settings.insert(settings.end(), squares.signs.begin(), squares.signs.end());
  settings.push_back(static_cast<int>(subtracts));
}

Embedding whitening(const Pair& pair, std::vector<double> factor) {
  Embedding embedding = norm_embedding(pair.points, 2, true);
  embedding.place_terms = pair.features * pair.features;
  // Then distances may be NaN.
  if (factor.back() == static_cast<int>(Subtracts::kMore)) embedding.slack = HUGE_VAL;
  embedding.place = [factor = std::move(factor), n = pair.features](const double* row,
                                                                    double* point) {
    double subtracted = 0;
    double size = 0;
    for (int64_t i = 0; i < n; ++i) {
      point[i] = 0;
      for (int64_t j = 0; j < n; ++j) {
        point[i] += factor[(i * n) + j] * row[j];
        size += std::abs(factor[(i * n) + j] * row[j]);
      }
      if (factor[(n * n) + i] < 0) subtracted += std::abs(std::exchange(point[i], 0 * point[i]));
    }
    // The kernel's sums and these each round, in their own order.
    const bool is_finite =
        std::all_of(row, row + n, [](double value) { return std::isfinite(value); });
    return is_finite ? (size * static_cast<double>(n + 2) * 0x1p-52) + subtracted + 0x1p-1000 : 0;
  };
  return embedding;
}

Term signed_square(Pair& pair, Term a, Term b) {
  const int64_t n = pair.features;
  const auto subtracts = static_cast<Subtracts>(pair.setting((n * n) + n));
  if (subtracts == Subtracts::kNothing) return squared_distance(a, b);
  graph::Graph& graph = pair.formula().graph;
  const Term signs(graph, graph.input(graph::kFixed, graph::kFeatures, {n * n, 1, n}));
  const auto part = [&](Term is_in) {
    return squared_distance(where(is_in, a, 0), where(is_in, b, 0));
  };
  const Term square = part(signs > 0) - part(signs < 0);
  return subtracts == Subtracts::kRounding ? max(square, 0) : square;
}

Term mahalanobis(Pair& pair) {
  if (const int64_t side = side_of(pair.values()); side != pair.features)
    fail<ValueError>(pair.op, "VI must have shape ", Dims{pair.features, pair.features}, ", got ",
                     Dims{side, side});
  pair.promise(whitening(pair, pair.formula().numbers[graph::kFixed]));
  if (pair.features == 0) return pair.constant(0);
  pair.widen();
  const auto whitened = [&](Term row) { return pair.transformed(graph::kFixed, row); };
  const auto weighted = [&](Term row) { return pair.transformed(graph::kParameters, row); };
  const Term square = derived_as(signed_square(pair, whitened(pair.u), whitened(pair.v)),
                                 dot(weighted(pair.u) - weighted(pair.v), pair.u - pair.v));
  return derived_as(sqrt(square), where(sqrt(square) > 0, sqrt(square), 0));
}

}  // namespace

LANEFOLD_METRIC("mahalanobis", mahalanobis, whiten);

}  // namespace lanefold::detail
