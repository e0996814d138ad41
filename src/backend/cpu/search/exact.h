// The distances of chosen pairs, from the metric's own kernels. Whatever a tree or screen lets
// through is measured here, so its results have the bits of cdist.
#pragma once

#include "backend/cpu/codec.h"
#include "schedule/search.h"

namespace lanefold::detail::cpu {

/// Plans for dense copies of rows, in a few fixed shapes.
struct ExactKernels {
  struct Kernel {
    int64_t batch;
    int64_t rows;
    int64_t columns;
    std::shared_ptr<const Executable> plan;
  };

  ExactKernels() = default;
  ExactKernels(const Search& search, const SearchSteps& steps, bool lists_pairs,
               const Machine& machine);

  /// Dense blocks, ordered by their rows and then their columns.
  std::vector<Kernel> blocks;
  /// Batches in which each row has a few columns of its own: a small batch, and a large one.
  std::vector<Kernel> lists;
  int64_t features = 0;
  std::array<int64_t, 2> element_bytes = {};
  std::array<int64_t, 2> feature_strides = {};
  bool is_double = false;
  ScanLoop scan = nullptr;
  PlanSummary summary;
};

class Exact {
 public:
  Exact(const ExactKernels& kernels, Arena& arena);

  /// Offers the column to the query, at the latest in `flush`.
  void add(Query& query, const Source& points, int64_t column);
  void flush();
  /// Offers every column to every query.
  void add_all(std::span<Query*> queries, const Source& points, Range columns);
  /// `found` has the compute type, for one row and some of the columns.
  using Visit = std::function<void(int64_t row, Range some, const std::byte* found)>;
  /// Gives the distances of all pairs of some scattered rows and columns.
  void measure(int64_t rows, const std::function<const std::byte*(int64_t)>& row_at,
               std::span<const std::byte* const> columns, const Visit& visit);

 private:
  struct Group {
    Query* query;
    int64_t count;
  };

  void copy(int side, const std::byte* from, int64_t row_stride, int64_t place, int64_t rows) const;
  void in_blocks(int64_t all_rows, auto row_at, Range columns, auto copy_columns, auto visit);
  void pad(int side, int64_t place, int64_t end) const;
  void run(const ExactKernels::Kernel& kernel, int64_t first_row, int64_t first_column) const;

  const ExactKernels& kernels_;
  std::array<int64_t, 2> row_bytes_;
  std::array<std::byte*, 2> rows_{};
  std::byte* distances_;
  std::byte* workspace_;
  Group* groups_;
  int64_t* columns_;
  int64_t used_ = 0;
};

}  // namespace lanefold::detail::cpu
