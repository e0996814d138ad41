#include "operator/prepared_call.h"

#include "backend/backends.h"
#include "core/arithmetic.h"
#include "core/message.h"
#include "operator/moves.h"

namespace lanefold::detail {
namespace {

template <class View>
std::vector<OptionalSpec> specs_of(Items<std::optional<View>> views) {
  std::vector<OptionalSpec> specs;
  specs.reserve(views.size());
  for (const std::optional<View>& view : views)
    specs.push_back(view ? OptionalSpec(view->spec) : std::nullopt);
  return specs;
}

}  // namespace

void* Allocator::output(size_t index, const TensorSpec& /*spec*/) {
  fail<ValueError>(schema_.name, "the output ", schema_.outputs[index], " is missing");
}

void* Allocator::scratch(int64_t bytes, Device device, std::string_view what) {
  return owned_.emplace_back(allocate(bytes, device, schema_.name, what)).get();
}

Plan plan_call(const Operator& op, const Arguments& arguments, const Machine& machine) {
  const std::vector<OptionalSpec> inputs = specs_of(arguments.inputs);
  const std::vector<OptionalSpec> outputs = specs_of(arguments.outputs);
  if (!arguments.dtype) return op.plan(inputs, arguments.attributes, outputs, machine);
  return op.plan_as(*arguments.dtype, inputs, arguments.attributes, outputs, machine);
}

PreparedCall::PreparedCall(const Operator& op, Plan plan, const Arguments& arguments,
                           Allocator& allocator)
    : plan_(std::move(plan)) {
  for (size_t i = 0; i < arguments.inputs.size(); ++i) {
    if (const OptionalInput& input = arguments.inputs[i]) inputs_[i] = input->data;
  }
  const Items<OptionalOutput>& given = arguments.outputs;
  for (size_t i = 0; i < plan_.outputs().size(); ++i) {
    if (const OptionalSpec& spec = plan_.outputs()[i])
      outputs_[i] = i < given.size() && given[i] ? given[i]->data : allocator.output(i, *spec);
  }
  if (!given.empty() && plan_.needs_copy(inputs(), outputs()))
    take_detours(op, arguments, allocator);
  if (const size_t bytes = plan_.workspace_bytes(); bytes != 0) {
    void* const memory =
        allocator.scratch(static_cast<int64_t>(bytes), plan_.device(), "the workspace");
    workspace_ = {static_cast<std::byte*>(memory), bytes};
  }
}

void PreparedCall::take_detours(const Operator& op, const Arguments& arguments,
                                Allocator& allocator) {
  const Plan direct = std::exchange(
      plan_, plan_call(op, {arguments.inputs, arguments.attributes, {}, arguments.dtype}));
  for (size_t i = 0; i < plan_.outputs().size(); ++i) {
    const OptionalSpec& dense = plan_.outputs()[i];
    if (!dense || dense->count() == 0) continue;
    void* const computed = allocator.scratch(dense->count() * size_of(dense->dtype), dense->device,
                                             "a result that overlaps an input");
    detours_.push_back({plan_copy(*dense, direct.outputs()[i].value()), computed, outputs_[i]});
    outputs_[i] = computed;
  }
}

bool PreparedCall::is_brief() const {
  constexpr int64_t kFewElements = 4096;
  const auto small = [](const OptionalSpec& spec) {
    if (!spec) return true;
    // Points with no features hold nothing, and still make pairs.
    int64_t positions = 1;
    for (const int64_t extent : spec->shape)
      positions = saturating_mul(positions, std::max<int64_t>(extent, 1));
    return positions <= kFewElements;
  };
  return std::ranges::all_of(plan_.inputs(), small) && std::ranges::all_of(plan_.outputs(), small);
}

void PreparedCall::run(const RunOptions& options) const {
  if (detours_.empty()) {
    plan_.run(inputs(), outputs(), workspace_, options);
    return;
  }
  // The copies can be stopped too. Their reports repeat the computation's last one.
  RunOptions computing = options;
  RunOptions copying = options;
  int64_t pairs = 0;
  if (options.progress) {
    computing.progress = [&](int64_t done, int64_t total) {
      pairs = total;
      return options.progress(done, total);
    };
    copying.progress = [&](int64_t, int64_t) { return options.progress(pairs, pairs); };
  }
  plan_.run(inputs(), outputs(), workspace_, computing);
  for (const Detour& detour : detours_)
    detour.copy.run({detour.computed}, {detour.output}, {}, copying);
}

}  // namespace lanefold::detail
