// What the searches share. Each is a schema, a check, and a Consumer.
#pragma once

#include "lanefold/detail/ops/search.h"
#include "metrics/engine/pair_shapes.h"
#include "metrics/engine/pair_steps.h"
#include "operator/clouds.h"
#include "schedule/kept_pairs.h"
#include "schedule/search.h"

namespace lanefold::detail {

/// x1, x2, and the optional lengths and offsets.
std::vector<InputSchema> search_inputs();
/// Those, then the starts of compressed rows, and the optional radii.
std::vector<InputSchema> within_inputs(bool has_starts);
/// The attributes of a metric, with these and then exclude_self and method among them.
std::vector<AttributeSchema> search_attributes(std::vector<AttributeSchema> own);

/// Checks all but a search's own attributes, and returns the shape of its pairs.
Dims check_search(const Call& call);
/// Throws ValueError for a bound on the distances that the metric cannot take.
void check_limit(const Call& call, std::string_view name);
/// Both of those, for a search within r.
void check_within(const Call& call);
void require_starts(const Call& call, const TensorSpec& starts, const Dims& pairs);

inline constexpr auto kDistancesAndIndices = [](DType dtype, size_t output) {
  return output == 0 ? dtype : DType::kInt64;
};

/// Throws ValueError for a bad number.
SearchMethod method_of(const Call& call);
/// A search under the call's metric and method, with no operands yet.
Search search_under(const Call& call, std::shared_ptr<const Consumer> consumer, const Dims& shape);
std::unique_ptr<SearchSteps> steps_of(const Call& call, const BoundMetric& metric);

Planned plan_search(const Call& call, std::shared_ptr<const Consumer> consumer,
                    std::optional<double> limit);
/// For cdist of sparse rows.
Planned plan_sparse_matrix(const Call& call);
/// Whether lengths or offsets cut the call's x2 into clouds.
bool has_cut_points(const Call& call);
/// For a search within r whose one result is its counts, shaped [..., P].
Planned plan_counts(Call call);

/// For one that fills the run's KeptPairs, on the host, and has no other result.
Planned plan_keeping(Call call, Consumer::Demand demand = {});

struct IndexOfMetric : IndexedPoints {
  Metric metric;
  SearchMethod method = SearchMethod::kAuto;
};

/// The same points as an operand that carries a structure for searches, under the metric that
/// `attributes` choose. They must not change. The structure keeps `owner` alive.
ConstView indexed(const ConstView& points, Items<Attribute> attributes,
                  std::optional<DType> dtype = {}, const Machine& machine = this_machine(),
                  const RunOptions& options = {}, std::shared_ptr<const void> owner = nullptr);
/// The same for a copy.
ConstView indexed_copy(const ConstView& points, Items<Attribute> attributes);
/// An operand with no structure, which keeps its memory alive.
ConstView owning_operand(ConstView view, std::shared_ptr<const void> owner,
                         std::shared_ptr<const spatial::SparseRows> sparse = nullptr);
ConstView sparse_operand(spatial::SparseRows rows, DType dtype, int64_t features);
/// Any points, which must then stay as they are, under a filter. `allowed` has a bool for each id,
/// or lists int64 ids.
ConstView among(std::string_view op, const ConstView& points, const ConstView& allowed);
bool is_filtered(const TensorSpec& points);
inline const IndexOfMetric& index_of(const TensorSpec& spec) {
  return static_cast<const IndexOfMetric&>(*spec.index);
}

/// From a one-line call's arguments to its operator's inputs.
std::vector<OptionalInput> search_operands(std::string_view op, const ConstView& x1,
                                           const ConstView& x2, const auto& options) {
  return with_clouds({x1, options.allowed ? among(op, x2, *options.allowed) : x2}, options);
}

}  // namespace lanefold::detail
