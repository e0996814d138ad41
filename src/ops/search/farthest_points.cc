// An even sample of each cloud. Packed clouds give packed results, and so have their own operator.
#include "lanefold/detail/ops/sampling.h"
#include "metrics/engine/embeddings.h"
#include "metrics/minkowski/minkowski.h"
#include "operator/moves.h"
#include "ops/search/search.h"
#include "schedule/sampling.h"

namespace lanefold {
namespace detail {
namespace {

// By SampleClouds::Operand.
constexpr std::array<const char*, 5> kSamplingInputs = {"x", "lengths", "offsets", "sample_offsets",
                                                        "starts"};

Schema sampling_schema(bool is_packed) {
  using enum SampleClouds::Operand;
  const auto table = [](SampleClouds::Operand operand, const char* core) {
    return typed(kSamplingInputs[operand], DType::kInt64, core, operand != kOffsets);
  };
  constexpr auto kInteger = AttributeSchema::Kind::kInteger;
  std::vector<AttributeSchema> attributes = {
      {"k", kInteger, {}}, {"start", kInteger, int64_t{0}}, method_attribute()};
  if (is_packed) attributes.push_back({"total", kInteger, {}});
  const InputSchema points = converted("x", "PM");
  const char* const core = is_packed ? "T" : "k";
  return {.inputs = is_packed ? std::vector{points, table(kOffsets, "S"),
                                            table(kSampleOffsets, "S"), table(kStarts, "B")}
                              : std::vector{points, table(kLengths, ""), table(kStarts, "")},
          .outputs = {"dist", "index"},
          .attributes = metric_attributes(attributes),
          .dtypes = kFloats,
          .output_cores = {core, core},
          .output_dtype = kDistancesAndIndices,
          .autocast = Schema::Autocast::kAlways};
}

// All but the search and the results.
Sampling inputs_of(const Call& call) {
  Sampling sampling{.search = {}};
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const auto operand =
        std::ranges::find(kSamplingInputs, call.schema->inputs[i].name) - kSamplingInputs.begin();
    sampling.specs[operand] = call.inputs[i];
    sampling.places[operand] = static_cast<int64_t>(i);
  }
  sampling.clouds.k = call.attribute<int64_t>("k");
  sampling.clouds.start = call.attribute<int64_t>("start");
  return sampling;
}

// Returns the shape of the clouds.
Dims check_packed(const Call& call, const Sampling& given) {
  const Dims& points = call.input(0).shape;
  const Dims& offsets = given.spec(SampleClouds::kOffsets).shape;
  if (points.size() != 2)
    fail<ValueError>(call.name, "with offsets, x must have shape (N, M), got ", points);
  if (offsets.size() != 1 || offsets[0] == 0)
    fail<ValueError>(
        call.name, "offsets needs one row number more than there are clouds, got shape ", offsets);
  const OptionalSpec& ends = given.specs[SampleClouds::kSampleOffsets];
  if (ends && ends->shape != offsets)
    fail<ValueError>(call.name, "k must be one number, or have one for each of the ",
                     offsets[0] - 1, " clouds, got sample offsets of shape ", ends->shape);
  const int64_t total = call.attribute<int64_t>("total");
  if (ends ? total < 0 || total > points[0]
           : total != saturating_mul(offsets[0] - 1, given.clouds.k))
    fail<ValueError>(call.name, "the total of k must count the samples of all clouds, and be at ",
                     "most the ", points[0], " rows of x, got ", total);
  return {offsets[0] - 1};
}

void check_sampling(const Call& call) {
  points_of(call);
  metric_of(call);
  if (method_of(call) == SearchMethod::kScreen)
    fail<ValueError>(call.name, "method must be auto, brute or tree, got screen");
  const Sampling given = inputs_of(call);
  const int64_t points = call.input(0).shape.from_end(2);
  if (points > INT32_MAX)
    fail<ValueError>(call.name, "x must have at most 2^31 - 1 rows, got ", points);
  if (given.clouds.k < 0 || given.clouds.k > points)
    fail<ValueError>(call.name, "k must be from 0 to the ", points, " rows of x, got ",
                     given.clouds.k);
  const Dims clouds = given.specs[SampleClouds::kOffsets] ? check_packed(call, given)
                                                          : call.input(0).shape.without_last(2);
  for (const auto table : {SampleClouds::kLengths, SampleClouds::kStarts}) {
    const OptionalSpec& spec = given.specs[table];
    if (spec && broadcast_shapes(clouds, spec->shape) != clouds)
      fail<ValueError>(call.name, table == SampleClouds::kStarts ? "start" : "lengths",
                       " must have one entry for each cloud, shape ", clouds, ", got ",
                       spec->shape);
  }
}

Sampling sampling_of(const Call& call) {
  Sampling sampling = inputs_of(call);
  for (const int output : {0, 1}) {
    sampling.specs[SampleClouds::kDistances + output] = call.outputs[output];
    sampling.places[SampleClouds::kDistances + output] = output;
  }
  sampling.find_clouds();
  const TensorSpec& points = call.input(0);
  Search& search = sampling.search;
  search = search_under(call, std::make_shared<ListConsumer>(Consumer::Demand{}),
                        appended(points.shape.without_last(1), {sampling.clouds.points}));
  search.specs[Search::kQueries] = search.specs[Search::kPoints] = points;
  search.clouds.rows = sampling.clouds.k;
  search.clouds.columns = sampling.clouds.points;
  return sampling;
}

// Samples unit rows, which are made once here. The metric would make them again for each sample.
Planned plan_on_unit_rows(const Call& call, const BoundMetric& metric) {
  const PairSteps steps(call, metric);
  const Dims& shape = call.input(0).shape;
  const Dims rows = appended(shape.without_last(1), {1});
  auto slabs = std::make_unique<Slabs>(metric.name, rows);
  const Window units = slabs->keep(steps.computed(), shape, Role::kRowPoints);
  auto formula = std::make_shared<MetricFormula>(*metric.formula);
  formula->distance = formula->unit_row;
  slabs->each(choose_slab(rows, steps.distance_limits()), [&](Script& script) {
    StagedMetric(formula).rows(steps, script, script.part(input_window(call, 0, Role::kRowPoints)),
                               script.part(units));
  });
  slabs->once([&](Script& script) {
    const Window results = output_window(call, 0, Role::kFixed);
    const Window distances = script.temporary(steps.computed(), results.spec.shape);
    std::vector<Window> inputs = {units};
    for (size_t i = 1; i < call.inputs.size(); ++i)
      inputs.push_back(call.inputs[i] ? input_window(call, i, Role::kFixed) : Window{});
    Call inner = call;
    inner.inputs[0] = units.spec;
    inner.outputs[0] = distances.spec;
    inner.dtype = steps.computed();
    inner.keeps_integers = false;
    Sampling sampling = sampling_of(inner);
    sampling.search.metric = half_squared_chord(inner.dtype);
    sampling.search.embedding = chord_embedding(points_of(inner));
    script.add(call.backend->sample(sampling, *steps_of(inner, sampling.search.metric)), inputs,
               {distances, output_window(call, 1, Role::kFixed)});
    steps.convert(script, distances, results);
  });
  return slabs;
}

Planned plan_sampling(const Call& call) {
  const Sampling sampling = sampling_of(call);
  const BoundMetric& metric = sampling.search.metric;
  if (metric.formula != nullptr && metric.formula->unit_row != kAbsent && sampling.pairs() != 0 &&
      metric.formula->type == compute_dtype(call.dtype))
    return plan_on_unit_rows(call, metric);
  return call.backend->sample(sampling, *steps_of(call, metric));
}

}  // namespace
}  // namespace detail

