#include "lanefold/ops/fused.h"
#include "metrics/engine/pair_shapes.h"
#include "metrics/engine/pair_steps.h"

namespace lanefold {
namespace detail {
namespace {

void check_knn(const Call& call) {
  metric_of(call);
  const Dims shape = countable_pair_shape(call.name, call.input(0).shape, call.input(1).shape);
  const int64_t k = call.attribute<int64_t>("k");
  const int64_t points = shape.from_end(1);
  if (k < 0 || k > points)
    fail<ValueError>(call.name, "k must be from 0 to the ", points, " rows of x2, got ", k);
  if (call.attribute<bool>("exclude_self") && shape.from_end(2) != points) {
    fail<ValueError>(call.name, "exclude_self needs as many rows in x1 as in x2, got ",
                     call.input(0).shape, " and ", call.input(1).shape);
  }
  if (call.attribute<bool>("exclude_self") && k == points)
    fail<ValueError>(call.name, "with exclude_self, k must be below the ", points,
                     " rows of x2, got ", k);
}

Planned plan_knn(const Call& call) {
  const BoundMetric metric = metric_of(call);
  const bool exclude_self = call.attribute<bool>("exclude_self");
  const PairSpecs specs{&call.input(0), &call.input(1), &call.output(0), &call.output(1)};
  if (Planned whole =
          metric.is_one_fold() ? call.backend->nearest(metric, specs, exclude_self) : nullptr)
    return whole;

  const PairSteps steps(call, metric);
  const Dims shape = pair_shape(call, 0);
  const int64_t k = call.attribute<int64_t>("k");
  auto slabs = std::make_unique<Slabs>(metric.name, shape);
  slabs->each(steps.wide_slab(shape, k), [&](Script& script) {
    Dims lists = script.extents();
    lists[lists.size() - 1] = k;
    const Window distances = script.temporary(steps.computed(), lists);
    const Window indices = script.temporary(DType::kInt64, lists);
    const Window slab = steps.distances_of(script, 0, 1, steps.computed());
    auto select = move_over<SelectNearest>(slab);
    select.is_double = steps.computed() == DType::kFloat64;
    select.k = k;
    select.exclude_self = exclude_self;
    steps.move(script, select, {slab, distances, indices});
    script.begin(Script::Sweep::kOnce);
    steps.convert(script, distances, script.part(output_window(call, 0, Role::kRowPoints)));
    steps.convert(script, indices, script.part(output_window(call, 1, Role::kRowPoints)));
  });
  return slabs;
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
                  .output_dtype = [](DType dtype,
                                     size_t i) { return i == 0 ? dtype : DType::kInt64; },
                  .shards = "P",
                  .autocast = Schema::Autocast::kAlways},
                 check_knn, plan_knn);

}  // namespace lanefold
