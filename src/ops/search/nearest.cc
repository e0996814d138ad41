// The k nearest points. `nearest` is the operator, and `knn` its short form, with no clouds.
#include "ops/search/search.h"
#include "ops/search/sorted_lists.h"

namespace lanefold {
namespace detail {
namespace {

Schema nearest_schema(bool is_short = false) {
  const AttributeSchema k{"k", AttributeSchema::Kind::kInteger, {}};
  Schema schema{.inputs = search_inputs(),
                .outputs = {"dist", "index"},
                .attributes = search_attributes(
                    {k, {"max_distance", AttributeSchema::Kind::kReal, HUGE_VAL}}),
                .dtypes = kFloats,
                .output_cores = {"Pk", "Pk"},
                .output_dtype = kDistancesAndIndices,
                .autocast = Schema::Autocast::kAlways};
  if (!is_short) return schema;
  schema.inputs.resize(2);
  schema.attributes = metric_attributes({k, flag_attribute("exclude_self", false)});
  schema.shards = "P";
  return schema;
}

std::optional<double> max_distance_of(const Call& call) {
  const double limit = call.inputs.size() > 2 ? call.attribute<double>("max_distance") : HUGE_VAL;
  return limit != HUGE_VAL ? std::optional(limit) : std::nullopt;
}

void check_nearest(const Call& call) {
  const int64_t points = check_search(call).from_end(1);
  const int64_t k = call.attribute<int64_t>("k");
  if (max_distance_of(call)) check_limit(call, "max_distance");
  const bool has_clouds = std::any_of(call.inputs.begin() + 2, call.inputs.end(),
                                      [](const OptionalSpec& spec) { return spec.has_value(); });
  if (max_distance_of(call) || has_clouds || is_filtered(call.input(1))) {
    if (k < 0) fail<ValueError>(call.name, "k must be 0 or more, got ", k);
    return;
  }
  if (k < 0 || k > points)
    fail<ValueError>(call.name, "k must be from 0 to the ", points, " rows of x2, got ", k);
  if (call.attribute<bool>("exclude_self") && k == points)
    fail<ValueError>(call.name, "with exclude_self, k must be below the ", points,
                     " rows of x2, got ", k);
}

Planned plan_nearest(const Call& call) {
  const Consumer::Demand demand{
      .k = call.attribute<int64_t>("k"), .seeks_nearest = true, .is_whole_knn = true};
  return plan_search(call, std::make_shared<SortedLists>(call, demand), max_distance_of(call));
}

}  // namespace
}  // namespace detail

LANEFOLD_PLANNED(nearest, nearest_schema(), check_nearest, keeping_integers(plan_nearest));
LANEFOLD_PLANNED(knn, nearest_schema(true), check_nearest, keeping_integers(plan_nearest));

Neighbours knn(const ConstView& x1, const ConstView& x2, int64_t k, const KnnOptions& options) {
  using namespace detail;
  // Errors name the function that was called.
  const Operator& nearest = made_once([] {
    return built_in("knn", nearest_schema(), check_nearest, keeping_integers(plan_nearest));
  });
  const auto results =
      nearest(search_operands("knn", x1, x2, options),
              attributes_from(options, {{"k", k}, {"max_distance", options.max_distance}}),
              {.progress = options.progress});
  return {results[0].value(), results[1].value()};
}

}  // namespace lanefold
