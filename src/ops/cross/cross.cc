#include "lanefold/detail/ops/elementwise.h"
#include "operator/built_in.h"

namespace lanefold {
namespace detail {

/// Six inputs and three outputs, one for each component.
const MapVariants& cross_of_components();
/// For real dtypes, where each vector's components are neighbours.
const MapVariants& cross_of_vectors();

namespace {

// Counted from the end, from 1, which is the same for tensors of any rank.
int vector_axis(const Call& call) {
  const Dims shape = batch_shape(call);
  const Dims& x1 = call.input(0).shape;
  const Dims& x2 = call.input(1).shape;
  const auto holds_vectors = [&](int back) {
    return back <= std::min(x1.size(), x2.size()) && x1.from_end(back) == 3 &&
           x2.from_end(back) == 3;
  };
  if (const auto* const axis = std::get_if<int64_t>(&call.value("axis"))) {
    const int back = shape.size() - checked_axis(call.name, *axis, shape);
    if (holds_vectors(back)) return back;
    fail<ValueError>(call.name, "x1 and x2 need length 3 along axis ", *axis, ", got ", x1, " and ",
                     x2);
  }
  for (int back = shape.size(); back > 0; --back) {
    if (holds_vectors(back)) return back;
  }
  fail<ValueError>(call.name, "x1 and x2 need length 3 along some axis, got ", x1, " and ", x2);
}

Planned plan_cross(const Call& call) {
  const int back = vector_axis(call);
  const std::array tensors = {&call.input(0), &call.input(1), &call.output(0)};
  std::array<int64_t, 3> strides{};
  std::ranges::transform(tensors, strides.begin(),
                         [&](const TensorSpec* spec) { return spec->byte_strides.from_end(back); });
  const bool packed =
      !kComplex.contains(call.dtype) && std::ranges::count(strides, size_of(call.dtype)) == 3;
  std::vector<TensorSpec> operands;
  for (const TensorSpec* tensor : tensors) {
    TensorSpec component = *tensor;
    component.shape[component.rank() - back] = 1;
    operands.insert(operands.end(), packed ? 1 : 3, component);
  }
  if (packed) return call.backend->map(cross_of_vectors()[call.dtype], operands, {});

  Planned map = call.backend->map(cross_of_components()[call.dtype], operands, {});
  Outline outline{.summary = map->summary(), .works_in_place = true};
  return planned(std::move(outline), [strides, map = std::move(map)](const RunArgs& args) {
    const OperandPointers data = operand_pointers(args);
    const auto at = [&](int tensor, int k) { return data[tensor] + (k * strides[tensor]); };
    map->run({{at(0, 0), at(0, 1), at(0, 2), at(1, 0), at(1, 1), at(1, 2)},
              {at(2, 0), at(2, 1), at(2, 2)},
              nullptr,
              args.options});
  });
}

}  // namespace
}  // namespace detail

LANEFOLD_PLANNED(cross,
                 {.inputs = {{"x1"}, {"x2"}},
                  .outputs = {"out"},
                  .attributes = {{"axis", AttributeSchema::Kind::kOptionalInteger, int64_t{-1}}},
                  .dtypes = kFloats | kIntegers | DTypeSet{DType::kComplex64, DType::kComplex128}},
                 vector_axis, plan_cross);

}  // namespace lanefold
