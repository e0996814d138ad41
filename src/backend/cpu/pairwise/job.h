// What planning hands to the pairwise schedule.
#pragma once

#include "backend/cpu/matrix.h"
#include "schedule/bound_metric.h"

namespace lanefold::detail::cpu {

/// How to compute the distances of one tile of pairs.
struct DistanceJob {
  PairGeometry geometry;
  DistanceKernels kernels;
  Params params{};
  Promises promises;
  /// By PairOperand: for the two inputs and the incoming gradient.
  std::array<Codec, 3> codecs;
  Scaler scaler;
  /// The inputs' codecs multiply tiny points by 2 to this power. The distances are divided by it.
  int lift = 0;
  TransposeLoop transpose = nullptr;
  /// The geometry is flattened, and each lane has its own row as well as its own column.
  bool paired = false;
  /// The largest tile. Its columns are a whole number of panels.
  int64_t tile_rows = 0;
  int64_t tile_columns = 0;
  /// The features packed at once: all of them, or a multiple of kSumBlock.
  int64_t chunk_features = 0;

  int64_t panel_width() const { return int64_t{kernels.fold.lanes} * kPanelVectors; }
  bool finishes_in_fold() const {
    const int64_t features = geometry.features.size();
    return kernels.fold.finishes && !paired && lift == 0 && features > 0 && features <= kSumBlock;
  }
  /// The axes along which an input's points lie.
  const PairAxes& points_of(PairOperand operand) const {
    return operand == kRowData && !paired ? geometry.rows : geometry.columns;
  }
  /// One of the two inputs, as points by features.
  template <class T>
  Matrix<T> input(const PairPointers& data, PairOperand operand) const {
    return {data[operand], operand, points_of(operand), geometry.features, codecs[operand]};
  }
  bool is_double() const { return geometry.dtype == DType::kFloat64; }
};

/// Arithmetic on subnormal numbers is many times slower than on others. This gives the job with
/// its points lifted to about 1, if they are all tiny. The first few values rule out most inputs.
std::optional<DistanceJob> with_lifted_points(const DistanceJob& job, const PairPointers& data);

struct ForwardJob {
  DistanceJob distances;
  DType result_dtype = DType::kFloat32;
  Codec result_codec;
  /// The columns as the result alone has them, in longer runs than all tensors share.
  PairAxes result_columns;
  /// A task is this many rows against one tile's columns.
  int64_t task_rows = 0;
  /// If not 0, workers share each tile, and take this many features each: kSumBlock times a power
  /// of two, so that a segment is a branch of the tree.
  int64_t segment_features = 0;
  /// Whether only the pairs above the diagonal are kept, one row after another.
  bool condensed = false;
  /// Whether the pairs below the diagonal may be left unwritten.
  bool upper_half = false;
  int workers = 1;

  int64_t tasks() const {
    const PairGeometry& geometry = distances.geometry;
    return geometry.batch.size() * ceil_div(geometry.rows.size(), task_rows) *
           ceil_div(geometry.columns.size(), distances.tile_columns);
  }
};

int64_t workspace_bytes(const ForwardJob& job);
void run(const ForwardJob& job, const PairPointers& data, std::byte* workspace);

/// Tasks form a grid of row groups by column groups, which the shape alone fixes. Tasks that add to
/// one gradient either have copies of it, summed in order at the end, or run in different rounds.
struct BackwardJob {
  /// Gives the size of a tile of weights, and computes the distances if the caller gave none.
  DistanceJob distances;
  GradientKernels kernels;
  CpuTarget target{};
  Params params{};
  /// Whether scaling all points leaves the gradient as it is.
  bool ignores_scale = false;
  Codec distance_codec;
  Codec gradient_codec;
  bool needs_distance = false;
  /// Whether a task takes several pieces of the features, and keeps its distances between them.
  bool keeps_distances = false;
  /// Whether the lanes run across batch entries. A task is then `tile_columns` whole entries.
  bool across_batch = false;
  /// Whether to give the gradients times kRetryScale, in one pass.
  bool scaled_down = false;
  bool needs_rows = false;
  bool needs_columns = false;
  /// The features in a slab: a vector of them, or 1 where the lanes run across pairs.
  int64_t depth = 1;
  int64_t task_rows = 0;
  int64_t task_columns = 0;
  /// One piece of the features, and all that a task takes.
  int64_t task_features = 0;
  int64_t feature_span = 0;
  /// A task runs in the round (column group - row group) modulo this.
  int64_t rounds = 1;
  int workers = 1;

  int64_t row_copies() const { return ceil_div(column_groups(), rounds); }
  int64_t column_copies() const { return ceil_div(row_groups(), rounds); }
  /// The groups of pairs that can run at once.
  int64_t groups_in_round() const {
    return saturating_mul(distances.geometry.batch.size(), row_groups() * row_copies());
  }
  int64_t row_groups() const { return ceil_div(distances.geometry.rows.size(), task_rows); }
  int64_t column_groups() const {
    return ceil_div(distances.geometry.columns.size(), task_columns);
  }
  int64_t feature_groups() const {
    return ceil_div(distances.geometry.features.size(), feature_span);
  }
};

int64_t workspace_bytes(const BackwardJob& job);
void run(const BackwardJob& job, const PairPointers& data, std::byte* workspace);

}  // namespace lanefold::detail::cpu
