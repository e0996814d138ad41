#pragma once

#include "schedule/backend.h"

namespace lanefold::detail::cpu {

struct PreparedClouds;

class CpuBackend : public Backend {
 public:
  CpuBackend(std::string_view op, Device device, const Machine& machine)
      : Backend(op, device, machine) {
    machine_.gpu.reset();
  }

  std::string_view target() const override { return name_of(machine_.target); }
  Traits traits() const override {
    return {.slab_bytes = int64_t{4} << 20,
            .core_bytes = machine_.l2_bytes / 4,
            .steps_are_cheap = true,
            .converts_inputs = true,
            .prepares_points = true,
            .unrolled_features = 160,
            .sums_both_sides = true,
            .folds_clouds = true};
  }
  std::shared_ptr<std::byte> allocate(int64_t bytes) const override;
  bool has_room(int64_t bytes) const override;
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
  Planned condensed(const BoundMetric& metric, const TensorSpec& x,
                    const TensorSpec& result) const override;
  Planned side_by_side(std::string_view name, const Dims& shape, const Dims& slab,
                       const std::function<void(const Backend&, Script&)>& write) const override;
  Planned search(const Search& search, const SearchSteps& steps) const override;
  Planned sample(const Sampling& sampling, const SearchSteps& steps) const override;
  Planned pair_list(const PairList& list) const override;
  Planned cluster(const Clustering& clustering) const override;
  std::shared_ptr<PreparedPoints> prepare(const Search& search, const SearchSteps& steps,
                                          const void* points,
                                          const RunOptions& options) const override;
  MapVariant map_variant(const graph::Kernel& kernel, DType dtype) const override;
  ReduceVariant reduce_variant(const graph::Kernel& kernel, const Combiner& combiner,
                               DType dtype) const override;
  Planned contract(const Contraction& contraction) const override;
  Planned fold(const PairFold& fold) const override;
  /// A system that forbids generated code must get the same bits, so it has no say in this.
  bool compiles_formulas() const override { return machine_.target != CpuTarget::kBaseline; }
  Guard guard(When condition, DType probe) const override;
  Planned constants(std::vector<std::byte> bytes) const override;

  /// The back end of one of its threads.
  CpuBackend alone() const {
    CpuBackend one = *this;
    one.machine_.threads = 1;
    return one;
  }
  /// As `prepare`, within a run. `is_kept` is as in `choose`.
  std::shared_ptr<PreparedClouds> build(const Search& search, const SearchSteps& steps,
                                        const void* points, bool is_kept) const;
  /// Unset memory that starts a cache line, for a size that only a run knows. Throws MemoryError.
  std::shared_ptr<std::byte> scratch(int64_t bytes) const;

 private:
  /// Calls `work` with a run's progress, pool and floating-point mode.
  void supervise(const RunOptions& options, int64_t pairs, const std::function<void()>& work) const;
};

Planned plan_move(const SelectNearest& select, const Machine& machine);

/// Several tasks for each worker even out threads that start late or run slowly.
inline constexpr int64_t kTasksPerWorker = 8;
inline int64_t tasks_wanted_by(int workers) { return workers > 1 ? workers * kTasksPerWorker : 1; }

/// The threads worth waking for an estimated amount of work.
inline int workers_for(double cycles, const Machine& machine) {
  constexpr double kCyclesPerWorker = 20000;
  return static_cast<int>(std::clamp<double>(cycles / kCyclesPerWorker, 1, machine.threads));
}

}  // namespace lanefold::detail::cpu
