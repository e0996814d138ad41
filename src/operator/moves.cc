#include "operator/moves.h"

#include <bit>

#include "backend/backends.h"
#include "operator/built_in.h"
#include "operator/steps/formulas.h"

namespace lanefold::detail {

DType same_size(DType dtype) {
  if (dtype == DType::kComplex128) return dtype;
  return static_cast<DType>(static_cast<int>(DType::kUInt8) +
                            std::countr_zero(static_cast<unsigned>(size_of(dtype))));
}

Planned plan_zeros(const Call& call) {
  PlanSummary summary{"zeros", {}};
  std::vector<std::pair<size_t, Planned>> fills;
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    const OptionalSpec& output = call.outputs[i];
    if (!output || output->count() == 0) continue;
    // A formula needs an input. This one never reads it, so the output stands in.
    fills.emplace_back(i,
                       call.backend->map(zero()[same_size(output->dtype)], {*output, *output}, {}));
    include(summary, fills.back().second->summary());
  }
  return planned({std::move(summary)}, [fills = std::move(fills)](const RunArgs& args) {
    for (const auto& [index, fill] : fills)
      fill->run({{args.outputs[index]}, {args.outputs[index]}, nullptr, args.options});
  });
}

std::unique_ptr<const Backend> backend_for(std::string_view op, Device device,
                                           const Machine& machine) {
  return open_backend(op, device, machine);
}

Plan plan_copy(const TensorSpec& from, const TensorSpec& to) {
  const Operator& op = made_once([] {
    constexpr DTypeSet kAll = kFloats | kIntegers | kComplex | DTypeSet{DType::kBool};
    return built_in(
        "copy", {.inputs = {{"x"}}, .outputs = {"out"}, .attributes = {}, .dtypes = kAll}, nullptr,
        [](const Call& call) { return plan_map(call, copy()[same_size(call.dtype)]); });
  });
  return op.plan({from}, {}, {to});
}

}  // namespace lanefold::detail
