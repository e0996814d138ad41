// How many points are within r of each row, with no pair stored.
#include "ops/search/search.h"

namespace lanefold {
namespace detail {
namespace {

struct Counts : Consumer {
  Counts() : Consumer({.only_counts = true}) {}

  void take(Query& query) const override { query.counted += std::exchange(query.size, 0); }
  void close(std::span<Query> queries, const HostOperands& /*operands*/) const override {
    for (const Query& query : queries) write_at(query.results[0], query.counted + query.size);
  }
};

}  // namespace

Planned plan_counts(Call call) {
  TensorSpec& counts = call.outputs[0].value();
  counts.shape.push_back(1);
  counts.byte_strides.push_back(sizeof(int64_t));
  return plan_search(call, std::make_shared<Counts>(), call.attribute<double>("r"));
}

}  // namespace detail

LANEFOLD_PLANNED(count_within,
                 {.inputs = within_inputs(false),
                  .outputs = {"counts"},
                  .attributes = search_attributes({{"r", AttributeSchema::Kind::kReal, {}}}),
                  .dtypes = kFloats,
                  .output_cores = {"P"},
                  .output_dtype = [](DType, size_t) { return DType::kInt64; },
                  .autocast = Schema::Autocast::kAlways},
                 check_within, keeping_integers(plan_counts));

Tensor count_within(const ConstView& x1, const ConstView& x2, double r,
                    const RadiusOptions& options) {
  std::vector<OptionalInput> inputs = detail::search_operands("count_within", x1, x2, options);
  inputs.push_back(options.radii);
  return ops::count_within()(inputs, detail::attributes_from(options, {{"r", r}}),
                             {.progress = options.progress})[0]
      .value();
}

}  // namespace lanefold
