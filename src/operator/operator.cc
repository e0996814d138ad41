#include "lanefold/detail/ops/operator.h"

#include "backend/backends.h"
#include "core/message.h"
#include "core/threads/float_mode.h"
#include "operator/checks.h"
#include "operator/metric_family.h"
#include "operator/prepared_call.h"
#include "schedule/backend.h"

namespace lanefold {

using detail::fail;

const Value& Call::value(std::string_view attribute_name) const {
  return attributes[detail::attribute_index(*schema, attribute_name)];
}

Operator::Operator(Schema schema, Planner planner) : schema_(std::move(schema)) {
  if (schema_.inputs.empty() || schema_.inputs[0].optional || schema_.inputs[0].dtype ||
      schema_.inputs.size() + schema_.outputs.size() > detail::kMaxCallOperands) {
    fail<ValueError>(schema_.name, "a schema needs a required first input, and at most ",
                     detail::kMaxCallOperands, " inputs and outputs");
  }
  detail::PlanOrigin origin{schema_.name, {}, schema_.outputs, std::move(planner)};
  for (const InputSchema& input : schema_.inputs) origin.inputs.push_back(input.name);
  origin_ = std::make_shared<const detail::PlanOrigin>(std::move(origin));
}

std::vector<OptionalSpec> Operator::infer(Items<OptionalSpec> inputs,
                                          Items<Attribute> attributes) const {
  return detail::check_call(schema_, inputs, attributes, {}).outputs;
}

Plan Operator::plan(Items<OptionalSpec> inputs, Items<Attribute> attributes,
                    Items<OptionalSpec> outputs, const Machine& machine) const {
  const detail::DefaultFloatMode mode;  // Planning computes the kernels' constants.
  return plan_checked(detail::check_call(schema_, inputs, attributes, outputs), machine);
}

Plan Operator::plan_as(DType dtype, Items<OptionalSpec> inputs, Items<Attribute> attributes,
                       Items<OptionalSpec> outputs, const Machine& machine) const {
  const detail::DefaultFloatMode mode;
  return plan_checked(detail::check_call(schema_, inputs, attributes, outputs, dtype), machine);
}

Plan Operator::plan_checked(Call call, const Machine& machine) const {
  if (machine.threads < 1 || machine.l1_bytes < 1 || machine.l2_bytes < 1 ||
      machine.target > CpuTarget::kAvx512 ||
      (machine.gpu && (machine.gpu->multiprocessors < 1 || machine.gpu->l2_bytes < 1))) {
    fail<ValueError>(schema_.name,
                     "the machine needs a known target, and threads and caches of at least 1");
  }
  const Device device = call.device();
  auto backend = detail::open_backend(origin_->op, device, machine);
  call.backend = backend.get();
  detail::Planned executable = origin_->planner(call, backend->machine());
  const detail::MetricFamily* const metric = detail::family_of(call);
  const int64_t bytes = executable->workspace_bytes();
  return Plan(std::make_shared<const detail::PlanState>(detail::PlanState{
      .origin = origin_,
      .metric = metric != nullptr ? metric->shared_from_this() : nullptr,
      .inputs = std::move(call.inputs),
      .outputs = std::move(call.outputs),
      .dtype = call.dtype,
      .device = device,
      .backend = std::move(backend),
      .executable = std::move(executable),
      .workspace_bytes = bytes == 0 ? 0 : detail::saturating_add(bytes, detail::kCacheLine - 1)}));
}

std::vector<std::optional<Tensor>> Operator::operator()(Items<OptionalInput> inputs,
                                                        Items<Attribute> attributes,
                                                        const RunOptions& options) const {
  struct NewTensors : detail::Allocator {
    using Allocator::Allocator;
    std::vector<std::optional<Tensor>> results{schema().outputs.size()};

    void* output(size_t index, const TensorSpec& spec) override {
      try {
        return results[index].emplace(spec.dtype, spec.shape, spec.device).data;
      } catch (const MemoryError&) {
        fail<MemoryError>(schema().name, "cannot allocate ", schema().outputs[index], " of shape ",
                          spec.shape);
      }
    }
  } allocator(schema_);
  detail::PreparedCall(*this, {inputs, attributes, {}}, allocator).run(options);
  return std::move(allocator.results);
}

void Operator::into(Items<OptionalOutput> outputs, Items<OptionalInput> inputs,
                    Items<Attribute> attributes, const RunOptions& options) const {
  detail::Allocator allocator(schema_);
  detail::PreparedCall(*this, {inputs, attributes, outputs}, allocator).run(options);
}

}  // namespace lanefold