LANEFOLD_PLANNED(farthest_points, sampling_schema(false), check_sampling,
                 keeping_integers(plan_sampling));
LANEFOLD_PLANNED(farthest_points_packed, sampling_schema(true), check_sampling,
                 keeping_integers(plan_sampling));

Neighbours farthest_points(const ConstView& x, int64_t k, const FarthestOptions& options) {
  using namespace detail;
  constexpr const char* kName = "farthest_points";
  std::vector<Attribute> attributes =
      attributes_from(options, {{"k", k}, {"start", options.start}});
  const auto run = [&](const Operator& op, Items<OptionalInput> inputs) {
    const auto results = op(inputs, attributes, {.progress = options.progress});
    return Neighbours{results[0].value(), results[1].value()};
  };
  if (options.offsets ? options.lengths.has_value() : options.sample_offsets.has_value())
    fail<ValueError>(kName, "clouds come either padded, with lengths, or packed, with offsets");
  if (!options.offsets) return run(ops::farthest_points(), {x, options.lengths, options.starts});
  int64_t total = saturating_mul(std::max<int64_t>(options.offsets->spec.count() - 1, 0),
                                 std::max<int64_t>(k, 0));
  if (const OptionalInput& ends = options.sample_offsets;
      ends && ends->spec.dtype == DType::kInt64 && ends->spec.rank() == 1 &&
      ends->spec.count() > 0) {
    const std::byte* const last =
        bytes_of(ends->data) + ((ends->spec.count() - 1) * ends->spec.byte_strides[0]);
    total = backend_for(kName, ends->spec.device)->read(reinterpret_cast<const int64_t*>(last));
  }
  attributes.push_back({"total", total});
  // Errors name the function that was called.
  const Operator& packed = made_once([] {
    return built_in(kName, sampling_schema(true), check_sampling, keeping_integers(plan_sampling));
  });
  return run(packed, {x, options.offsets, options.sample_offsets, options.starts});
}

}  // namespace lanefold
