// All that the rest of the library knows of a device.
#pragma once

#include <variant>

#include "core/message.h"
#include "schedule/bound_metric.h"
#include "schedule/contraction.h"
#include "schedule/geometry.h"
#include "schedule/guard.h"
#include "schedule/pair_fold.h"
#include "schedule/planned.h"
#include "schedule/row_moves.h"

namespace lanefold {
struct Call;
}

namespace lanefold::detail {

struct Clustering;
struct PairList;
struct PlanState;
struct PreparedPoints;
struct Sampling;
struct Search;
class Script;
class SearchSteps;

using Move = std::variant<TriangleMove, GatherPoints, AddToPoints, SelectNearest, PackBits,
                          FindOwners, FillSkipped, KeepLeast, RunningTotals>;

/// Plans, runs and allocates for one call. Its errors are in the name of the operator `op`.
///
/// The pairwise schedules take a metric of one fold. They return null for a call that they cannot
/// do in one piece, which the caller then cuts into slabs.
class Backend {
 public:
  /// What work on slabs must know.
  struct Traits {
    /// Of a slab, to stay in the last cache between the steps that use it.
    int64_t slab_bytes;
    /// Of a slab that stays in one core's cache. It is 0 if slabs cannot run `side_by_side`.
    int64_t core_bytes;
    /// Whether a step starts so quickly that small slabs pay.
    bool steps_are_cheap;
    /// Whether the pairwise schedules read inputs of any dtype.
    bool converts_inputs;
    /// Whether `prepare` may build a structure. Its memory is then the host's.
    bool prepares_points;
    /// The most features on a side that repay unrolling for a PairFold.
    int64_t unrolled_features;
    /// Whether a Contraction may have sums over its rows.
    bool sums_both_sides;
    /// Whether a PairFold may have tables of clouds.
    bool folds_clouds;
  };

  Backend(std::string_view op, Device device, const Machine& machine)
      : op_(op), device_(device), machine_(machine) {}
  virtual ~Backend() = default;

  /// With `gpu` set for a CUDA device, and for no other.
  const Machine& machine() const { return machine_; }
  /// Such as "avx2" or "cuda".
  virtual std::string_view target() const = 0;
  virtual Traits traits() const = 0;
  /// Unset memory, or null if there is not enough.
  virtual std::shared_ptr<std::byte> allocate(int64_t bytes) const = 0;
  /// Whether this many bytes more could be filled, as far as is known before allocating them.
  virtual bool has_room(int64_t /*bytes*/) const { return true; }
  /// Throws MemoryError, with their count, unless there is room for these pairs.
  void require_room(int64_t pairs, int64_t bytes_each, std::string_view count_is = "the") const {
    if (const int64_t bytes = saturating_mul(pairs, bytes_each); !has_room(bytes))
      fail<MemoryError>(op_, count_is, " ", pairs, " pairs within r would take ", bytes,
                        " bytes, which is more than is free");
  }
  /// Waits for the work on the default stream, and gives a value in the device's memory.
  virtual int64_t read(const int64_t* value) const { return *value; }
  /// Where the host can read a tensor: at `data`, or in `copy`. Null while a graph is being
  /// captured.
  virtual const std::byte* on_host(const TensorSpec& /*spec*/, const std::byte* data,
                                   const RunOptions& /*options*/,
                                   std::vector<std::byte>& /*copy*/) const {
    return data;
  }
  /// Throws ValueError if no sum on this device can have that method.
  virtual void require_method(SumMethod /*method*/) const {}
  /// Makes the checks that only this device needs, and runs the plan's executable.
  virtual void run(const PlanState& plan, const RunArgs& args) const = 0;

  /// The operands are the inputs and then the outputs, to whose shape they all broadcast.
  Planned map(const MapVariant& variant, Items<TensorSpec> operands, const Params& params) const {
    if (operands.back().count() == 0) return planned({{"map", {}}}, [](const RunArgs&) {});
    return map_over(
        variant, merged_axes(operands.back().shape, ~AxisSet{0}, operands, variant.inputs), params);
  }

  /// The output is not empty. `careful`, if given, is slower and has the bits of `variant`, except
  /// where that leaves the range on the way.
  virtual Planned reduce(const ReduceVariant& variant, const ReduceGeometry& geometry,
                         const Params& params, const ReduceVariant* careful) const = 0;

