// A search for neighbours, as a back end is given it.
#pragma once

#include "lanefold/detail/core/search_method.h"
#include "schedule/bound_metric.h"
#include "schedule/embedding.h"
#include "schedule/slabs.h"

namespace lanefold::detail {

class Backend;

/// What a back end has worked out from a set of points, for any number of searches.
struct PreparedPoints {
  virtual ~PreparedPoints() = default;

  TensorSpec spec;
  /// As in the Call that they were prepared for.
  DType dtype = DType::kFloat32;
  bool keeps_integers = false;
  /// The only memory that may pass for the points, or null if their owner sees to that.
  const void* data = nullptr;
  int64_t bytes = 0;
};

/// The steps that only the operator can write.
class SearchSteps {
 public:
  virtual ~SearchSteps() = default;
  /// `to` has the compute type.
  virtual void distances(const Backend& backend, Script& script, const Window& x1, const Window& x2,
                         const Window& to) const = 0;
  virtual void convert(Script& script, const Window& from, const Window& to) const = 0;
  /// For a plain search: the whole of it, by brute force.
  virtual Planned brute_force() const = 0;
  /// For a pass along the rows that keeps this many values for each.
  virtual Dims slab(int64_t kept_per_row) const = 0;
};

struct Search {
  /// For each row: its k nearest, their count, or as many as `starts` leaves room for.
  enum class Keeps : uint8_t { kNearest, kCounts, kListed };
  /// The inputs come in this order, and may stop early. Counts go to kStarts, as running totals.
  enum Operand : uint8_t {
    kQueries,
    kPoints,
    kLengths1,
    kLengths2,
    kOffsets1,
    kOffsets2,
    kStarts,
    kDistances,
    kIndices,
    kOperands
  };
  using Pointers = std::array<std::byte*, kOperands>;

  std::string op;
  Keeps keeps = Keeps::kNearest;
  std::array<OptionalSpec, kOperands> specs;
  /// That of the matrix of pairs.
  Dims shape;
  DType dtype = DType::kFloat32;
  BoundMetric metric;
  std::optional<Embedding> embedding;
  SearchMethod method = SearchMethod::kAuto;
  /// The most that a row keeps.
  int64_t k = 0;
  /// The largest distance of the compute type that is kept. Without it NaN is kept too.
  std::optional<double> limit;
  bool exclude_self = false;
  bool keeps_integers = false;

  const TensorSpec& spec(Operand operand) const { return specs[operand].value(); }
  bool has(Operand operand) const { return specs[operand].has_value(); }
  int64_t features() const { return spec(kPoints).shape.from_end(1); }
  int64_t all_rows() const { return TensorSpec(dtype, shape.without_last(1)).count(); }
  int64_t pairs() const { return saturating_mul(all_rows(), shape.from_end(1)); }
  /// Whether each row takes exactly k of all the columns.
  bool is_plain() const { return !limit && !has(kLengths1) && !has(kLengths2) && !has(kOffsets1); }

  Pointers pointers(const RunArgs& args) const;
  /// The inputs that say which rows belong together.
  std::array<bool, kOperands> tables() const;
  /// Throws ValueError, which names the entry, unless those are in range. They are on the host.
  void check_tables(const Pointers& data) const;
};

}  // namespace lanefold::detail
