#include "backend/cpu/map/plan.h"
#include "core/message.h"
#include "lanefold/ops/elementwise.h"
#include "operator/moves.h"
#include "operator/shapes.h"
#include "operator/steps/formulas.h"

namespace lanefold {
namespace detail {
namespace {

Dims shape_of(const Call& call) {
  const std::string names[] = {"x1", "x2"};
  return broadcast_inputs(call, names);
}

// Counted from the end, from 1, which is the same for tensors of any rank.
int vector_axis(const Call& call, const Dims& shape) {
  const Dims& x1 = call.input(0).shape;
  const Dims& x2 = call.input(1).shape;
  const auto holds_vectors = [&](int back) {
    return back <= std::min(x1.size(), x2.size()) && x1.from_end(back) == 3 &&
           x2.from_end(back) == 3;
  };
  if (const auto* const axis = std::get_if<int64_t>(call.attributes.data())) {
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

std::vector<OptionalSpec> cross_outputs(const Call& call) {
  const Dims shape = shape_of(call);
  vector_axis(call, shape);
  return {TensorSpec(call.input(0).dtype, shape)};
}

std::unique_ptr<Executable> plan_cross(const Call& call, const Machine& machine) {
  if (call.output(0).count() == 0) return plan_zeros("map", call, machine);
  const int back = vector_axis(call, call.output(0).shape);
  const DType dtype = call.input(0).dtype;
  const std::array tensors = {&call.input(0), &call.input(1), &call.output(0)};
  const bool packed = !kComplex.contains(dtype) &&
                      std::all_of(tensors.begin(), tensors.end(), [&](const auto* spec) {
                        return spec->byte_strides.from_end(back) == size_of(dtype);
                      });
  std::vector<MapOperand> operands;
  for (size_t i = 0; i < tensors.size(); ++i) {
    TensorSpec component = *tensors[i];
    component.shape[component.rank() - back] = 1;
    for (int k = 0; k < (packed ? 1 : 3); ++k)
      operands.push_back({i % 2, k * component.byte_strides.from_end(back), component});
  }
  return plan_map(call.name, packed ? cross_of_vectors(dtype) : cross_of_components(dtype),
                  operands, {}, machine);
}

}  // namespace
}  // namespace detail

const Operator& ops::cross() {
  return detail::made_once([] {
    return Operator(
        {.name = "cross",
         .inputs = {{"x1"}, {"x2"}},
         .outputs = {"out"},
         .attributes = {{"axis", AttributeSchema::Kind::kOptionalInteger, int64_t{-1}}},
         .dtypes = kFloats | kIntegers | DTypeSet{DType::kComplex64, DType::kComplex128},
         .shape_rule = detail::cross_outputs},
        detail::plan_cross);
  });
}

}  // namespace lanefold
