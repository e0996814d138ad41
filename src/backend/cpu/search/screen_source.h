// The screen, for many features. Products of bytes discard most pairs, quick sums in the compute
// type discard nearly all the rest, and the exact kernel takes what is left.
#pragma once

#include "backend/cpu/search/least_values.h"
#include "backend/cpu/search/query_group.h"
#include "backend/cpu/search/screen_rows.h"

namespace lanefold::detail::cpu {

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
    /// Of the upper bounds.
    LeastValues highs;
    Candidate* pool;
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
  void settle(State& state, bool is_last);
  void compare_marked(Range columns, std::span<State> states);
  void fetch_marked(Range columns, const State& state) const;
  void unmark_hidden(Range columns, State& state) const;
  void mark_nearest(Range columns, std::span<State> strip, const ScreenArgs& args);
  void mark_passing(Range columns, std::span<State> strip, const ScreenArgs& args);
  ScreenArgs read_block(const Panels& panels, Range columns, std::span<const State> states);
  int64_t mark(ScreenLoop loop, const Panels& panels, Range columns, std::span<State> states,
               bool is_first = false);
  bool mark_shown(Range columns, std::span<State> states) const;
  void screen(const Codes& codes, Range columns, std::span<State> states, int64_t done);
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
  /// For CodeForm::kInRows: the codes of one block or their products, and the centre's bytes.
  Panels block_;
  int32_t* products_;
  int8_t* byte_centre_;

  // The rest describes the current cloud.
  const Cloud* cloud_ = nullptr;
  Source points_{};
  Exact* exact_ = nullptr;
  double centre_length_ = 0;
  bool reads_directly_ = false;
  /// The first point of the block that is screened next.
  int64_t next_block_ = 0;
  /// The coarse codes wait until this many blocks are done.
  int64_t coarse_from_ = 0;
};

}  // namespace lanefold::detail::cpu
