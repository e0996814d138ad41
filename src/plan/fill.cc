#include "plan/fill.h"

#include "core/memory.h"

namespace lanefold::detail {
namespace {

class Zeros : public Executable {
 public:
  Zeros(std::string_view kernel, std::vector<OptionalSpec> outputs)
      : kernel_(kernel), outputs_(std::move(outputs)) {}

  PlanSummary summary() const override { return {.kernel = kernel_, .tiles = {}}; }

  void run(const RunArgs& args) const override {
    static constexpr std::complex<double> kZero;
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const OptionalSpec& output = outputs_[i];
      if (!output) continue;
      TensorSpec repeated = *output;
      for (int axis = 0; axis < repeated.rank(); ++axis) repeated.byte_strides[axis] = 0;
      copy({static_cast<const void*>(&kZero), repeated}, {args.outputs[i], *output});
    }
  }

 private:
  std::string kernel_;
  std::vector<OptionalSpec> outputs_;
};

}  // namespace

std::unique_ptr<Executable> plan_zeros(std::string_view kernel,
                                       const std::vector<OptionalSpec>& outputs) {
  return std::make_unique<Zeros>(kernel, outputs);
}

}  // namespace lanefold::detail
