#include "lanefold/detail/ops/search.h"
#include "ops/search/search.h"

namespace lanefold {
namespace detail {
namespace {

// knn is the plain form of nearest, with no inputs but x1 and x2.
double max_distance_of(const Call& call) {
  return call.inputs.size() > 2 ? call.attribute<double>("max_distance") : HUGE_VAL;
}

void check_nearest(const Call& call) {
  const int64_t points = check_search(call).from_end(1);
  const int64_t k = call.attribute<int64_t>("k");
  if (max_distance_of(call) != HUGE_VAL) check_limit(call, "max_distance");
  const bool has_clouds = std::any_of(call.inputs.begin() + 2, call.inputs.end(),
                                      std::mem_fn(&OptionalSpec::has_value));
  if (max_distance_of(call) != HUGE_VAL || has_clouds) {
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
  const double limit = max_distance_of(call);
  return plan_search(call, Search::Keeps::kNearest, call.attribute<int64_t>("k"),
                     limit != HUGE_VAL ? std::optional(limit) : std::nullopt);
}

}  // namespace
}  // namespace detail

LANEFOLD_PLANNED(knn,
                 {.inputs = {converted("x1", "PM"), converted("x2", "RM")},
                  .outputs = {"dist", "index"},
                  .attributes = metric_attributes({{"k", AttributeSchema::Kind::kInteger, {}},
                                                   flag_attribute("exclude_self", false)}),
                  .dtypes = kFloats,
                  .output_cores = {"Pk", "Pk"},
                  .output_dtype = kDistancesAndIndices,
                  .shards = "P",
                  .autocast = Schema::Autocast::kAlways},
                 check_nearest, keeping_integers(plan_nearest));

LANEFOLD_PLANNED(nearest,
                 {.inputs = search_inputs(),
                  .outputs = {"dist", "index"},
                  .attributes = search_attributes({{"k", AttributeSchema::Kind::kInteger, {}},
                                                   {"max_distance", AttributeSchema::Kind::kReal,
                                                    HUGE_VAL}}),
                  .dtypes = kFloats,
                  .output_cores = {"Pk", "Pk"},
                  .output_dtype = kDistancesAndIndices,
                  .autocast = Schema::Autocast::kAlways},
                 check_nearest, keeping_integers(plan_nearest));

}  // namespace lanefold
