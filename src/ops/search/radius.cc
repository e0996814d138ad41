// The result's size depends on the data, so one operator counts, and another fills in the rows.
#include "lanefold/detail/ops/search.h"
#include "ops/search/search.h"

namespace lanefold {
namespace detail {
namespace {

void check_starts(const Call& call) {
  if (call.value("r").index() == 0) fail<ValueError>(call.name, "the attribute r is missing");
  check_search(call);
  check_limit(call, "r");
}

Planned plan_starts(const Call& call) {
  return plan_search(call, Search::Keeps::kCounts, 0, call.attribute<double>("r"));
}

std::vector<InputSchema> radius_inputs() {
  std::vector<InputSchema> inputs = search_inputs();
  inputs.push_back({.name = "starts", .dtype = DType::kInt64, .core = "S"});
  return inputs;
}

void check_radius(const Call& call) {
  check_starts(call);
  require_starts(call, call.input(Search::kStarts), pair_shape(call, 0));
  if (const int64_t total = call.attribute<int64_t>("total"); total < 0)
    fail<ValueError>(call.name, "total must be 0 or more, got ", total);
}

Planned plan_radius(const Call& call) {
  return plan_search(call, Search::Keeps::kListed, call.attribute<int64_t>("total"),
                     call.attribute<double>("r"));
}

}  // namespace
}  // namespace detail

LANEFOLD_PLANNED(radius_starts,
                 {.inputs = search_inputs(),
                  .outputs = {"starts"},
                  .attributes = search_attributes({{"r", AttributeSchema::Kind::kReal, {}}}),
                  .dtypes = kFloats,
                  .output_cores = {"S"},
                  .output_dtype = [](DType, size_t) { return DType::kInt64; },
                  .autocast = Schema::Autocast::kAlways},
                 check_starts, keeping_integers(plan_starts));

LANEFOLD_PLANNED(radius,
                 {.inputs = radius_inputs(),
                  .outputs = {"dist", "index"},
                  .attributes = search_attributes({{"r", AttributeSchema::Kind::kReal, {}},
                                                   {"total", AttributeSchema::Kind::kInteger, {}}}),
                  .dtypes = kFloats,
                  .output_cores = {"T", "T"},
                  .output_dtype = kDistancesAndIndices,
                  .autocast = Schema::Autocast::kAlways},
                 check_radius, keeping_integers(plan_radius));

}  // namespace lanefold
