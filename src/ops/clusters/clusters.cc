// The schemas and checks of spanning_tree, dbscan and kmeans.
#include "lanefold/detail/ops/clusters.h"

#include "operator/checks.h"
#include "ops/search/search.h"
#include "schedule/clustering.h"

namespace lanefold {
namespace detail {
namespace {

using Kind = AttributeSchema::Kind;

InputSchema weights_input() { return typed("weights", DType::kFloat64, "", true); }

// Checks what all three share, and returns the rows.
int64_t checked_rows(const Call& call) {
  const Dims& shape = call.input(0).shape;
  if (shape.size() != 2) fail<ValueError>(call.name, "x must have shape (N, M), got ", shape);
  if (shape[0] > INT32_MAX)
    fail<ValueError>(call.name, "x must have at most 2^31 - 1 rows, got ", shape[0]);
  if (const OptionalSpec& weights = call.inputs.back();
      call.inputs.size() > 1 && weights && weights->shape != Dims{shape[0]})
    fail<ValueError>(call.name, "weights must have shape ", Dims{shape[0]}, ", got ",
                     weights->shape);
  method_of(call);
  return shape[0];
}

int64_t checked_min_samples(const Call& call) {
  metric_of(call);
  const int64_t samples = call.attribute<int64_t>("min_samples");
  if (samples < 1) fail<ValueError>(call.name, "min_samples must be 1 or more, got ", samples);
  return samples;
}

std::vector<OptionalSpec> tree_outputs(const Call& call) {
  const int64_t rows = checked_rows(call);
  if (const int64_t samples = checked_min_samples(call); samples > std::max<int64_t>(rows, 1))
    fail<ValueError>(call.name, "min_samples must be at most the ", rows, " rows of x, got ",
                     samples);
  if (const double scale = call.attribute<double>("core_scale"); !(scale > 0 && scale < HUGE_VAL))
    fail<ValueError>(call.name, "core_scale must be finite and above 0, got ", scale);
  const int64_t edges = std::max<int64_t>(rows - 1, 0);
  return {TensorSpec(call.dtype, {edges}), TensorSpec(DType::kInt64, {edges, 2})};
}

std::vector<OptionalSpec> dbscan_outputs(const Call& call) {
  const int64_t rows = checked_rows(call);
  checked_min_samples(call);
  if (call.value("r").index() == 0) fail<ValueError>(call.name, "the attribute r is missing");
  check_limit(call, "r");
  return {TensorSpec(DType::kInt64, {rows}), TensorSpec(DType::kBool, {rows})};
}

std::vector<OptionalSpec> kmeans_outputs(const Call& call) {
  const int64_t rows = checked_rows(call);
  const int64_t features = call.input(0).shape[1];
  const Dims& centres = call.input(1).shape;
  if (centres.size() != 2 || centres[1] != features)
    fail<ValueError>(call.name, "centres must have shape (K, ", features, "), got ", centres);
  if (centres[0] < 1 || centres[0] > rows)
    fail<ValueError>(call.name, "there must be from 1 centre to one for each of the ", rows,
                     " rows of x, got ", centres[0]);
  if (const int64_t steps = call.attribute<int64_t>("iterations"); steps < 0)
    fail<ValueError>(call.name, "iterations must be 0 or more, got ", steps);
  if (const double tolerance = call.attribute<double>("tolerance"); !(tolerance >= 0))
    fail<ValueError>(call.name, "tolerance must be 0 or more, got ", tolerance);
  return {TensorSpec(call.dtype, centres), TensorSpec(DType::kInt64, {rows}),
          TensorSpec(DType::kFloat64, {}), TensorSpec(DType::kInt64, {})};
}

// `among` has the inputs of `call`, and the attributes of a search.
Planned plan_clustering(const Call& among, const decltype(Clustering::job)& job,
                        double limit = HUGE_VAL) {
  return keeping_integers([&](const Call& call) {
    const int64_t rows = call.input(0).shape[0];
    Search search = search_under(call, nullptr, {rows, rows});
    search.limit = largest_kept(limit, call.dtype) + 0.0;
    search.specs[Search::kQueries] = search.specs[Search::kPoints] = call.input(0);
    return call.backend->cluster(
        {search, steps_of(call, search.metric), call.inputs, call.outputs, job});
  })(among);
}

Planned plan_tree(const Call& call) {
  return plan_clustering(call, SpanningTreeJob{call.attribute<int64_t>("min_samples"),
                                               call.attribute<double>("core_scale")});
}

Planned plan_dbscan(const Call& call) {
  return plan_clustering(call, DbscanJob{call.attribute<int64_t>("min_samples")},
                         call.attribute<double>("r"));
}

Planned plan_kmeans(const Call& call) {
  // Searches read their metric from a call, and this one is always Euclidean.
  const Schema& schema = made_once([] {
    Schema euclidean = ops::kmeans().schema();
    euclidean.attributes = metric_attributes({method_attribute()});
    return euclidean;
  });
  Call among = call;
  among.schema = &schema;
  among.attributes = checked_attributes(schema, {{"method", call.value("method")}});
  return plan_clustering(
      among, KmeansJob{call.attribute<int64_t>("iterations"), call.attribute<double>("tolerance")});
}

}  // namespace
}  // namespace detail

LANEFOLD_PLANNED(spanning_tree,
                 {.inputs = {maybe_sparse("x", "NM")},
                  .outputs = {"dist", "edges"},
                  .attributes = metric_attributes({{"min_samples", Kind::kInteger, int64_t{1}},
                                                   {"core_scale", Kind::kReal, 1.0},
                                                   method_attribute()}),
                  .dtypes = kFloats,
                  .shape_rule = tree_outputs,
                  .output_dtype = kDistancesAndIndices},
                 plan_tree);

LANEFOLD_PLANNED(dbscan,
                 {.inputs = {maybe_sparse("x", "NM"), weights_input()},
                  .outputs = {"labels", "is_core"},
                  .attributes = metric_attributes({{"r", Kind::kReal, {}},
                                                   {"min_samples", Kind::kInteger, int64_t{5}},
                                                   method_attribute()}),
                  .dtypes = kFloats,
                  .shape_rule = dbscan_outputs,
                  .output_dtype = [](DType,
                                     size_t i) { return i == 0 ? DType::kInt64 : DType::kBool; }},
                 plan_dbscan);

LANEFOLD_PLANNED(
    kmeans,
    {.inputs = {converted("x", "NM"), {.name = "centres", .core = "KM"}, weights_input()},
     .outputs = {"moved", "labels", "inertia", "steps"},
     .attributes = {{"iterations", Kind::kInteger, int64_t{300}},
                    {"tolerance", Kind::kReal, 0.0},
                    method_attribute()},
     .dtypes = kFloats,
     .shape_rule = kmeans_outputs,
     .output_dtype =
         [](DType dtype, size_t i) {
           return i == 0 ? dtype : i == 2 ? DType::kFloat64 : DType::kInt64;
         }},
    plan_kmeans);

SpanningTree spanning_tree(const ConstView& x, const SpanningTreeOptions& options) {
  const auto found = ops::spanning_tree()(
      {x}, detail::attributes_from(options, {{"min_samples", options.min_samples}}),
      {.progress = options.progress});
  return {found[0].value(), found[1].value()};
}

DenseClusters dbscan(const ConstView& x, double r, const DbscanOptions& options) {
  const auto found = ops::dbscan()(
      {x, options.weights},
      detail::attributes_from(options, {{"r", r}, {"min_samples", options.min_samples}}),
      {.progress = options.progress});
  return {found[0].value(), found[1].value()};
}

Means kmeans(const ConstView& x, const ConstView& centres, const KmeansOptions& options) {
  const auto found = ops::kmeans()({x, centres, options.weights},
                                   {{"iterations", options.iterations},
                                    {"tolerance", options.tolerance},
                                    {"method", static_cast<int64_t>(options.method)}},
                                   {.progress = options.progress});
  return {found[0].value(), found[1].value(), found[2].value().values<double>()[0],
          found[3].value().values<int64_t>()[0]};
}

}  // namespace lanefold
