#include "lanefold/ops/operator.h"

#include "backend/cuda/runtime/runtime.h"
#include "core/memory/arena.h"
#include "core/message.h"
#include "core/threads/float_mode.h"
#include "operator/checks.h"
#include "operator/prepared_call.h"
#include "schedule/plan_state.h"

namespace lanefold {

using detail::fail;

Operator::Operator(Schema schema, Planner planner)
    : schema_(std::move(schema)), planner_(std::move(planner)) {
  if (schema_.inputs.empty() || schema_.inputs[0].optional || schema_.inputs[0].dtype ||
      schema_.inputs.size() + schema_.outputs.size() > detail::kMaxOperands) {
    fail<ValueError>(schema_.name, "a schema needs a required first input, and at most ",
                     detail::kMaxOperands, " inputs and outputs");
  }
  detail::OperandNames names{.op = schema_.name, .inputs = {}, .outputs = schema_.outputs};
  for (const InputSchema& input : schema_.inputs) names.inputs.push_back(input.name);
  names_ = std::make_shared<const detail::OperandNames>(std::move(names));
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
  Machine facts = machine;
  if (!device.is_cuda())
    facts.gpu.reset();
  else if (!facts.gpu)
    facts.gpu = detail::gpu::facts(schema_.name, device.index);
  std::unique_ptr<detail::Executable> executable = planner_(call, facts);
  const int64_t bytes = executable->workspace_bytes();
  return Plan(std::make_shared<const detail::PlanState>(detail::PlanState{
      .names = names_,
      .inputs = std::move(call.inputs),
      .outputs = std::move(call.outputs),
      .dtype = call.dtype,
      .device = device,
      .target = machine.target,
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
