#include "lanefold/detail/ops/kernel_matmul.h"

#include <limits>

#include "metrics/engine/pair_shapes.h"
#include "operator/built_in.h"
#include "operator/checks.h"
#include "ops/pair_reduce/pair_reduce.h"

namespace lanefold {
namespace detail {
namespace {

enum Input : uint8_t { kRowPoints, kColumnPoints, kValues, kLengthscales };

void check_lengthscale(std::string_view op, double value, DType dtype) {
  if (!(value > 0 && value < HUGE_VAL))
    fail<ValueError>(op, "lengthscale must be finite and above 0, got ", value);
  if (dtype == DType::kFloat64
          ? value < std::numeric_limits<double>::min()
          : value < std::numeric_limits<float>::min() || value > std::numeric_limits<float>::max())
    fail<ValueError>(op, "lengthscale must be a normal number of ", compute_dtype(dtype), ", got ",
                     value);
}

void check_grid(const Call& call) {
  const auto kernel = call.attribute<int64_t>("kernel");
  if (kernel != static_cast<int64_t>(KernelFunction::kGaussian))
    refuse_method(call, join("it needs the gaussian kernel, got ", kKernelNames[kernel]));
  if (const int64_t features = call.input(kRowPoints).shape.from_end(1);
      features < 1 || features > 3)
    refuse_method(call, join("it takes 1 to 3 features, got ", features));
}

Dims checked_shape(const Call& call) {
  checked_choice(call, "kernel", kKernelNames);
  check_lengthscale(call.name, call.attribute<double>("lengthscale"), call.dtype);
  const Dims pairs = pair_shape(call, kRowPoints);
  require_square_to_exclude_self(call, pairs);
  const Dims& values = call.input(kValues).shape;
  if (values.size() < 2 || values.from_end(2) != pairs.from_end(1)) {
    fail<ValueError>(call.name, "values must have a row for each of the ", pairs.from_end(1),
                     " rows of x2, got shape ", values);
  }
  if (const OptionalSpec& scales = call.inputs[kLengthscales]) {
    const int64_t features = call.input(kRowPoints).shape.from_end(1);
    if (scales->rank() == 0 ||
        (scales->shape.from_end(1) != 1 && scales->shape.from_end(1) != features)) {
      fail<ValueError>(call.name, "lengthscale must be one number, or one for each of the ",
                       features, " features, got shape ", scales->shape);
    }
    if (call.attribute<double>("lengthscale") != 1)
      fail<ValueError>(call.name, "lengthscale must keep its default beside lengthscales");
  }
  if (sum_method_of(call) == SumMethod::kGrid) check_grid(call);
  const Dims batch = batch_shape(call, first_table(call));
  check_clouds(call, batch);
  return countable_pairs(call.name, appended(batch, std::span(pairs).last(2)));
}

// A plan that checks the array of lengthscales, and then runs `rest`.
Planned after_checking(const Call& call, const Dims& shape, Planned rest) {
  const Steps steps(call);
  Planned check = plan_slabs("", shape, shape, [&](Script& script) {
    const Window given = input_window(call, kLengthscales, Role::kFixed);
    const Window dense = script.temporary(steps.computed(), given.spec.shape);
    steps.convert(script, given, dense);
    const int64_t count = dense.spec.count();
    const auto check_all = [count, dtype = steps.computed()](const std::byte* values) {
      for (int64_t i = 0; i < count; ++i, values += size_of(dtype))
        check_lengthscale("kernel_matmul", read_real(values, dtype), dtype);
    };
    script.add(call.backend->inspect(count * size_of(steps.computed()), check_all), {dense}, {});
  });
  Outline outline{rest->summary(), std::max(rest->workspace_bytes(), check->workspace_bytes()),
                  rest->pairs()};
  include(outline.summary, check->summary());
  return planned(std::move(outline),
                 [check = std::move(check), rest = std::move(rest)](const RunArgs& args) {
                   check->run(args);
                   rest->run(args);
                 });
}

Planned plan(const Call& call) {
  graph::PairFormula formula;
  PairArrays arrays{pairing_of(call, checked_shape(call))};
  arrays.insists_on_grid = arrays.method == SumMethod::kGrid;
  const auto row_of = [&](graph::Side side, Input input) {
    Window window =
        input_window(call, input, side == graph::kRowSide ? Role::kRowPoints : Role::kColumnPoints);
    if (input == kLengthscales) window = window.with_axis(2);
    const graph::Term row = arrays.add(formula, side, window);
    return input == kLengthscales && row.length() == 1 ? row[0] : row;
  };
  const graph::Term u = row_of(graph::kRowSide, kRowPoints);
  const graph::Term v = row_of(graph::kColumnSide, kColumnPoints);
  const graph::Term values = row_of(graph::kColumnSide, kValues);
  const bool has_scales = call.inputs[kLengthscales] && call.input(kLengthscales).count() != 0;
  if (!has_scales) arrays.numbers = {call.attribute<double>("lengthscale")};
  // A captured device graph cannot throw, so there a bad lengthscale makes the results NaN.
  const auto scales_of = [&](graph::Side side) {
    const graph::Term given = row_of(side, kLengthscales);
    return where(given > 0 && isfinite(given), given, NAN);
  };
  const graph::Term scale = has_scales ? scales_of(graph::kRowSide) : formula.add_number();
  const graph::Term column_scale =
      has_scales && scale.length() == 0 ? scales_of(graph::kColumnSide) : scale;
  const auto kernel = static_cast<KernelFunction>(call.attribute<int64_t>("kernel"));
  formula.width = values.length();
  formula.is_vector = true;
  formula.pieces = {{masked(kernel_entry(kernel, u, v, scale, column_scale), values).id(),
                     {0, 1, formula.width}}};
  Planned sums = over_clouds(call, arrays.shape,
                             plan_pair_reduce(call, formula, ReducerKind::kSum, arrays, true));
  return has_scales ? after_checking(call, arrays.shape, std::move(sums)) : std::move(sums);
}

// The same view, with a last axis of length 1.
ConstView as_column(ConstView view) {
  view.spec.shape.push_back(1);
  view.spec.byte_strides.push_back(size_of(view.spec.dtype));
  return view;
}

// Lengthscales never add axes to a batch of `batch_rank`, so they lose leading axes of length 1.
OptionalInput within_batch(const OptionalInput& scales, int batch_rank) {
  if (!scales) return scales;
  const TensorSpec& given = scales->spec;
  ConstView kept = *scales;
  kept.spec.shape = kept.spec.byte_strides = {};
  for (int axis = 0; axis < given.rank(); ++axis) {
    if (given.rank() - axis <= batch_rank + 1) {
      kept.spec.shape.push_back(given.shape[axis]);
      kept.spec.byte_strides.push_back(given.byte_strides[axis]);
    } else if (given.shape[axis] != 1) {
      fail<ValueError>("kernel_matmul", "lengthscales of shape ", given.shape,
                       " would add an axis to the result; give one for each feature");
    }
  }
  return kept;
}

}  // namespace
}  // namespace detail

LANEFOLD_PLANNED(kernel_matmul,
                 {.inputs = with_clouds({converted("x1", "PM"), converted("x2", "RM"),
                                         converted("values", "RE"),
                                         converted("lengthscales", "L", true)}),
                  .outputs = {"out"},
                  .attributes = {{"kernel", AttributeSchema::Kind::kInteger, int64_t{0}},
                                 {"lengthscale", AttributeSchema::Kind::kReal, 1.0},
                                 flag_attribute("exclude_self", false),
                                 method_attribute()},
                  .dtypes = kFloats,
                  .output_cores = {"PE"},
                  .shards = "P",
                  .autocast = Schema::Autocast::kAlways},
                 checked_shape, plan);

Tensor kernel_matmul(const ConstView& x1, const ConstView& x2, const ConstView& values,
                     const KernelOptions& options) {
  const std::array<Attribute, 4> attributes = {{{"kernel", static_cast<int64_t>(options.kernel)},
                                                {"lengthscale", options.lengthscale},
                                                {"exclude_self", options.exclude_self},
                                                {"method", static_cast<int64_t>(options.method)}}};
  const bool is_one_vector = values.spec.rank() == 1;
  const int rank = std::max({x1.spec.rank(), x2.spec.rank(), values.spec.rank(), 2});
  const std::vector<OptionalInput> inputs =
      detail::with_clouds({x1, x2, is_one_vector ? detail::as_column(values) : values,
                           detail::within_batch(options.lengthscales, rank - 2)},
                          options);
  Tensor result =
      ops::kernel_matmul()(inputs, attributes, {.progress = options.progress})[0].value();
  if (is_one_vector) {
    result.spec.shape = result.spec.shape.without_last(1);
    result.spec.byte_strides = result.spec.byte_strides.without_last(1);
  }
  return result;
}

}  // namespace lanefold