  /// (x1, x2) -> the distances as `result`: the inputs' dtype, or the one they are computed in.
  /// Without x2, they are from the origin.
  virtual Planned distances(const BoundMetric& metric, const PairGeometry& geometry,
                            DType result) const = 0;
  /// (grad, x1, x2, dist) -> the two gradients. That of x2 needs a metric `of_differences`. With
  /// `scaled_down` they are times kRetryScale.
  virtual Planned gradients(const BoundMetric& metric, const PairSpecs& specs,
                            bool scaled_down) const = 0;
  /// (x) -> the distances of the pairs above the diagonal, row by row.
  virtual Planned condensed(const BoundMetric& /*metric*/, const TensorSpec& /*x*/,
                            const TensorSpec& /*result*/) const {
    return nullptr;
  }

  /// One pass over slabs that do not depend on each other. Each thread takes whole slabs, so their
  /// data stays in its cache from step to step. `write` is given the back end of one thread.
  virtual Planned side_by_side(
      std::string_view /*name*/, const Dims& /*shape*/, const Dims& /*slab*/,
      const std::function<void(const Backend&, Script&)>& /*write*/) const {
    return nullptr;
  }

  virtual Planned search(const Search& search, const SearchSteps& steps) const = 0;
  virtual Planned sample(const Sampling& sampling, const SearchSteps& steps) const = 0;
  virtual Planned pair_list(const PairList& /*list*/) const {
    fail<TypeError>(op_, "x must be on the CPU, got one on ", device_,
                    "; radius and knn run there");
  }
  virtual Planned cluster(const Clustering& /*clustering*/) const {
    fail<TypeError>(op_, "x must be on the CPU, got one on ", device_);
  }
  /// For searches of these points that are like this one. Null on a device that prepares nothing.
  virtual std::shared_ptr<PreparedPoints> prepare(const Search& search, const SearchSteps& steps,
                                                  const void* points,
                                                  const RunOptions& options) const = 0;

  // For formulas that are made at run time. Their operands all have one float dtype.
  virtual MapVariant map_variant(const graph::Kernel& kernel, DType dtype) const = 0;
  /// The kernel's one result is combined by the reducer.
  virtual ReduceVariant reduce_variant(const graph::Kernel& kernel, const Combiner& combiner,
                                       DType dtype) const = 0;
  virtual Planned contract(const Contraction& contraction) const = 0;
  virtual Planned fold(const PairFold& fold) const = 0;
  /// Whether such formulas run about as fast as compiled ones.
  virtual bool compiles_formulas() const = 0;
  /// () -> these bytes.
  virtual Planned constants(std::vector<std::byte> bytes) const = 0;

  /// For a probe of float32 or float64.
  virtual Guard guard(When condition, DType probe) const = 0;

  /// (dense values) -> (). `check` sees them on the host, unless a graph is being captured.
  virtual Planned inspect(int64_t /*bytes*/, std::function<void(const std::byte*)> check) const {
    return planned(
        {}, [check = std::move(check)](const RunArgs& args) { check(bytes_of(args.inputs[0])); });
  }

  /// A step on a slab. All its buffers, even those only read, come in `RunArgs::outputs`.
  virtual Planned move(const Move& move) const = 0;

 protected:
  virtual Planned map_over(const MapVariant& variant, const OperandAxes& axes,
                           const Params& params) const = 0;

  std::string_view op_;
  Device device_;
  Machine machine_;
};

/// The inputs and outputs of an operator: those of a formula, and the four tables of clouds.
inline constexpr int kMaxCallOperands = kMaxOperands + 4;

/// What plans keep of their operator, so that they may outlive it.
struct PlanOrigin {
  std::string op;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  /// It owns the operator's kernels.
  std::function<Planned(const Call&, const Machine&)> planner;
};

struct PlanState {
  std::shared_ptr<const PlanOrigin> origin;
  /// Owns the kernels of a metric that came as an attribute.
  std::shared_ptr<const void> metric;
  std::vector<OptionalSpec> inputs;
  std::vector<OptionalSpec> outputs;
  DType dtype;
  Device device;
  std::unique_ptr<const Backend> backend;
  Planned executable;
  int64_t workspace_bytes;
};

}  // namespace lanefold::detail
