#include "backend/cpu/nearest/plan.h"
#include "backend/cuda/moves/slab_args.h"
#include "backend/cuda/tiling.h"
#include "lanefold/ops/fused.h"
#include "metrics/minkowski/norm_call.h"
#include "metrics/minkowski/norm_kernels.h"
#include "operator/moves.h"
#include "operator/pair_shapes.h"
#include "operator/steps/steps.h"

namespace lanefold {
namespace detail {
namespace {

using Role = Window::Role;

std::vector<OptionalSpec> knn_outputs(const Call& call) {
  forward_norm(call);
  Dims shape = countable_pair_shape(call.name, call.input(0).shape, call.input(1).shape);
  const int64_t k = call.attribute<int64_t>(2);
  const int64_t points = shape.from_end(1);
  if (k < 0 || k > points)
    fail<ValueError>(call.name, "k must be from 0 to the ", points, " rows of x2, got ", k);
  if (call.attribute<bool>(3) && shape.from_end(2) != points) {
    fail<ValueError>(call.name, "exclude_self needs as many rows in x1 as in x2, got ",
                     call.input(0).shape, " and ", call.input(1).shape);
  }
  if (call.attribute<bool>(3) && k == points)
    fail<ValueError>(call.name, "with exclude_self, k must be below the ", points,
                     " rows of x2, got ", k);
  shape[shape.size() - 1] = k;
  return {TensorSpec(call.dtype, shape), TensorSpec(DType::kInt64, shape)};
}

void select(const Call& call, Script& script, const Window& slab, const Window& distances,
            const Window& indices) {
  const Dims& extents = script.extents();
  cuda::SelectArgs args{};
  args.k = call.attribute<int64_t>(2);
  args.exclude_self = call.attribute<bool>(3);
  args.slab_rows = extents.from_end(2);
  args.slab_columns = extents.from_end(1);
  args.rows = slab.spec.count() / args.slab_columns;
  const cuda::SlabKernels& kernels = cuda::compiled_slab_kernels;
  const cuda::Launch launch{
      "select", slab.spec.dtype == DType::kFloat64 ? kernels.select_double : kernels.select_float,
      args.rows};
  require_kernel(call.name, launch.kernel);
  script.add(
      [=](const SlabPosition& at) {
        cuda::SelectArgs aimed = args;
        aimed.slab = at[slab];
        aimed.distances = at[distances];
        aimed.indices = at[indices];
        aimed.first_row = at.origin.from_end(2);
        aimed.first_column = at.origin.from_end(1);
        launch(&aimed, at.args.options.stream);
      },
      summary_of(launch));
}

std::unique_ptr<Executable> plan_on_gpu(const Call& call, const NormChoice& norm,
                                        const Machine& machine) {
  const SlabSteps steps(call, norm, call.input(0).shape.from_end(1), machine);
  const Dims shape = pair_shape(call.name, call.input(0).shape, call.input(1).shape);
  auto slabs = std::make_unique<Slabs>(norm.name(), shape);
  const int64_t k = call.attribute<int64_t>(2);
  slabs->each(steps.wide_slab(shape, k), [&](Script& script) {
    Dims lists = script.extents();
    lists[lists.size() - 1] = k;
    const Window distances = script.temporary(steps.computed(), lists);
    const Window indices = script.temporary(DType::kInt64, lists);
    const Window slab =
        steps.distances(script, script.part(input_window(call, 0, Role::kRowPoints)),
                        script.part(input_window(call, 1, Role::kColumnPoints)), steps.computed());
    select(call, script, slab, distances, indices);
    script.begin(Script::Sweep::kOnce);
    steps.convert(script, distances, script.part(output_window(call, 0, Role::kRowPoints)));
    steps.convert(script, indices, script.part(output_window(call, 1, Role::kRowPoints)));
  });
  return slabs;
}

std::unique_ptr<Executable> plan_knn(const Call& call, const Machine& machine) {
  const NormChoice norm = forward_norm(call);
  if (has_no_outputs(call)) return plan_zeros(norm.name(), call, machine);
  if (machine.gpu) return plan_on_gpu(call, norm, machine);
  return plan_nearest(norm.name(),
                      {&call.input(0), &call.input(1), &call.output(0), &call.output(1)},
                      call.attribute<bool>(3), norm.root() ? norm.p() : 1,
                      distance_kernels(norm, machine.target), machine);
}

}  // namespace
}  // namespace detail

const Operator& ops::knn() {
  using Kind = AttributeSchema::Kind;
  return detail::made_once([] {
    return Operator({.name = "knn",
                     .inputs = {detail::converted("x1"), detail::converted("x2")},
                     .outputs = {"dist", "index"},
                     .attributes = detail::norm_attributes(
                         {{"k", Kind::kInteger, {}}, {"exclude_self", Kind::kBool, false}}),
                     .dtypes = kFloats,
                     .shape_rule = detail::knn_outputs},
                    detail::plan_knn);
  });
}

}  // namespace lanefold
