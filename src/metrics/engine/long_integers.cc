// Integer points that the call's dtype would round. They are rare, so a run looks for one, and
// only then takes a slower plan that keeps every digit.
#include "metrics/engine/pair_steps.h"
#include "schedule/search.h"

namespace lanefold::detail {
namespace {

int digits_of(DType dtype) {
  return dtype == DType::kFloat64   ? 53
         : dtype == DType::kFloat32 ? 24
         : dtype == DType::kFloat16 ? 11
                                    : 8;
}

bool may_be_rounded(const Call& call, size_t input) {
  const OptionalSpec& spec = call.inputs[input];
  return spec && call.schema->inputs[input].core.ends_with('M') &&
         kIntegers.contains(spec->dtype) && 8 * size_of(spec->dtype) > digits_of(call.dtype) &&
         spec->count() != 0;
}

// The scan's one output is a float64, which becomes infinite if the input has a long integer.
std::shared_ptr<const Executable> plan_scan(const Call& call, size_t input, bool clears_first) {
  constexpr DType kType = DType::kFloat64;
  const Steps steps(call);
  const Window probe{TensorSpec(kType, {}), Role::kFixed, Window::Memory::kOutput};
  const Dims& shape = call.input(input).shape;
  const auto slabs = std::make_shared<Slabs>("scan", shape);
  if (clears_first)
    slabs->once([&](Script& script) { steps.map(script, filled()[kType], {probe}, {probe}); });
  const int64_t values = steps.traits().slab_bytes / size_of(kType);
  slabs->each(choose_slab(shape, {values, INT64_MAX, values}), [&](Script& script) {
    const Window part = script.temporary(kType, {});
    steps.reduce(script, any_reaches()[kType],
                 {steps.in_float64(script, script.part(input_window(call, input, Role::kPairs)))},
                 part, {Param{std::ldexp(1.0, digits_of(call.dtype))}});
    steps.map(script, added()[kType], {probe, part}, {probe});
  });
  return slabs;
}

Planned plan_both(const Call& call, const PairPlanner& plan) {
  std::vector<size_t> inputs;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (may_be_rounded(call, i)) inputs.push_back(i);
  }
  if (inputs.empty()) return plan(call);
  Call exact = call;
  exact.keeps_integers = true;
  const BoundMetric metric =
      metric_of(exact, call.attribute<double>("p") == -1 ? std::optional(HUGE_VAL) : std::nullopt);
  if (metric.formula == nullptr || !metric.formula->keeps_integers) return plan(call);
  // An index has looked at its points once, and a search must not cost a pass over them.
  const IndexedPoints* const index = call.input(inputs.back()).index.get();
  if (index != nullptr && index->prepared && digits_of(call.dtype) >= digits_of(index->dtype)) {
    if (index->keeps_integers) return plan(exact);
    inputs.pop_back();
    if (inputs.empty()) return plan(call);
  } else if (index != nullptr && index->prepared && index->segments) {
    return plan(exact);  // Its tensor only stands for its points, so a scan would not see them.
  }

  const std::array<std::shared_ptr<const Executable>, 2> plans = {plan(call), plan(exact)};
  int64_t bytes = std::max(plans[0]->workspace_bytes(), plans[1]->workspace_bytes());
  std::vector<std::shared_ptr<const Executable>> scans;
  for (const size_t input : inputs)
    bytes = std::max(bytes,
                     scans.emplace_back(plan_scan(call, input, scans.empty()))->workspace_bytes());
  const std::array guards = {call.backend->guard(When::kFinite, DType::kFloat64),
                             call.backend->guard(When::kNotFinite, DType::kFloat64)};
  Arena probe;
  probe.take<double>(1);
  return planned({plans[0]->summary(), saturating_add(probe.used(), bytes), plans[0]->pairs()},
                 [plans, scans, guards, skipped = probe.used()](const RunArgs& args) {
                   RunArgs past_probe = args;
                   past_probe.workspace += skipped;
                   for (const auto& scan : scans)
                     scan->run({args.inputs, {args.workspace}, past_probe.workspace, args.options});
                   for (size_t i = 0; i < plans.size(); ++i)
                     guards[i](args.workspace, [&] { plans[i]->run(past_probe); });
                 });
}

}  // namespace

PairPlanner keeping_integers(PairPlanner plan) {
  return [plan = std::move(plan)](const Call& call) { return plan_both(call, plan); };
}

bool has_long_integers(const Call& call, const void* points, const RunOptions& options) {
  if (!may_be_rounded(call, 0)) return false;
  const std::shared_ptr<const Executable> scan = plan_scan(call, 0, true);
  const Tensor workspace(DType::kUInt8, {scan->workspace_bytes()});
  double probe = 0;
  scan->run({{points}, {&probe}, bytes_of(workspace.data), options});
  return probe != 0;
}

}  // namespace lanefold::detail
