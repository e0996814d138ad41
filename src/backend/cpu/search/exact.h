// The distances of chosen pairs, from the metric's own kernels. Every search ends here, so its
// results have the bits of cdist.
#pragma once

#include "backend/cpu/search/clouds.h"
#include "backend/cpu/search/query.h"

namespace lanefold::detail::cpu {

/// Plans for dense copies of rows, in a few fixed shapes.
struct ExactKernels {
  struct Kernel {
    int64_t batch;
    int64_t rows;
    int64_t columns;
    std::shared_ptr<const Executable> plan;
  };

  ExactKernels(const Search& search, const SearchSteps& steps, int64_t queries, bool lists_pairs,
               const Machine& machine);

  /// All rows against all columns. Both counts rise, the columns first.
  std::vector<Kernel> blocks;
  /// Each row against a few columns of its own: a small batch of that, and a large one.
  std::vector<Kernel> lists;
  int64_t features;
  std::array<int64_t, 2> element_bytes;
  std::array<int64_t, 2> feature_strides;
  bool is_double;
  ScanLoop scan;
  PlanSummary summary;
};

class Exact {
 public:
  Exact(const ExactKernels& kernels, Arena& arena);

  /// Offers the column to the query, at the latest in `flush`.
  void add(Query& query, const Cloud& cloud, int64_t column);
  void flush();
  /// Offers every column to every query.
  void add_all(std::span<Query*> queries, const Cloud& cloud, Range columns);

 private:
  struct Group {
    Query* query;
    int64_t count;
  };

  void copy(int side, const std::byte* from, int64_t row_stride, int64_t place, int64_t rows) const;
  void pad(int side, int64_t place, int64_t end) const;
  void run(const ExactKernels::Kernel& kernel, int64_t first_row, int64_t first_column) const;
  template <class T>
  void offer_row(Query& query, const T* distances, Range columns) const;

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
