// The screen, for many features. Products of bytes discard most pairs, quick sums in the compute
// type discard nearly all the rest, and the exact kernel takes what is left.
#pragma once

#include "backend/cpu/search/loops.h"
#include "backend/cpu/search/placer.h"

namespace lanefold::detail::cpu {

/// With more, a sum of products of codes might not fit 32 bits.
inline constexpr int64_t kMostScreenFeatures = 65536;

/// Each term of the test on codes is moved by this share, which exceeds all its roundings.
inline constexpr double kSpare = 0x1p-19;

/// One cloud's points, each less their centre and rounded to bytes.
struct Codes {
  static Footprint footprint(const SearchJob& job);

  Codes(const SearchJob& job, const Cloud& cloud, std::byte* structures);

  std::byte* panel(int64_t number) const { return panels + (number * panel_bytes); }

  int64_t runs;
  int64_t panel_bytes;
  double* centre;
  std::byte* panels;
};

/// Gives rows as the screen compares them, in the compute type.
template <class T>
class ScreenRows {
 public:
  struct Row {
    const T* values;
    /// Its own part of the Embedding's slack.
    double slack;
  };
  /// `step` times the codes is within `error` of the row's point less the centre, and has `length`.
  struct Coded {
    Rounded rounded;
    double length;
    double error;
  };

  ScreenRows(const SearchJob& job, Arena& arena);

  static void build(const SearchJob& job, const Cloud& cloud, std::byte* structures,
                    const Crew& crew);

  /// It is valid until the next call. A row that only needs dividing by its length is left whole.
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
class ScreenFilter {
 public:
  ScreenFilter(const SearchJob& job, Arena& arena);

  /// Without `structures` there are no codes. `columns` start a panel.
  void run(const Cloud& cloud, std::byte* structures, Range columns, std::span<Query> queries,
           Exact& exact);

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
    /// Of `values`.
    double length = 0;
    typename ScreenRows<T>::Coded coded = {};
    double along_centre = 0;
    /// No pair matters whose length_at(distance) is above it.
    double reach = 0;
    ScreenRow test = {};
    /// The points of the current block that are to be compared.
    Marks marks = {};
    /// A heap of the k least upper bounds.
    double* highs;
    Candidate* pool;
    int64_t high_count = 0;
    int64_t pool_count = 0;
    /// In cycles, on the pairs that the codes let through.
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
  void mark_nearest(const Codes& codes, Range columns, std::span<State> states);
  void mark_passing(const Codes& codes, Range columns, std::span<State> states);
  void screen(const Codes& codes, Range columns, std::span<State> states, bool is_first);
  void compare_all(Range columns, std::span<State> states, int64_t seen);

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

  // The current cloud's.
  const Cloud* cloud_ = nullptr;
  Exact* exact_ = nullptr;
  double centre_length_ = 0;
  bool reads_directly_ = false;
};

}  // namespace lanefold::detail::cpu
