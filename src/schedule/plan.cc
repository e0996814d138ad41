#include "backend/cuda/runtime/runtime.h"
#include "core/memory/arena.h"
#include "core/message.h"
#include "core/tensor/same_layout.h"
#include "core/threads/float_mode.h"
#include "core/threads/run_context.h"
#include "schedule/plan_state.h"

namespace lanefold {
namespace {

using detail::fail;
using detail::PlanState;

template <class Pointer>
void check_pointers(const PlanState& state, Items<Pointer> pointers,
                    const std::vector<OptionalSpec>& specs, const std::vector<std::string>& names,
                    std::string_view kind) {
  if (pointers.size() != specs.size()) {
    fail<ValueError>(state.names->op, "expected ", specs.size(), " ", kind, " pointers, got ",
                     pointers.size());
  }
  for (size_t i = 0; i < specs.size(); ++i) {
    const OptionalSpec& spec = specs[i];
    if (pointers[i] == nullptr && spec && spec->count() != 0) {
      fail<ValueError>(state.names->op, names[i], " has shape ", spec->shape,
                       " but its data is null");
    }
  }
}

// The index of the first tensor that overlaps the given one and is not excused, or -1.
template <class Pointer, class Excused>
int find_overlap(const void* data, const TensorSpec& spec, Items<Pointer> pointers,
                 const std::vector<OptionalSpec>& specs, Excused excused) {
  for (size_t i = 0; i < specs.size(); ++i) {
    const OptionalSpec& other = specs[i];
    if (other && detail::may_overlap(data, spec, pointers[i], *other) && !excused(i, *other))
      return static_cast<int>(i);
  }
  return -1;
}

int input_overlapping(const PlanState& state, Items<const void*> inputs, const void* output,
                      const TensorSpec& spec) {
  return find_overlap(output, spec, inputs, state.inputs, [&](size_t i, const TensorSpec& input) {
    return state.executable->works_in_place() && inputs[i] == output &&
           detail::same_layout(input, spec) && size_of(input.dtype) == size_of(spec.dtype);
  });
}

void check_outputs_apart(const PlanState& state, Items<void*> outputs) {
  const detail::OperandNames& names = *state.names;
  for (size_t i = 0; i + 1 < outputs.size(); ++i) {
    const OptionalSpec& spec = state.outputs[i];
    if (!spec) continue;
    const int other = find_overlap(outputs[i], *spec, outputs, state.outputs,
                                   [&](size_t j, const TensorSpec&) { return j <= i; });
    if (other >= 0)
      fail<ValueError>(names.op, names.outputs[i], " overlaps ", names.outputs[other]);
  }
}

void check_overlaps(const PlanState& state, Items<const void*> inputs, Items<void*> outputs,
                    std::byte* workspace) {
  const detail::OperandNames& names = *state.names;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const OptionalSpec& spec = state.outputs[i];
    if (!spec) continue;
    if (const int input = input_overlapping(state, inputs, outputs[i], *spec); input >= 0) {
      fail<ValueError>(names.op, names.outputs[i], " overlaps ", names.inputs[input],
                       ", and running a plan cannot make the copy that this needs");
    }
  }
  check_outputs_apart(state, outputs);
  if (state.workspace_bytes == 0) return;
  const TensorSpec used(DType::kUInt8, {state.workspace_bytes});
  const auto never = [](size_t, const TensorSpec&) { return false; };
  if (find_overlap(workspace, used, inputs, state.inputs, never) >= 0 ||
      find_overlap(workspace, used, outputs, state.outputs, never) >= 0) {
    fail<ValueError>(names.op, "the workspace overlaps an input or an output");
  }
}

// A wrong pointer would stop the device, and with it all CUDA work in the process.
template <class Pointer, class IsHeld>
void check_device_pointers(const PlanState& state, Items<Pointer> pointers,
                           const std::vector<OptionalSpec>& specs,
                           const std::vector<std::string>& names, IsHeld is_held) {
  for (size_t i = 0; i < specs.size(); ++i) {
    const OptionalSpec& spec = specs[i];
    if (!spec || spec->count() == 0) continue;
    if (!is_held(pointers[i]))
      fail<ValueError>(state.names->op, "the data of ", names[i], " is not on ", state.device);
    if (reinterpret_cast<uintptr_t>(pointers[i]) % size_of(spec->dtype) != 0) {
      fail<ValueError>(state.names->op, "on a CUDA device ", names[i], " must be aligned to ",
                       size_of(spec->dtype), " bytes");
    }
  }
}

void run_on_cpu(const PlanState& state, const detail::RunArgs& args, int64_t total) {
  using detail::RunContext;
  const RunOptions& options = args.options;
  std::optional<RunContext> context;
  if (options.progress || options.parallel_for != nullptr)
    context.emplace(options.progress, total, options.parallel_for);
  const RunContext::Scope scope(context ? &*context : nullptr);
  const detail::DefaultFloatMode mode;
  try {
    state.executable->run(args);
  } catch (const RunContext::Stopped&) {
    if (context->failure()) std::rethrow_exception(context->failure());
    fail<Cancelled>(state.names->op, "the progress callback stopped the run");
  }
}

void run_on_gpu(const PlanState& state, const detail::RunArgs& args) {
  using detail::gpu::DeviceScope;
  const DeviceScope scope(state.names->op, state.device.index, DeviceScope::Use::kQueuesOnly);
  // Memory that a graph allocates does not exist until the graph runs.
  const bool captured = detail::gpu::is_capturing(args.options.stream);
  const auto is_held = [&](const void* data) {
    return captured || detail::gpu::holds(state.device.index, data);
  };
  check_device_pointers(state, args.inputs, state.inputs, state.names->inputs, is_held);
  check_device_pointers(state, args.outputs, state.outputs, state.names->outputs, is_held);
  if (args.workspace != nullptr && !is_held(args.workspace))
    fail<ValueError>(state.names->op, "the workspace is not on ", state.device);
  try {
    state.executable->run(args);
  } catch (const DeviceError& error) {
    fail<DeviceError>(state.names->op, error.what());
  }
}

}  // namespace

