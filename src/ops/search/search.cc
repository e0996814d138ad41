#include "ops/search/search.h"

#include "metrics/direct_forms.h"
#include "ops/search/segments.h"

#include "core/threads/float_mode.h"
#include "metrics/engine/embeddings.h"
#include "metrics/minkowski/minkowski.h"
#include "operator/checks.h"
#include "operator/clouds.h"
#include "operator/moves.h"

namespace lanefold::detail {
namespace {

Planned plan_on_slabs(const Call& call, const BoundMetric& metric) {
  const PairSteps steps(call, metric);
  const Dims shape = pair_shape(call, 0);
  const int64_t k = call.attribute<int64_t>("k");
  return plan_slabs(metric.name, shape, steps.wide_slab(shape, k), [&](Script& script) {
    const Window distances = steps.for_rows(script, k);
    const Window indices = steps.for_rows(script, k, DType::kInt64);
    const Window slab = steps.distances_of(script, 0, 1, steps.computed());
    auto select = move_over<SelectNearest>(slab);
    select.is_double = steps.is_double();
    select.k = k;
    select.exclude_self = call.attribute<bool>("exclude_self");
    select.all_columns = shape.from_end(1);
    steps.move(script, select, {slab, distances, indices});
    script.begin(Script::Sweep::kOnce);
    steps.convert(script, distances, script.part(output_window(call, 0, Role::kRowPoints)));
    steps.convert(script, indices, script.part(output_window(call, 1, Role::kRowPoints)));
  });
}

class StepsOfCall : public SearchSteps {
 public:
  StepsOfCall(Call call, BoundMetric metric) : call_(std::move(call)), metric_(std::move(metric)) {}

  void distances(const Backend& backend, Script& script, const Window& x1, const Window& x2,
                 const Window& to) const override {
    if (metric_.is_one_fold() && backend.traits().converts_inputs) {
      const PairGeometry pairs = make_geometry({&x1.spec, &x2.spec, &to.spec}, call_.dtype);
      return script.add(backend.distances(metric_, pairs, to.spec.dtype), {x1, x2}, {to});
    }
    Call elsewhere = call_;
    elsewhere.backend = &backend;
    PairSteps(elsewhere, metric_).distances_into(script, x1, x2, to);
  }
  void convert(Script& script, const Window& from, const Window& to) const override {
    Steps(call_).convert(script, from, to);
  }
  Planned on_slabs() const override {
    Planned plan = plan_on_slabs(call_, metric_);
    Outline outline{plan->summary(), plan->workspace_bytes(), plan->pairs()};
    outline.summary.method = "brute";
    return planned(std::move(outline),
                   [plan = std::move(plan)](const RunArgs& args) { plan->run(args); });
  }
  Dims slab() const override { return PairSteps(call_, metric_).wide_slab(pair_shape(call_, 0)); }

