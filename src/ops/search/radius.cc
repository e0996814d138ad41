// The result's size depends on the data, so one operator counts, and another fills in the rows.
// On the host the first can keep the pairs, and the second then only sorts them.
#include "operator/moves.h"
#include "ops/search/search.h"
#include "ops/search/sorted_lists.h"

namespace lanefold {
namespace detail {
namespace {

Schema starts_schema() {
  Schema schema = ops::count_within().schema();
  schema.outputs = {"starts"};
  schema.output_cores = {"S"};
  return schema;
}

// Each row's count goes to the entry after its own, where the running totals then replace it.
Planned plan_starts(const Call& call) {
  const int64_t stride = call.output(0).byte_strides[0];
  TensorSpec counts =
      TensorSpec(DType::kUInt8, pair_shape(call, 0).without_last(1)).on(call.device());
  counts.dtype = DType::kInt64;
  for (int axis = 0; axis < counts.rank(); ++axis)
    counts.byte_strides[axis] = counts.count() != 0 ? counts.byte_strides[axis] * stride : 0;
  Call for_counts = call;
  for_counts.outputs = {counts};
  Planned counting = plan_counts(std::move(for_counts));
  Planned summing = call.backend->move(RunningTotals{nullptr, stride, counts.count()});
  Outline outline{counting->summary(), counting->workspace_bytes(), counting->pairs()};
  include(outline.summary, summing->summary());
  Planned keeping;
  const IndexedPoints* const index = call.input(Search::kPoints).index.get();
  if (call.backend->traits().prepares_points && (index == nullptr || !index->segments) &&
      call.input(Search::kPoints).shape.from_end(2) <= KeptPairs::kMostColumns) {
    keeping = plan_keeping(call);
    outline.workspace_bytes = std::max(outline.workspace_bytes, keeping->workspace_bytes());
  }
  const KeptPairs::Sizes sizes{size_of(compute_dtype(call.dtype)), size_of(call.dtype) + 8};
  return planned(std::move(outline), [counting = std::move(counting), summing = std::move(summing),
                                      keeping = std::move(keeping), rows = counts.count(), sizes,
                                      stride](const RunArgs& args) {
    std::byte* const first = bytes_of(args.outputs[0]) + stride;
    KeptPairs* const kept = keeping ? args.options.kept : nullptr;
    if (kept != nullptr) {
      kept->start(rows, sizes);
      keeping->run({args.inputs, {}, args.workspace, args.options});
    }
    if (kept != nullptr && kept->finish()) {
      for (int64_t row = 0; row < rows; ++row)
        write_at(first + (row * stride), kept->rows()[row].count);
    } else {
      counting->run({args.inputs, {first}, args.workspace, args.options});
    }
    summing->run(args);
  });
}

// Rows of different lengths, laid end to end as `starts` says.
class CompressedRows : public SortedLists {
 public:
  explicit CompressedRows(const Call& call)
      : SortedLists(call, {.k = call.attribute<int64_t>("total"), .kept = Demand::Kept::kMayRead}),
        start_stride_(call.input(Search::kStarts).byte_strides[0]) {}

  void open(Query& query, const HostOperands& operands) const override {
    const std::byte* const entry = operands.data[Search::kStarts] + (query.number * start_stride_);
    const auto start = read_at<int64_t>(entry);
    query.places = read_at<int64_t>(entry + start_stride_) - start;
    if (query.places == 0) return;
    for (const size_t i : {0, 1}) query.results[i] += start * strides_[i];
  }

 private:
  int64_t start_stride_;
};

void check_radius(const Call& call) {
  check_within(call);
  require_starts(call, call.input(Search::kStarts), pair_shape(call, 0));
  if (const int64_t total = call.attribute<int64_t>("total"); total < 0)
    fail<ValueError>(call.name, "total must be 0 or more, got ", total);
}

Planned plan_radius(const Call& call) {
  return plan_search(call, std::make_shared<CompressedRows>(call), call.attribute<double>("r"));
}

// Each of the two passes is half of the work.
Progress half_of(const Progress& progress, int64_t pass) {
  if (!progress) return nullptr;
  return [&progress, pass](int64_t done, int64_t total) {
    return progress(((pass * total) + done) / 2, total);
  };
}

}  // namespace
}  // namespace detail

LANEFOLD_PLANNED(radius_starts, starts_schema(), check_within, keeping_integers(plan_starts));

LANEFOLD_PLANNED(radius,
                 {.inputs = within_inputs(true),
                  .outputs = {"dist", "index"},
                  .attributes = search_attributes({{"r", AttributeSchema::Kind::kReal, {}},
                                                   {"total", AttributeSchema::Kind::kInteger, {}}}),
                  .dtypes = kFloats,
                  .output_cores = {"T", "T"},
                  .output_dtype = kDistancesAndIndices,
                  .autocast = Schema::Autocast::kAlways},
                 check_radius, keeping_integers(plan_radius));

NeighbourRows radius(const ConstView& x1, const ConstView& x2, double r,
                     const RadiusOptions& options) {
  using namespace detail;
  // Errors name the function that was called.
  const Operator& counting = made_once([] {
    return built_in("radius", starts_schema(), check_within, keeping_integers(plan_starts));
  });
  std::vector<OptionalInput> inputs = search_operands("radius", x1, x2, options);
  inputs.push_back(options.radii);
  std::vector<Attribute> attributes = attributes_from(options, {{"r", r}});
  KeptPairs kept;
  const Tensor starts =
      counting(inputs, attributes, {.progress = half_of(options.progress, 0), .kept = &kept})[0]
          .value();
  const std::unique_ptr<const Backend> backend = backend_for("radius", starts.spec.device);
  const int64_t total =
      backend->read(static_cast<const int64_t*>(starts.data) + starts.spec.count() - 1);
  backend->require_room(total, 8 + (kFloats.contains(x1.spec.dtype) ? size_of(x1.spec.dtype) : 8));
  inputs.emplace(inputs.end() - 1, starts);
  attributes.push_back({"total", total});
  const auto results =
      ops::radius()(inputs, attributes, {.progress = half_of(options.progress, 1), .kept = &kept});
  return {results[0].value(), results[1].value(), starts};
}

}  // namespace lanefold
