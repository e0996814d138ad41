#include "operator/moves.h"

#include <bit>

#include "backend/cpu/map/plan.h"
#include "operator/steps/formulas.h"

namespace lanefold::detail {
namespace {

class Zeros : public Executable {
 public:
  Zeros(std::string_view kernel, const Call& call, const Machine& machine) : kernel_(kernel) {
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      const OptionalSpec& output = call.outputs[i];
      if (!output || output->count() == 0) continue;
      // A formula needs an input. This one never reads it, so the output stands in.
      fills_.emplace_back(i, plan_map(call.name, zero_variant(same_size(output->dtype)),
                                      {{0, 0, *output}, {0, 0, *output}}, {}, machine));
    }
  }

  PlanSummary summary() const override {
    PlanSummary summary{.kernel = kernel_, .tiles = {}};
    for (const auto& [index, fill] : fills_) {
      const PlanSummary part = fill->summary();
      summary.threads = std::max(summary.threads, part.threads);
      summary.launches.insert(summary.launches.end(), part.launches.begin(), part.launches.end());
    }
    return summary;
  }

  void run(const RunArgs& args) const override {
    for (const auto& [index, fill] : fills_)
      fill->run({{args.outputs[index]}, {args.outputs[index]}, nullptr, args.options});
  }

 private:
  std::string kernel_;
  std::vector<std::pair<size_t, std::unique_ptr<Executable>>> fills_;
};

}  // namespace

DType same_size(DType dtype) {
  if (dtype == DType::kComplex128) return dtype;
  return static_cast<DType>(static_cast<int>(DType::kUInt8) +
                            std::countr_zero(static_cast<unsigned>(size_of(dtype))));
}

std::unique_ptr<Executable> plan_zeros(std::string_view kernel, const Call& call,
                                       const Machine& machine) {
  return std::make_unique<Zeros>(kernel, call, machine);
}

Plan plan_copy(const TensorSpec& from, const TensorSpec& to) {
  const Operator& copy = made_once([] {
    return Operator({.name = "copy",
                     .inputs = {{"x"}},
                     .outputs = {"out"},
                     .attributes = {},
                     .dtypes = kFloats | kIntegers | kComplex | DTypeSet{DType::kBool},
                     .shape_rule = [](const Call& call) { return call.inputs; }},
                    [](const Call& call, const Machine& machine) {
                      return plan_map(call.name, copy_variant(same_size(call.input(0).dtype)),
                                      {{0, 0, call.input(0)}, {0, 0, call.output(0)}}, {}, machine);
                    });
  });
  return copy.plan({from}, {}, {to});
}

}  // namespace lanefold::detail