 private:
  Call call_;
  BoundMetric metric_;
};

// The metric that the call names, or else the p-norm that its p and root describe.
Metric chosen_metric(const Call& call) {
  if (family_of(call) != nullptr) return call.attribute<Metric>("metric");
  return norm_metric(call.attribute<double>("p"), call.attribute<bool>("root"));
}

// Null unless the call gives each row a radius of its own.
const OptionalSpec* radii_of(const Call& call) {
  return call.schema->inputs.back().name == "radii" && call.inputs.back() ? &call.inputs.back()
                                                                          : nullptr;
}

Search search_of(const Call& call, std::shared_ptr<const Consumer> consumer,
                 std::optional<double> limit) {
  Search search = search_under(call, std::move(consumer), pair_shape(call, 0));
  search.exclude_self = !search.demand().fills_matrix && call.attribute<bool>("exclude_self");
  // No distance is -0, which would come before 0.
  if (limit) search.limit = largest_kept(*limit, call.dtype) + 0.0;
  std::ranges::copy(call.inputs, search.specs.begin());
  if (const OptionalSpec* const radii = radii_of(call)) {
    search.specs[call.inputs.size() - 1] = std::nullopt;
    TensorSpec& each = search.specs[Search::kRadii].emplace(radii->value());
    each.shape.push_back(1);
    each.byte_strides.push_back(0);
  }
  std::ranges::copy(call.outputs, search.specs.begin() + Search::kResults);
  // An index's structure serves only the metric that it was made for.
  TensorSpec& points = search.specs[Search::kPoints].value();
  if (points.index && index_of(points).metric != chosen_metric(call)) points.index = nullptr;
  search.find_clouds();
  return search;
}

}  // namespace

SearchMethod method_of(const Call& call) {
  if (std::ranges::count(call.schema->attributes, "method", &AttributeSchema::name) == 0)
    return SearchMethod::kAuto;
  constexpr std::string_view kMethods[] = {"auto", "brute", "tree", "screen"};
  return static_cast<SearchMethod>(checked_choice(call, "method", kMethods));
}

Search search_under(const Call& call, std::shared_ptr<const Consumer> consumer, const Dims& shape) {
  Search search{.op = std::string(call.name),
                .consumer = std::move(consumer),
                .shape = shape,
                .dtype = call.dtype,
                .metric = metric_of(call),
                .method = method_of(call),
                .keeps_integers = call.keeps_integers};
  const Points points = points_of(call);
  const bool has_two = call.inputs.size() > 1 && call.schema->inputs[1].core.ends_with('M');
  search.sparse = {sparse_rows_of(call.input(0)), sparse_rows_of(call.input(has_two ? 1 : 0))};
  if (!search.sparse[0] != !search.sparse[1])
    fail<TypeError>(call.name, "x1 and x2 must both be sparse rows, or both be dense");
  if (search.sparse[0]) {
    search.sparse_metric = sparse_form(chosen_metric(call), points);
    return search;
  }
  search.embedding = embedding_of(search.metric, points);
  if (points.stored[0] == DType::kUInt8) search.bit_metric = bit_form(chosen_metric(call));
  return search;
}

std::unique_ptr<SearchSteps> steps_of(const Call& call, const BoundMetric& metric) {
  return std::make_unique<StepsOfCall>(call, metric);
}

std::vector<InputSchema> search_inputs() {
  InputSchema points = maybe_sparse("x2", "RM");
  points.takes_index = true;
  return with_clouds({maybe_sparse("x1", "PM"), points});
}

std::vector<InputSchema> within_inputs(bool has_starts) {
  std::vector<InputSchema> inputs = search_inputs();
  if (has_starts) inputs.push_back(typed("starts", DType::kInt64, "S"));
  inputs.push_back({.name = "radii", .optional = true, .core = "P"});
  return inputs;
}

std::vector<AttributeSchema> search_attributes(std::vector<AttributeSchema> own) {
  own.push_back(flag_attribute("exclude_self", false));
  own.push_back(method_attribute());
  return metric_attributes(own);
}

Dims check_search(const Call& call) {
  metric_of(call);
  method_of(call);
  const Dims shape = countable_pair_shape(call.name, call.input(0).shape, call.input(1).shape);
  if (call.inputs.size() > Search::kLengths1) check_clouds(call, shape.without_last(2));
  require_square_to_exclude_self(call, shape);
  return shape;
}

void check_limit(const Call& call, std::string_view name) {
  const double limit = call.attribute<double>(name);
  if (std::isnan(limit)) fail<ValueError>(call.name, name, " must not be NaN");
  if (limit < 0 && metric_of(call).is_never_negative)
    fail<ValueError>(call.name, name, " must be 0 or more, got ", limit);
}

void check_within(const Call& call) {
  if (call.value("r").index() == 0) fail<ValueError>(call.name, "the attribute r is missing");
  const Dims rows = check_search(call).without_last(1);
  check_limit(call, "r");
  const OptionalSpec* const radii = radii_of(call);
  if (radii != nullptr &&
      (radii->value().rank() == 0 || broadcast_shapes(rows, radii->value().shape) != rows))
    fail<ValueError>(call.name, "r must be one number or have one for each query, shape ", rows,
                     ", got ", radii->value().shape);
}

void require_starts(const Call& call, const TensorSpec& starts, const Dims& pairs) {
  const Dims shape = {saturating_add(TensorSpec(call.dtype, pairs.without_last(1)).count(), 1)};
  if (starts.shape != shape)
    fail<ValueError>(call.name, "starts must have one more entry than x1 has rows, shape ", shape,
                     ", got ", starts.shape);
}

Planned plan_search(const Call& call, std::shared_ptr<const Consumer> consumer,
                    std::optional<double> limit) {
  if (const auto& index = call.input(Search::kPoints).index; index && index->segments)
    return plan_segments(call, consumer,
                         [&](const Call& part) { return search_of(part, consumer, limit); });
  const Search search = search_of(call, std::move(consumer), limit);
  return call.backend->search(search, StepsOfCall(call, search.metric));
}

Planned plan_sparse_matrix(const Call& call) {
  struct Matrix : ListConsumer {
    Matrix() : ListConsumer({.fills_matrix = true}) {}
    void close(std::span<Query> /*queries*/, const HostOperands& /*operands*/) const override {}
  };
  const auto rows_of = [&](size_t input) { return call.input(input).shape.from_end(2); };
  if (!sparse_form(chosen_metric(call), points_of(call)) || 8 * rows_of(0) >= rows_of(1))
    return plan_search(call, std::make_shared<Matrix>(), {});
  // Making postings costs more than a few searches, so they are made of the shorter side. The
  // metrics that have them are symmetric, to the last bit.
  Call exchanged = call;
  std::swap(exchanged.inputs[0], exchanged.inputs[1]);
  TensorSpec& out = exchanged.outputs[0].value();
  for (Dims* const dims : {&out.shape, &out.byte_strides}) *dims = {(*dims)[1], (*dims)[0]};
  return plan_search(exchanged, std::make_shared<Matrix>(), {});
}

bool has_cut_points(const Call& call) {
  return call.inputs.size() > Search::kOffsets2 &&
         (call.inputs[Search::kLengths2] || call.inputs[Search::kOffsets2]);
}

ConstView indexed(const ConstView& points, Items<Attribute> attributes, std::optional<DType> dtype,
                  const Machine& machine, const RunOptions& options,
                  std::shared_ptr<const void> owner) {
  const DefaultFloatMode mode;
  Schema schema = ops::nearest().schema();
  schema.name = "Index";
  schema.inputs[0].name = schema.inputs[1].name = "points";
  schema.shape_rule = [](const Call& call) {
    require_rows(call.name, "points", call.input(0).shape);
    check_search(call);
    return std::vector<OptionalSpec>(2);
  };
  // The structure is chosen for searches like this one.
  constexpr Consumer::Demand kUsual{.k = 8, .seeks_nearest = true};
  std::vector<Attribute> all(attributes.begin(), attributes.end());
  all.push_back({"k", kUsual.k});
  Call call = check_call(schema, {points.spec, points.spec}, all, {}, dtype);
  const std::unique_ptr<const Backend> backend = backend_for(call.name, call.device(), machine);
  call.backend = backend.get();
  call.keeps_integers =
      backend->traits().prepares_points && has_long_integers(call, points.data, options);
  const Search search = search_of(call, std::make_shared<ListConsumer>(kUsual), {});
  ConstView operand = points;
  operand.spec.index = std::make_shared<const IndexOfMetric>(IndexOfMetric{
      {points, std::move(owner), call.dtype, call.keeps_integers,
       backend->prepare(search, StepsOfCall(call, search.metric), points.data, options),
       sparse_rows_of(points.spec)},
      chosen_metric(call),
      method_of(call)});
  return operand;
}

}  // namespace lanefold::detail
