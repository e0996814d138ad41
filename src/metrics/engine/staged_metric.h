// The distances and gradients of a metric that is a formula, on one slab.
#pragma once

#include "graph/derive.h"
#include "metrics/engine/stage_steps.h"
#include "spatial/embedding.h"

namespace lanefold::detail {

/// A metric at one dtype and row length.
struct MetricFormula {
  graph::Graph graph;
  Id distance = kAbsent;
  /// Set if the distance is `half_squared_chord` between this function of each row. It is x1's.
  Id unit_row = kAbsent;
  graph::Numbers numbers;
  /// The call's compute type, or float64.
  DType type = DType::kFloat32;
  std::optional<Embedding> embedding;
  bool is_never_negative = true;
  /// As in Call. The formula then reads the rests of the integers too.
  bool keeps_integers = false;
  /// A compiled kernel for the same distances, if there is one.
  const FoldVariant* fold = nullptr;
};

/// A rest is what a value loses on its way to float64.
inline bool has_rest(DType stored) { return stored == DType::kInt64 || stored == DType::kUInt64; }
/// The source that holds the rests of kX1 or kX2.
inline int rest_of(graph::Source side) { return side + 2; }

class StagedMetric {
 public:
  /// With any of `needed` it gives those gradients: of x1, x2 and the parameters. Otherwise it
  /// gives the distances. `joins_sides` is as in `cut_into_stages`.
  StagedMetric(std::shared_ptr<const MetricFormula> formula, std::array<bool, 3> needed = {},
               bool joins_sides = false);

  /// What the stages store for each pair and for each feature of a point, in bytes.
  int64_t pair_bytes() const;
  int64_t feature_bytes() const;
  /// Whether it multiplies rows by a square matrix.
  bool transforms() const;

  /// `to` has the shape of the pairs.
  void distances(const Steps& steps, Script& script, const Window& x1, const Window& x2,
                 const Window& to) const {
    stages_on(steps, script, x1, x2).run_into(to);
  }
  /// The same for a formula that gives a row for each of `x1`.
  void rows(const Steps& steps, Script& script, const Window& x1, const Window& to) const {
    stages_on(steps, script, x1, x1).run_into(to, graph::kRows | graph::kFeatures);
  }

  /// Temporaries in the compute type, or absent ones. Those of the points have the pairs' batch.
  std::array<Window, 3> gradients(const Steps& steps, Script& script, const Window& incoming,
                                  const Window& x1, const Window& x2) const;

 private:
  /// The gradient of one slice of an input, or of one matrix, and where its results start.
  struct Share {
    graph::Node leaf;
    size_t result;
  };

  StageSteps stages_on(const Steps& steps, Script& script, const Window& x1, const Window& x2,
                       const Window& incoming = {}) const;

  std::shared_ptr<const MetricFormula> formula_;
  std::array<bool, 3> needed_;
  std::array<std::vector<Share>, 3> shares_;
  graph::Staged staged_;
};

}  // namespace lanefold::detail
