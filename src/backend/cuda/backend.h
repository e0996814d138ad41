#pragma once

#include "backend/cuda/formulas/lazy_kernel.h"
#include "backend/cuda/launch.h"
#include "lanefold/detail/core/search_method.h"
#include "schedule/backend.h"

namespace lanefold::detail::cuda {

class CudaBackend : public Backend {
 public:
  CudaBackend(std::string_view op, Device device, const Machine& machine)
      : Backend(op, device, machine),
        gpu_(machine.gpu ? *machine.gpu : gpu::facts(op, device.index)),
        is_real_(!machine.gpu) {
    machine_.gpu = gpu_;
  }

  std::string_view target() const override { return "cuda"; }
  Traits traits() const override {
    return {.slab_bytes = std::min(gpu_.l2_bytes / 2, int64_t{32} << 20),
            .core_bytes = 0,
            .steps_are_cheap = false,
            .converts_inputs = false,
            .prepares_points = false,
            .unrolled_features = 72,
            .sums_both_sides = false,
            .folds_clouds = false};
  }
  std::shared_ptr<std::byte> allocate(int64_t bytes) const override;
  int64_t read(const int64_t* value) const override;
  const std::byte* on_host(const TensorSpec& spec, const std::byte* data, const RunOptions& options,
                           std::vector<std::byte>& copy) const override;
  void require_method(SumMethod method) const override;
  void run(const PlanState& plan, const RunArgs& args) const override;

  // Each is defined in the folder of its schedule.
  Planned map_over(const MapVariant& variant, const OperandAxes& axes,
                   const Params& params) const override;
  Planned reduce(const ReduceVariant& variant, const ReduceGeometry& geometry, const Params& params,
                 const ReduceVariant* careful) const override;
  Planned distances(const BoundMetric& metric, const PairGeometry& geometry,
                    DType result) const override;
  Planned gradients(const BoundMetric& metric, const PairSpecs& specs,
                    bool scaled_down) const override;
  Planned move(const Move& move) const override;
  Planned search(const Search& search, const SearchSteps& steps) const override;
  Planned sample(const Sampling& sampling, const SearchSteps& steps) const override;
  std::shared_ptr<PreparedPoints> prepare(const Search& search, const SearchSteps& steps,
                                          const void* points,
                                          const RunOptions& options) const override;
  MapVariant map_variant(const graph::Kernel& kernel, DType dtype) const override;
  ReduceVariant reduce_variant(const graph::Kernel& kernel, const Combiner& combiner,
                               DType dtype) const override;
  Planned contract(const Contraction& contraction) const override;
  Planned fold(const PairFold& fold) const override;
  bool compiles_formulas() const override;
  Planned inspect(int64_t bytes, std::function<void(const std::byte*)> check) const override;
  Guard guard(When condition, DType probe) const override;
  Planned constants(std::vector<std::byte> bytes) const override;

  /// Throws TypeError if nvcc has not compiled the operator.
  void require(const Kernel& kernel) const;

  /// A step on a slab, whose arguments take their operands with `aim`.
  Planned step(const Launch& launch, const auto& arguments) const {
    require(launch.kernel);
    return planned({{{}, {}, 1, {launch.summary()}}}, [arguments, launch](const RunArgs& run) {
      auto aimed = arguments;
      aimed.aim(run);
      launch(&aimed, run.options.stream);
    });
  }

 private:
  [[noreturn]] void refuse_method(std::string_view name) const;
  void require_method(SearchMethod method) const;
  Planned add_to_points(const AddToPoints& move) const;

  /// A cached kernel of generated source. Its code is named Formula, and `more` adds to the source.
  /// Throws TypeError if the device is real and there is no NVRTC.
  std::shared_ptr<const LazyKernel> lazy_kernel(const graph::Kernel& kernel, DType computed,
                                                const std::string& body,
                                                const std::string& more = {}) const;

  Gpu gpu_;
  bool is_real_;
};

}  // namespace lanefold::detail::cuda
