// A search, as a back end is given it: which pairs, under which metric, and for which consumer.
#pragma once

#include "lanefold/detail/core/search_method.h"
#include "schedule/bound_metric.h"
#include "schedule/cloud_tables.h"
#include "schedule/consumer.h"
#include "schedule/pairs.h"
#include "schedule/slabs.h"
#include "spatial/embedding.h"
#include "spatial/sparse_metric.h"

namespace lanefold::detail {

class Backend;
struct Segments;

/// What a back end has worked out from a set of points, for any number of searches.
struct PreparedPoints {
  virtual ~PreparedPoints() = default;
  int64_t bytes = 0;
};

/// What an Index adds to its points, in their TensorSpec.
struct IndexedPoints {
  ConstView points;
  /// Keeps their memory, if the index owns that.
  std::shared_ptr<const void> owner = nullptr;
  /// As in the Call that they were prepared for.
  DType dtype = DType::kFloat32;
  bool keeps_integers = false;
  /// Null on a device that prepares nothing, and does not look at the points.
  std::shared_ptr<const PreparedPoints> prepared = nullptr;
  /// With either of these, the tensor only stands for the rows.
  std::shared_ptr<const spatial::SparseRows> sparse = nullptr;
  std::shared_ptr<const Segments> segments = nullptr;
};

inline std::shared_ptr<const spatial::SparseRows> sparse_rows_of(const TensorSpec& spec) {
  return spec.index ? spec.index->sparse : nullptr;
}

/// The share of the bits that differ, among all of them or among those that either row has.
struct BitMetric {
  spatial::CountFormula of_counts;
  bool is_share_of_union;
};

/// The steps that only the operator can write.
class SearchSteps {
 public:
  virtual ~SearchSteps() = default;
  /// `to` has the compute type.
  virtual void distances(const Backend& backend, Script& script, const Window& x1, const Window& x2,
                         const Window& to) const = 0;
  virtual void convert(Script& script, const Window& from, const Window& to) const = 0;
  /// The whole of a plain search, by brute force on slabs.
  virtual Planned on_slabs() const = 0;
  /// The slab for a pass along the rows.
  virtual Dims slab() const = 0;
};

struct Search {
  /// The inputs come in this order, and may stop early or lack the starts. The consumer's results
  /// follow. The radii and a result are [..., P, any], or a result has one axis that all rows
  /// share.
  enum Operand : uint8_t {
    kQueries,
    kPoints,
    kLengths1,
    kLengths2,
    kOffsets1,
    kOffsets2,
    kStarts,
    kRadii,
    kResults,
    kOperands = kResults + 2,
    /// No operand: in `rows` and `clouds.batch` it gives a row's number in C order.
    kRowNumber = kOperands
  };

  std::string op;
  std::shared_ptr<const Consumer> consumer;
  std::array<OptionalSpec, kOperands> specs = {};
  /// The shape of the matrix of pairs.
  Dims shape;
  DType dtype = DType::kFloat32;
  BoundMetric metric;
  std::optional<Embedding> embedding = std::nullopt;
  /// Of x1 and x2, which are both sparse or both dense.
  std::array<std::shared_ptr<const spatial::SparseRows>, 2> sparse = {};
  std::optional<spatial::SparseMetric> sparse_metric = std::nullopt;
  std::optional<BitMetric> bit_metric = std::nullopt;
  SearchMethod method = SearchMethod::kAuto;
  /// The largest distance of the compute type that is kept. Without it NaN is kept too.
  std::optional<double> limit = std::nullopt;
  bool exclude_self = false;
  bool keeps_integers = false;
  /// Set by `find_clouds`. A batch axis along which x2 repeats counts among the rows, so that its
  /// points are prepared once.
  Clouds clouds = {};
  OperandAxes rows = {};

  void find_clouds();

  const Consumer::Demand& demand() const { return consumer->demand; }
  const TensorSpec& spec(int operand) const { return specs[operand].value(); }
  bool has(int operand) const { return specs[operand].has_value(); }
  int input_of(int operand) const { return operand == kRadii && !has(kStarts) ? kStarts : operand; }
  /// In bytes, along an operand's last axis.
  int64_t last_stride(int operand) const {
    return has(operand) ? spec(operand).byte_strides.from_end(1) : 0;
  }
  /// The bytes from x1's batch entry to a row.
  int64_t query_offset(int64_t row) const {
    return demand().rows != nullptr ? demand().rows[row] * spec(kQueries).byte_strides[0]
                                    : rows.offset(row, kQueries);
  }
  int64_t features() const { return spec(kPoints).shape.from_end(1); }
  int64_t pairs() const { return saturating_mul(clouds.positions(), clouds.columns); }
  /// Whether each row takes exactly k of all the columns.
  bool is_plain() const {
    return demand().is_whole_knn && !limit && !has(kLengths1) && !has(kLengths2) && !has(kOffsets1);
  }

  CloudTables tables() const;
  OperandPointers pointers(const RunArgs& args) const;
  /// Throws ValueError, which names the entry, unless the tables from kLengths1 to kRadii are in
  /// range. They are on the host.
  void check_tables(const OperandPointers& data) const;
  /// The same for kStarts or kRadii alone.
  void check_table(Operand operand, const std::byte* data) const;
};

}  // namespace lanefold::detail
