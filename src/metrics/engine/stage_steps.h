// Turns the stages of a metric's formula into steps on one slab.
#pragma once

#include <unordered_map>

#include "graph/lower.h"
#include "graph/stages.h"
#include "operator/steps/steps.h"

namespace lanefold::detail {

class StageSteps : public Steps {
 public:
  /// A value in memory. It repeats along the axes that it lacks.
  struct Placed {
    /// Its spec has only the batch axes.
    Window batch;
    /// Along the rows, the columns and the features.
    std::array<int64_t, 3> extents = {1, 1, 1};
    std::array<int64_t, 3> strides = {};

    /// The window's last two axes are those in `axes`, in their order.
    static Placed of(const Window& window, graph::AxisMask axes);
    Window view(graph::AxisMask axes) const;
    Placed part(const graph::Span& span, bool keeps_axis) const;
  };

  /// `sources` are the windows of the Sources from kX1 on. The formula is computed in `type`.
  StageSteps(const Steps& steps, Script& script, const graph::Staged& staged,
             const graph::Numbers& numbers, DType type, std::vector<Window> sources,
             const Window& incoming = {})
      : Steps(steps),
        script_(script),
        staged_(staged),
        numbers_(numbers),
        type_(type),
        given_(std::move(sources)),
        incoming_(incoming) {}

  /// Before `run`: has result number `index` written straight to a window over `axes`, if it can
  /// be.
  bool aim(size_t index, const Window& window, graph::AxisMask axes);
  void run();
  /// Runs the stages, and writes the one result to `to`, a window over `axes`.
  void run_into(const Window& to, graph::AxisMask axes = graph::kRows | graph::kColumns);
  const Placed& result(size_t index) { return value(staged_.results[index]); }

  /// The window, converted from the formula's type to the call's compute type.
  Window narrowed(const Window& window) const;
  /// The sum over all rows of the outer products of two values, as [1, features^2].
  Window outer_products(const Placed& left, const Placed& right, graph::AxisMask axes) const;

 private:
  const Placed& value(Id id);
  const Placed& source(int index);
  Dims batch_of(const graph::Stage& stage);
  const Placed& output(Id id, const Dims& batch);
  void contract(Contraction form, const std::array<int, 3>& axes,
                const std::vector<Placed>& operands) const;
  void multiply_matrices(const Placed& left, const Placed& right, const Placed& product) const;

  void add(const graph::Stage& stage);
  /// The one of kRows and kColumns along which a stage's points are independent, or else 0.
  graph::AxisMask points_of(const graph::Stage& stage) const;
  void add_for_points(std::span<const graph::Stage* const> stages, graph::AxisMask side);
  void add_map(const graph::Stage& stage, const Placed& to);
  void add_reductions(const graph::Stage& stage, const Dims& batch);
  void add_euclidean(const graph::Stage& stage, const Placed& to);
  void add_euclidean_slopes(const graph::Stage& stage, const Dims& batch);
  void add_transform(const graph::Stage& stage, const Placed& to);
  void add_packing(const graph::Stage& stage, const Placed& to);

  Script& script_;
  const graph::Staged& staged_;
  const graph::Graph& graph_ = staged_.graph;
  const graph::Numbers& numbers_;
  DType type_;
  std::vector<Window> given_;
  Window incoming_;
  std::unordered_map<int, Placed> sources_;
  std::unordered_map<Id, Placed> values_;
  bool counts_pairs_ = false;
};

}  // namespace lanefold::detail