const std::vector<OptionalSpec>& Plan::inputs() const { return state_->inputs; }
const std::vector<OptionalSpec>& Plan::outputs() const { return state_->outputs; }
Device Plan::device() const { return state_->device; }
size_t Plan::workspace_bytes() const { return state_->workspace_bytes; }

PlanSummary Plan::summary() const {
  PlanSummary summary = state_->executable->summary();
  summary.kernel = detail::join(state_->names->op, "/", summary.kernel, "/", state_->dtype, "/",
                                state_->device.is_cuda() ? "cuda" : name_of(state_->target));
  return summary;
}

bool Plan::needs_copy(Items<const void*> inputs, Items<void*> outputs) const {
  check_pointers(*state_, inputs, state_->inputs, state_->names->inputs, "input");
  check_pointers(*state_, outputs, state_->outputs, state_->names->outputs, "output");
  check_outputs_apart(*state_, outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const OptionalSpec& spec = state_->outputs[i];
    if (spec && input_overlapping(*state_, inputs, outputs[i], *spec) >= 0) return true;
  }
  return false;
}

void Plan::run(Items<const void*> inputs, Items<void*> outputs, std::span<std::byte> workspace,
               const RunOptions& options) const {
  const PlanState& state = *state_;
  check_pointers(state, inputs, state.inputs, state.names->inputs, "input");
  check_pointers(state, outputs, state.outputs, state.names->outputs, "output");
  const size_t given = workspace.data() != nullptr ? workspace.size() : 0;
  if (given < workspace_bytes()) {
    fail<ValueError>(state.names->op, "the workspace needs ", workspace_bytes(), " bytes, got ",
                     given);
  }
  if (!state.device.is_cuda() && !is_supported(state.target)) {
    fail<ValueError>(state.names->op, "the plan is for ", name_of(state.target),
                     ", which this machine cannot run");
  }
  check_overlaps(state, inputs, outputs, workspace.data());

  const auto skip = -reinterpret_cast<uintptr_t>(workspace.data()) % detail::kCacheLine;
  const detail::RunArgs args{
      inputs, outputs, state.workspace_bytes != 0 ? workspace.data() + skip : nullptr, options};
  const int64_t total = options.progress ? state.executable->pairs() : 0;
  if (state.device.is_cuda())
    run_on_gpu(state, args);
  else
    run_on_cpu(state, args, total);
  if (options.progress && !options.progress(total, total))
    fail<Cancelled>(state.names->op, "the progress callback stopped the run");
}

}  // namespace lanefold
