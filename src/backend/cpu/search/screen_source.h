// The screen, for many features. Products of bytes discard most pairs, quick sums in the compute
// type discard nearly all the rest, and the exact kernel takes what is left.
#pragma once

#include "backend/cpu/search/loops.h"
#include "backend/cpu/search/placer.h"
#include "backend/cpu/search/query_group.h"

namespace lanefold::detail::cpu {

using spatial::Coded;
using spatial::Codes;
using spatial::kSpare;

inline Codes codes_of(const SearchJob& job, const Cloud& cloud, std::byte* structures) {
  const int64_t dimensions = job.embedding().dimensions;
  return {cloud.share(structures, Codes::footprint(dimensions)), dimensions};
}

/// Gives rows as the screen compares them, in the compute type.
template <class T>
class ScreenRows {
 public:
  struct Row {
    const T* values;
    /// The row's own part of the Embedding's slack.
    double slack;
  };

  ScreenRows(const SearchJob& job, Arena& arena);

  static void build(const SearchJob& job, const Cloud& cloud, std::byte* structures,
                    const Crew& crew);

  /// The row is valid until the next call. A row that only needs dividing by its length is left
  /// whole.
  Row read(const RowReader& reader, const std::byte* row);
  /// Writes `codes`.
  Coded code(const Row& row, int largest);
  void set_centre(const double* centre);
  double least_distance(const RowReader& reader, const std::byte* row) {
    return placer_.least_distance(reader, row);
  }

  const ScreenLoops<T> loops;
  const int64_t dimensions;
  /// Bounds the relative error of a sum over the dimensions.
  const double rounding;
  int8_t* const codes;

 private:
  const Embedding& embedding_;
  Placer placer_;
  T* point_;
  T* centre_;
  float* buffer_;
};

template <class T>
class ScreenSource {
 public:
  ScreenSource(const SearchRun& run, Arena& arena);

  /// `columns` start a panel.
  void feed(QueryGroup& group, const Cloud& cloud, Range columns);

 private:
  /// A pair's length_at(distance) lies within these.
  struct Bounds {
    double low;
    double high;
  };
  /// The square of a pair's norm, or its inner distance, with the column's part of the slack.
  struct Sums {
    double value;
    double slack;
  };
  struct Candidate {
    double low;
    int64_t column;
  };
  struct State {
    Query* query;
    const T* values = nullptr;
    double slack = 0;
    /// The length of `values`.
    double length = 0;
    Coded coded = {};
    double along_centre = 0;
    /// No pair matters whose length_at(distance) is above this.
    double reach = 0;
    ScreenRow test = {};
    /// The points of the current block that are to be compared.
    Marks marks = {};
    /// A heap of the k least upper bounds.
    double* highs;
    Candidate* pool;
    int64_t high_count = 0;
    int64_t pool_count = 0;
    /// The cycles spent on the pairs that the codes let through.
    double spent = 0;
  };

  void open(State& state, int64_t place, const Codes* codes);
  ScreenRow test_of(const State& state) const;
  Sums sums_of(const State& state, int64_t column);
  Bounds bounds_of(const State& state, Sums sums) const;
  void compare(State& state, int64_t first, std::span<uint8_t> places);
  void consider(State& state, int64_t column, Bounds bounds);
  void lower_reach(State& state, double high) const;
  void settle(State& state, bool is_last);
  void compare_marked(Range columns, std::span<State> states);
  void fetch_marked(Range columns, const State& state) const;
  void mark_nearest(Range columns, std::span<State> strip, const ScreenArgs& args);
  void mark_passing(Range columns, std::span<State> strip, const ScreenArgs& args);
  void screen(const Codes& codes, Range columns, std::span<State> states, bool is_first);
  void compare_all(Range columns, std::span<State> states, int64_t seen);

  const SearchRun& run_;
  const SearchJob& job_;
  const Embedding& embedding_;
  ScreenRows<T> rows_;
  bool is_inner_;
  double slack_;
  /// Beyond this length distances may overflow, and tie.
  double safe_;
  int64_t pitch_;
  State* states_;
  T* values_;
  uint8_t* codes_;
  double* highs_;
  Candidate* pools_;

  // The rest describes the current cloud.
  const Cloud* cloud_ = nullptr;
  Source points_{};
  Exact* exact_ = nullptr;
  double centre_length_ = 0;
  bool reads_directly_ = false;
};

}  // namespace lanefold::detail::cpu
