#include "metrics/engine/embeddings.h"

#include "lanefold/detail/core/pair_operand.h"
#include "metrics/engine/staged_metric.h"

namespace lanefold::detail {
namespace {

double chord_at(double distance) { return std::sqrt(2 * distance); }

}  // namespace

Embedding norm_embedding(const Points& points, double p, bool root) {
  using Norm = Embedding::Norm;
  // Another norm is within a constant factor of the nearest of these three.
  const double nearest = p < 1.4 ? 1 : p < 4 ? 2 : HUGE_VAL;
  const double factor = std::pow(std::max<int64_t>(points.features, 1), (1 / p) - (1 / nearest));
  const double error = 2 * promised_error(points.dtype) * std::max(1.0, 1 / p);
  Embedding embedding{.norm = nearest == 1   ? Norm::kSum
                              : nearest == 2 ? Norm::kSquares
                                             : Norm::kLargest,
                      .low = std::min(factor, 1.0) / (1 + error),
                      .high = std::max(factor, 1.0) * (1 + error),
                      .dimensions = points.features};
  // For a tiny p the bounds say nothing.
  if (error > 0.1 || factor > 1e6) {
    embedding.low = embedding.high = 1;
    embedding.slack = HUGE_VAL;
  }
  if (!root && p != HUGE_VAL)
    embedding.length_at = [p](double distance) { return std::pow(distance, 1 / p); };
  return embedding;
}

Embedding::Kernel norm_kernel(const Points& points, double p, bool root) {
  using enum Embedding::Kernel;
  if (points.features > kSumBlock || (p != 1 && p != 2 && p != HUGE_VAL)) return kOther;
  return root && p == 2 ? kGivesRoot : kGivesSum;
}

Embedding with_scales(Embedding embedding, std::vector<double> scales) {
  for (const double scale : scales) {
    if (scale != 0) embedding.least_scale = std::min(embedding.least_scale, scale);
  }
  embedding.scales = true;
  embedding.place = [scales = std::move(scales)](const double* row, double* point) {
    double slack = 0x1p-1000;
    for (size_t i = 0; i < scales.size(); ++i) {
      point[i] = scales[i] == 0 ? 0 : scales[i] * row[i];
      // The metric scales differences, which may be in range where this is not.
      if (std::isfinite(row[i]) && !std::isfinite(point[i])) slack = HUGE_VAL;
    }
    return slack;
  };
  return embedding;
}

Embedding sphere_embedding(const Points& points, bool centres) {
  // With D within e (D + sqrt D) + e^2, the chord sqrt(2 D) is within e (chord + 4).
  const double error = promised_error(points.dtype);
  const auto place = [count = points.features, centres](const double* row, double* point) {
    const std::span<double> values(point, count);
    double largest = 0;
    for (int64_t i = 0; i < count; ++i) largest = std::max(largest, std::abs(row[i]));
    const double unit = std::ldexp(1.0, -std::clamp(std::ilogb(largest), -1000, 1000));
    double total = 0;
    for (int64_t i = 0; i < count; ++i)
      total += values[i] = (row[i] * unit) - (centres ? row[0] * unit : 0);
    const double mean = centres ? total / static_cast<double>(count) : 0;
    double squares = 0;
    for (double& value : values) {
      value -= mean;
      squares += value * value;
    }
    for (const double factor = 1 / std::sqrt(squares); double& value : values) value *= factor;
    const auto size = static_cast<double>(count + 8);
    return size * (centres ? std::sqrt(size) : 1) * 0x1p-51;
  };
  return {.low = 1 - (2 * error),
          .high = 1 + (2 * error),
          .slack = 5 * error,
          .length_at = chord_at,
          .place = place,
          .dimensions = points.features,
          .normalises = !centres};
}

Embedding chord_embedding(const Points& points) {
  Embedding embedding = norm_embedding(points, 2, false);
  embedding.length_at = chord_at;
  if (points.features <= kSumBlock) embedding.kernel = Embedding::Kernel::kGivesHalf;
  return embedding;
}

Embedding of_rounded_rows(Embedding embedding, const Points& points) {
  if (!embedding.place)
    embedding = with_scales(std::move(embedding), std::vector(points.features, 1.0));
  if (!embedding.scales || size_of(points.dtype) == 2) embedding.slack = HUGE_VAL;
  const double rounding = points.dtype == DType::kFloat64 ? 0x1p-52 : 0x1p-23;
  embedding.place = [place = embedding.place, count = embedding.dimensions, rounding](
                        const double* row, double* point) {
    double slack = place(row, point);
    for (int64_t i = 0; i < count; ++i)
      slack += std::isfinite(point[i]) ? rounding * std::abs(point[i]) : 0;
    return slack;
  };
  return embedding;
}

std::optional<Embedding> embedding_of(const BoundMetric& metric, const Points& points) {
  if (metric.formula != nullptr) return metric.formula->embedding;
  if (!(metric.p > 0)) return std::nullopt;
  Embedding embedding = norm_embedding(points, metric.p, metric.root);
  embedding.kernel = norm_kernel(points, metric.p, metric.root);
  return embedding;
}

}  // namespace lanefold::detail
