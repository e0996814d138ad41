#include "core/message.h"
#include "core/tensor/overlap.h"
#include "schedule/backend.h"
#include "schedule/search.h"

namespace lanefold {
namespace {

using detail::fail;
using detail::PlanState;

template <class Pointer>
void check_pointers(const PlanState& state, Items<Pointer> pointers,
                    const std::vector<OptionalSpec>& specs, const std::vector<std::string>& names,
                    std::string_view kind) {
  if (pointers.size() != specs.size()) {
    fail<ValueError>(state.origin->op, "expected ", specs.size(), " ", kind, " pointers, got ",
                     pointers.size());
  }
  for (size_t i = 0; i < specs.size(); ++i) {
    const OptionalSpec& spec = specs[i];
    if (pointers[i] == nullptr && spec && spec->count() != 0) {
      fail<ValueError>(state.origin->op, names[i], " has shape ", spec->shape,
                       " but its data is null");
    }
    if (spec && spec->index && spec->index->points.data != pointers[i])
      fail<ValueError>(state.origin->op, names[i],
                       " was planned as an index, so it must be that index's own points");
  }
}

using InputRoom = std::array<const void*, detail::kMaxCallOperands>;

// Checks all pointers, and gives one for each input. A list of inputs may stop before optional ones
// that the plan leaves out, and is then padded in `room`.
Items<const void*> checked_inputs(const PlanState& state, Items<const void*> inputs,
                                  Items<void*> outputs, InputRoom& room) {
  const std::span specs(state.inputs);
  if (inputs.size() < specs.size() &&
      std::ranges::none_of(specs.subspan(inputs.size()),
                           [](const OptionalSpec& spec) { return spec.has_value(); })) {
    std::ranges::copy(inputs, room.begin());
    inputs = std::span(room.data(), specs.size());
  }
  check_pointers(state, inputs, state.inputs, state.origin->inputs, "input");
  check_pointers(state, outputs, state.outputs, state.origin->outputs, "output");
  return inputs;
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
  const detail::PlanOrigin& names = *state.origin;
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
  const detail::PlanOrigin& names = *state.origin;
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

}  // namespace

const std::vector<OptionalSpec>& Plan::inputs() const { return state_->inputs; }
const std::vector<OptionalSpec>& Plan::outputs() const { return state_->outputs; }
Device Plan::device() const { return state_->device; }
size_t Plan::workspace_bytes() const { return state_->workspace_bytes; }

PlanSummary Plan::summary() const {
  PlanSummary summary = state_->executable->summary();
  summary.kernel = detail::join(state_->origin->op, "/", summary.kernel, "/", state_->dtype, "/",
                                state_->backend->target());
  return summary;
}

bool Plan::needs_copy(Items<const void*> inputs, Items<void*> outputs) const {
  InputRoom room{};
  inputs = checked_inputs(*state_, inputs, outputs, room);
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
  InputRoom room{};
  inputs = checked_inputs(state, inputs, outputs, room);
  const size_t given = workspace.data() != nullptr ? workspace.size() : 0;
  if (given < workspace_bytes()) {
    fail<ValueError>(state.origin->op, "the workspace needs ", workspace_bytes(), " bytes, got ",
                     given);
  }
  check_overlaps(state, inputs, outputs, workspace.data());

  const auto skip = -reinterpret_cast<uintptr_t>(workspace.data()) % detail::kCacheLine;
  state.backend->run(
      state,
      {inputs, outputs, state.workspace_bytes != 0 ? workspace.data() + skip : nullptr, options});
  const int64_t total = options.progress ? state.executable->pairs() : 0;
  if (options.progress && !options.progress(total, total))
    fail<Cancelled>(state.origin->op, "the progress callback stopped the run");
}

}  // namespace lanefold
