// Each input becomes one call of the C API. The rules say whether it must be planned or refused,
// and what is planned and small enough must match the reference.
#include <cstdlib>
#include <memory>

#include "clusters.h"
#include "damage.h"
#include "draw_call.h"
#include "entry_points.h"
#include "geometry.h"
#include "kernels.h"
#include "lanefold/detail/core/machine.h"
#include "lanefold/detail/core/parallel.h"
#include "layout.h"
#include "metrics.h"
#include "refusal.h"
#include "run.h"
#include "searches.h"
#include "sparse.h"

namespace lanefold::fuzz {
namespace {

using OwnedPlan = std::unique_ptr<lf_plan, decltype(&lf_plan_destroy)>;

constinit bool used_threads = false;

// Real threads would make a seeded run differ from the last.
void last_task_first(int count, void (*task)(void*, int), void* context) {
  used_threads = true;
  while (count-- > 0) task(context, count);
}

const Signature& draw_operator(Choices& choices) {
  const std::vector<const Signature*>& all = fuzzed_operators();
  // Left to itself, the search starves the operators that share their code with others.
  const int64_t favourite = choices.below(std::ssize(all));
  return *all[choices.random_below(2) == 0 ? favourite : choices.random_below(std::ssize(all))];
}

// No memory could hold such a call, so it may be refused.
bool is_beyond_memory(const Call& call, const Meaning& meaning) {
  constexpr Real kMostElements = 0x1p55L;
  for (const Operands* operands : {&call.inputs, &call.outputs, &meaning.outputs}) {
    for (const std::optional<Operand>& operand : *operands) {
      if (operand && std::max(bulk_of(operand->shape), reach_of(*operand)) > kMostElements)
        return true;
    }
  }
  return bulk_of(meaning.domain) > kMostElements;
}

bool outputs_are_nested(const Call& call) {
  return std::ranges::all_of(call.outputs, [](const std::optional<Operand>& output) {
    return !output || is_nested(*output);
  });
}

// Null if it was rightly refused.
OwnedPlan plan_or_refuse(const Call& call, const std::optional<Meaning>& meaning) {
  const bool valid = meaning && outputs_agree(call, *meaning) && outputs_are_nested(call);
  const Arguments arguments(call);
  std::vector<lf_attribute> attributes;
  attributes.reserve(call.attributes.size());
  for (const Attribute& attribute : call.attributes) attributes.push_back(attribute.attribute());
  forget_last_error();
  if (call.metric) {
    const auto& [name, values, p, root] = *call.metric;
    const lf_status status = lf_metric_create(name.c_str(), values.data(), values.size(), p,
                                              root ? 1 : 0, &attributes.emplace_back());
    if ((status == LF_OK) != is_well_made(*call.metric))
      report_finding(call, "a metric was misjudged");
    if (status != LF_OK) return {nullptr, lf_plan_destroy};
  }
  auto* plan = reinterpret_cast<lf_plan*>(&attributes);  // A refusal must clear it.
  const lf_status status = lf_plan_create(call.op.c_str(), &arguments.operands, attributes.data(),
                                          attributes.size(), &plan);
  if (call.metric) lf_metric_destroy(&attributes.back());
  if (status == LF_OK) {
    if (!valid) report_finding(call, "an invalid call was planned");
  } else {
    check_refusal(call, status);
    if (plan != nullptr) report_finding(call, "a refusal left a plan");
    if (valid && !is_beyond_memory(call, *meaning))
      report_finding(call, std::string("a valid call was refused: ") + lf_last_error());
  }
  return {plan, lf_plan_destroy};
}

// Lists the outputs that the call left to the plan, as the plan describes them.
void adopt_outputs(const lf_plan* plan, const Meaning& meaning, Call& call) {
  call.outputs.resize(meaning.outputs.size());
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    const std::optional<Operand>& wanted = meaning.outputs[i];
    DLTensor described;
    if ((lf_plan_output(plan, i, &described) == LF_OK) != wanted.has_value())
      report_finding(call, "the plan computes other outputs");
    if (!wanted) continue;
    const Operand planned{described.dtype, Shape(described.shape, described.shape + described.ndim),
                          Shape(described.strides, described.strides + described.ndim)};
    if (planned.shape != wanted->shape || planned.type() != wanted->type())
      report_finding(call, "the plan gives an output another shape or dtype");
    if (!call.outputs[i]) call.outputs[i] = planned;
  }
}

void try_one_call(Choices choices) {
  lf_set_num_threads(choices.pick({1, 2, 3, 8, 64}));
  detail::set_cpu_target(choices.pick({"baseline", "avx2", "avx512"}));
  detail::set_generates_code(!choices.one_in(4));
  if (choices.random_below(16) == 0) return try_searches(choices);
  if (choices.random_below(24) == 0) return try_geometry(choices);
  if (choices.random_below(32) == 0) return try_clusters(choices);
  if (choices.random_below(48) == 0) return try_sparse_rows(choices);
  if (choices.random_below(32) == 0) return try_kernel_matmul(choices);

  const Signature& signature = draw_operator(choices);
  Call call = draw_call(choices, signature);
  for (bool more = choices.one_in(6); more; more = choices.one_in(3)) damage_call(choices, call);
  if (signature.is_pairwise() && call.op == signature.name && choices.one_in(3))
    draw_metric(choices, call);
  const std::optional<Meaning> meaning = interpret(call);
  if (meaning) draw_outputs(choices, *meaning, call);
  if (choices.one_in(16)) damage_operands(choices, call.outputs);
  Tally& tally = tally_of(signature.name);
  ++tally.calls;
  const OwnedPlan plan = plan_or_refuse(call, meaning);
  if (!plan) {
    ++tally.refused;
    return;
  }
  adopt_outputs(plan.get(), *meaning, call);
  used_threads = false;
  ++(run_and_compare(choices, call, *meaning, plan.get(), tally) ? tally.ran : tally.only_planned);
  tally.threaded += used_threads ? 1 : 0;
}

}  // namespace
}  // namespace lanefold::fuzz

extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/) {
  lanefold::set_parallel_for(lanefold::fuzz::last_task_first);
  return std::atexit([] {
    if (!lanefold::fuzz::report_tallies()) std::_Exit(EXIT_FAILURE);
  });
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  lanefold::fuzz::try_one_call(lanefold::fuzz::Choices({bytes, size}));
  return 0;
}
