// The Embeddings that several metrics share.
#pragma once

#include "operator/metric_family.h"
#include "spatial/embedding.h"

namespace lanefold::detail {

/// For a p-norm of the points' differences, with p above 0.
Embedding norm_embedding(const Points& points, double p, bool root);
/// For a kernel that adds that norm's terms in the order of the features.
Embedding::Kernel norm_kernel(const Points& points, double p, bool root);

/// The same, where each feature is first multiplied by its scale. A scale of 0 drops it.
Embedding with_scales(Embedding embedding, std::vector<double> scales);

/// For half the squared distance of unit vectors. With `centres`, each row's mean is taken away.
Embedding sphere_embedding(const Points& points, bool centres);
/// For `half_squared_chord`, on rows that are unit vectors.
Embedding chord_embedding(const Points& points);

/// For a metric that reads integers whole, where a search sees them rounded to the call's dtype.
Embedding of_rounded_rows(Embedding embedding, const Points& points);

/// Empty if the metric promises nothing.
std::optional<Embedding> embedding_of(const BoundMetric& metric, const Points& points);

}  // namespace lanefold::detail
