#include "core/threads/run_context.h"
#include "metrics/engine/recipe.h"

namespace lanefold::detail {
namespace {

int64_t side_of(std::span<const double> matrix) { return std::llround(std::sqrt(matrix.size())); }

// A matrix W for which W'W is VI, by Cholesky's method with the largest pivot first, which also
// serves a singular VI. Pivots are judged relative to their own diagonal, so features may differ in
// scale.
void whiten(std::string_view name, std::span<const double> vi, std::vector<double>& factor) {
  const int64_t n = side_of(vi);
  if (n * n != std::ssize(vi))
    fail<ValueError>(name, "VI must be square, got ", vi.size(), " values");
  if (!std::ranges::all_of(vi, [](double value) { return std::isfinite(value); }))
    fail<ValueError>(name, "VI must be finite");
  const auto refuse = [&] {
    fail<ValueError>(name, "VI must be positive semi-definite, or distances would be imaginary");
  };

  std::vector<double> units(n);
  for (int64_t i = 0; i < n; ++i) units[i] = std::sqrt(std::abs(vi[(i * n) + i]));
  const double widest = n > 0 ? std::ranges::max(units) : 0;
  // A diagonal of 0 may come out slightly negative: by 1e-7 of the largest, with this unit.
  for (int64_t i = 0; i < n; ++i)
    units[i] = vi[(i * n) + i] > 0 ? units[i] : widest > 0 ? 0.03 * widest : 1;
  std::vector<double> rest(vi.size());
  for (int64_t i = 0; i < n * n; ++i)
    rest[i] = ((vi[i] / 2) + (vi[(i % n * n) + (i / n)] / 2)) / units[i / n] / units[i % n];

  factor.assign(vi.size(), 0);
  for (int64_t k = 0; k < n; ++k) {
    note_work(0, n * n);
    int64_t best = 0;
    for (int64_t i = 1; i < n; ++i) best = rest[(i * n) + i] > rest[(best * n) + best] ? i : best;
    const double pivot = rest[(best * n) + best];
    if (!(pivot > static_cast<double>(n) * 0x1p-52)) break;
    double* const row = &factor[k * n];
    for (int64_t j = 0; j < n; ++j) row[j] = rest[(best * n) + j] / std::sqrt(pivot);
    for (int64_t i = 0; i < n; ++i) {
      for (int64_t j = 0; row[i] != 0 && j < n; ++j) rest[(i * n) + j] -= row[i] * row[j];
      rest[(i * n) + best] = 0;
    }
    std::fill_n(&rest[best * n], n, 0);
    for (int64_t j = 0; j < n; ++j) row[j] *= units[j];
  }
  // A matrix that was made in float32 leaves this much.
  if (!std::ranges::all_of(rest, [](double left) { return std::abs(left) < 1e-4; })) refuse();
}

Embedding whitening(const Pair& pair, std::vector<double> factor) {
  Embedding embedding = norm_embedding(pair.points, 2, true);
  embedding.place_terms = pair.features * pair.features;
  embedding.place = [factor = std::move(factor), n = pair.features](const double* row,
                                                                    double* point) {
    double size = 0;
    for (int64_t i = 0; i < n; ++i) {
      point[i] = 0;
      for (int64_t j = 0; j < n; ++j) {
        point[i] += factor[(i * n) + j] * row[j];
        size += std::abs(factor[(i * n) + j] * row[j]);
      }
    }
    // The kernel's sums and these each round, in their own order.
    const bool is_finite =
        std::all_of(row, row + n, [](double value) { return std::isfinite(value); });
    return is_finite ? (size * static_cast<double>(n + 2) * 0x1p-52) + 0x1p-1000 : 0;
  };
  return embedding;
}

Term mahalanobis(Pair& pair) {
  if (const int64_t side = side_of(pair.values()); side != pair.features)
    fail<ValueError>(pair.op, "VI must have shape ", Dims{pair.features, pair.features}, ", got ",
                     Dims{side, side});
  pair.promise(whitening(pair, pair.formula().numbers[graph::kFixed]));
  if (pair.features == 0) return pair.constant(0);
  pair.widen();
  const auto whitened = [&](Term row) { return pair.transformed(graph::kFixed, 0, row); };
  const auto weighted = [&](Term row) { return pair.transformed(graph::kParameters, 0, row); };
  const Term square = derived_as(squared_distance(whitened(pair.u), whitened(pair.v)),
                                 dot(weighted(pair.u) - weighted(pair.v), pair.u - pair.v));
  return derived_as(sqrt(square), where(sqrt(square) > 0, sqrt(square), 0));
}

}  // namespace

LANEFOLD_METRIC("mahalanobis", mahalanobis, whiten);

}  // namespace lanefold::detail
