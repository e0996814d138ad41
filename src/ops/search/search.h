// What the searches share.
#pragma once

#include "metrics/engine/pair_shapes.h"
#include "metrics/engine/pair_steps.h"
#include "schedule/search.h"

namespace lanefold::detail {

/// x1, x2, and the optional lengths and offsets.
std::vector<InputSchema> search_inputs();
/// Those of a metric, with these and then exclude_self and method among them.
std::vector<AttributeSchema> search_attributes(std::vector<AttributeSchema> own);

/// Checks all but a search's own attributes, and returns the shape of its pairs.
Dims check_search(const Call& call);
/// Throws ValueError for a bound on the distances that the metric cannot take.
void check_limit(const Call& call, std::string_view name);

void require_starts(const Call& call, const TensorSpec& starts, const Dims& pairs);

inline constexpr auto kDistancesAndIndices = [](DType dtype, size_t output) {
  return output == 0 ? dtype : DType::kInt64;
};

Planned plan_search(const Call& call, Search::Keeps keeps, int64_t k, std::optional<double> limit);

/// Throws MemoryError if this many neighbours would not fit in the device's memory.
void require_room(std::string_view op, int64_t pairs, int64_t distance_bytes, Device device);

/// A dense copy, for an Index to own.
Tensor copy_points(const ConstView& points);

/// The metric that `attributes` choose, together with a structure for searches of `points`. It does
/// not keep them. With `is_guarded`, a search of other memory is refused.
Metric indexed_metric(const ConstView& points, Items<Attribute> attributes,
                      std::optional<DType> dtype, bool is_guarded, const Machine& machine,
                      const RunOptions& options);
/// Of that structure.
int64_t prepared_bytes(const Metric& indexed);

}  // namespace lanefold::detail
