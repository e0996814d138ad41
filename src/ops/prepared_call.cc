#include "ops/prepared_call.h"

#include "core/memory.h"

namespace lanefold::detail {

PreparedCall::PreparedCall(const Operator& op, Items<OptionalInput> inputs,
                           Items<Attribute> attributes, Items<OptionalOutput> outputs,
                           const AllocateOutput& allocate_output)
    : plan_(op.plan(specs_of(inputs), attributes, specs_of(outputs))),
      inputs_(plan_.inputs().size()),
      outputs_(plan_.outputs().size()) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (const OptionalInput& input = inputs[i]) inputs_[i] = input->data;
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const OptionalSpec& spec = plan_.outputs()[i];
    if (!spec) continue;
    outputs_[i] = i < outputs.size() && outputs[i] ? outputs[i]->data : allocate_output(i, *spec);
  }
  if (!outputs.empty() && plan_.needs_copy(inputs_, outputs_)) {
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const OptionalSpec& spec = plan_.outputs()[i];
      if (!spec) continue;
      detours_.push_back({Tensor(spec->dtype, spec->shape), View(outputs_[i], *spec)});
      outputs_[i] = detours_.back().computed.data;
    }
    plan_ = op.plan(specs_of(inputs), attributes);
  }
  if (const auto bytes = static_cast<int64_t>(plan_.workspace_bytes()); bytes != 0) {
    workspace_ = allocate(bytes, op.schema().name, "the workspace");
  }
}

bool PreparedCall::is_brief() const {
  constexpr int64_t kFewElements = 4096;
  const auto small = [](const OptionalSpec& spec) {
    return !spec || spec->count() <= kFewElements;
  };
  return std::all_of(plan_.inputs().begin(), plan_.inputs().end(), small) &&
         std::all_of(plan_.outputs().begin(), plan_.outputs().end(), small);
}

void PreparedCall::run() const {
  plan_.run(inputs_, outputs_, {workspace_.get(), plan_.workspace_bytes()});
  for (const Detour& detour : detours_) copy(detour.computed, detour.output);
}

}  // namespace lanefold::detail
