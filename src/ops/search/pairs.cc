// All pairs of one set of points within r, in open space or a periodic cell.
#include "lanefold/detail/ops/pairs.h"

#include "metrics/minkowski/minkowski.h"
#include "operator/checks.h"
#include "ops/search/search.h"
#include "schedule/pair_list.h"

namespace lanefold {
namespace detail {
namespace {

// In the order of the outputs that follow the count.
constexpr std::string_view kQuantities = "ijdDS";
constexpr std::array<const char*, 5> kNeeds = {"needs_i", "needs_j", "needs_d", "needs_D",
                                               "needs_S"};

// The call of a search that stands for this call, under its name.
Call search_call(const Call& call, const PairList::Among& among) {
  const Schema& schema = made_once([] {
    Schema renamed = ops::count_within().schema();
    renamed.name = "pairs";
    return renamed;
  });
  const bool has_cell = call.inputs[PairList::kCell].has_value();
  const int64_t method = call.attribute<int64_t>("method");
  // Images are many, and have few features.
  const bool takes_tree = has_cell && method == static_cast<int64_t>(SearchMethod::kAuto);
  Call search =
      check_call(schema, among.inputs,
                 {{"p", call.value("p")},
                  {"root", call.value("root")},
                  {"metric", call.value("metric")},
                  {"r", among.r},
                  {"exclude_self", among.exclude_self},
                  {"method", takes_tree ? static_cast<int64_t>(SearchMethod::kTree) : method}},
                 {}, has_cell ? DType::kFloat64 : call.dtype);
  search.backend = call.backend;
  return search;
}

void check_cell(const Call& call, int64_t features) {
  const OptionalSpec& offsets = call.inputs[PairList::kOffsets];
  const auto is_for_clouds = [&](const Dims& given, const Dims& one) {
    return given == one || (offsets && given == appended({offsets->count() - 1}, one));
  };
  if (features < 1 || features > spatial::kMostCellFeatures)
    fail<ValueError>(call.name, "a cell needs points of 1 to 3 features, got ", features);
  const Dims sides = {features};
  const Dims square = {features, features};
  if (const Dims& shape = call.input(PairList::kCell).shape;
      !is_for_clouds(shape, sides) && !is_for_clouds(shape, square))
    fail<ValueError>(call.name, "cell must have shape ", square, " or ", sides,
                     ", or with offsets one such for each cloud, got ", shape);
  if (const OptionalSpec& flags = call.inputs[PairList::kPeriodic];
      flags && flags->rank() != 0 && !is_for_clouds(flags->shape, sides))
    fail<ValueError>(call.name, "periodic must be one flag or have shape ", sides,
                     ", or with offsets one such for each cloud, got ", flags->shape);
  const auto* const metric = std::get_if<Metric>(&call.value("metric"));
  const bool is_named = metric != nullptr && metric->choice().family != nullptr;
  if (!call.attribute<bool>("root"))
    fail<ValueError>(call.name, "with a cell the metric must be Euclidean, got root = false");
  if (is_named ? *metric != norm_metric(2, true) : call.attribute<double>("p") != 2)
    fail<ValueError>(
        call.name, "with a cell the metric must be Euclidean, got ",
        is_named ? std::string(metric->name()) : join("p = ", call.attribute<double>("p")));
}

std::vector<OptionalSpec> pairs_outputs(const Call& call) {
  const TensorSpec& points = call.input(PairList::kPoints);
  if (points.rank() != 2)
    fail<ValueError>(call.name, "x must have shape (N, M), got ", points.shape,
                     "; pack several clouds, and give their offsets");
  if (points.shape[0] > INT32_MAX)
    fail<ValueError>(call.name, "x must have at most 2^31 - 1 rows, got ", points.shape[0]);
  if (const OptionalSpec& offsets = call.inputs[PairList::kOffsets];
      offsets && (offsets->rank() != 1 || offsets->count() == 0))
    fail<ValueError>(call.name,
                     "offsets needs one row number more than there are clouds, got shape ",
                     offsets->shape);
  if (sparse_rows_of(points) && (call.inputs[PairList::kCell] || call.attribute<bool>("needs_D") ||
                                 call.attribute<bool>("needs_S")))
    fail<TypeError>(call.name, "a cell, and the quantities D and S, need dense points");
  if (call.inputs[PairList::kCell]) check_cell(call, points.shape[1]);
  if (call.value("r").index() == 0) fail<ValueError>(call.name, "the attribute r is missing");
  metric_of(call);
  search_call(call, {{points, points}, call.attribute<double>("r"), true});
  const int64_t capacity = call.attribute<int64_t>("capacity");
  if (capacity < 0) fail<ValueError>(call.name, "capacity must be 0 or more, got ", capacity);
  std::vector<OptionalSpec> outputs = {TensorSpec(DType::kInt64, {})};
  for (const char* const flag : kNeeds) {
    const size_t output = outputs.size();
    const Dims shape =
        output < PairList::kVectors ? Dims{capacity} : Dims{capacity, points.shape[1]};
    outputs.push_back(call.attribute<bool>(flag)
                          ? OptionalSpec({call.schema->output_dtype(call.dtype, output), shape})
                          : std::nullopt);
  }
  return outputs;
}

Planned plan_pairs(const Call& call) {
  const double r = call.attribute<double>("r");
  return call.backend->pair_list(
      {.inputs = call.inputs,
       .outputs = call.outputs,
       .dtype = call.dtype,
       .r = r,
       .limit = largest_kept(r, call.dtype),
       .half = call.attribute<bool>("half"),
       .plan_keeping =
           [call](const PairList::Among& among, const Consumer::Demand& demand) {
             return keeping_integers([&](const Call& search) {
               return plan_keeping(search, demand);
             })(search_call(call, among));
           },
       .plan_counts =
           [call](const PairList::Among& among) {
             return keeping_integers(plan_counts)(search_call(call, among));
           }});
}

Schema pairs_schema() {
  using Kind = AttributeSchema::Kind;
  std::vector<AttributeSchema> attributes = {{"r", Kind::kReal, {}},
                                             flag_attribute("half", false),
                                             method_attribute(),
                                             {"capacity", Kind::kInteger, int64_t{0}}};
  for (size_t i = 0; i < kNeeds.size(); ++i) attributes.push_back(flag_attribute(kNeeds[i], i < 3));
  return {.inputs = {maybe_sparse("x", "NM"), typed("cell", DType::kFloat64, "", true),
                     typed("periodic", DType::kBool, "", true),
                     typed("offsets", DType::kInt64, "", true)},
          .outputs = {"count", "i", "j", "d", "D", "S"},
          .attributes = metric_attributes(attributes),
          .dtypes = kFloats,
          .shape_rule = pairs_outputs,
          .output_dtype = [](DType dtype, size_t output) {
            if (output == PairList::kShifts) return DType::kInt32;
            return output < PairList::kDistances ? DType::kInt64 : dtype;
          }};
}

}  // namespace
}  // namespace detail

LANEFOLD_PLANNED(pairs, pairs_schema(), plan_pairs);

Pairs pairs(const ConstView& x, double r, std::string_view quantities,
            const PairsOptions& options) {
  using namespace detail;
  if (quantities.find_first_not_of(kQuantities) != std::string_view::npos)
    fail<ValueError>("pairs", "quantities must be letters of ", kQuantities, ", got '", quantities,
                     "'");
  std::vector<Attribute> attributes = attributes_from(options, {{"r", r}, {"half", options.half}});
  for (size_t i = 0; i < kNeeds.size(); ++i)
    attributes.push_back({kNeeds[i], quantities.find(kQuantities[i]) != std::string_view::npos});
  const std::array<OptionalInput, 4> inputs = {x, options.cell, options.periodic, options.offsets};
  KeptPairs kept;
  ops::pairs()(inputs, attributes, {.progress = options.progress, .kept = &kept});
  attributes.push_back({"capacity", kept.total()});
  // The second run only writes, so its reports repeat the first one's last.
  const Progress writing = [&](int64_t /*done*/, int64_t total) {
    return !options.progress || options.progress(total, total);
  };
  const auto found = ops::pairs()(inputs, attributes, {.progress = writing, .kept = &kept});
  return {kept.total(), found[1], found[2], found[3], found[4], found[5]};
}

}  // namespace lanefold
