// Gaussian sums by way of a grid, in time that does not grow with the pairs.
#pragma once

#include "backend/cpu/fold/grid/layout.h"

namespace lanefold::detail::cpu {

template <class T>
class GaussianGrid {
 public:
  GaussianGrid(const FoldJob& job, Arena& arena);

  /// False for a cloud that no grid can serve, whatever its size.
  bool open(const Cloud& cloud, const Points& rows);
  bool has_finite_row() const;
  std::optional<GridLayout> layout(const TreeCycles& tree) const {
    return lay_out_grid(job_, points_, tree);
  }
  /// Writes the results of the rows for which it can vouch. It moves `outside` on past a list of
  /// the rows beyond the layout, and `doubtful` back before a list of the others.
  void fold(const GridLayout& layout, int32_t*& outside, int32_t*& doubtful);

 private:
  using Moment = graph::GaussianForm::Moment;
  using Tools = typename GridPoints<T>::Tools;
  enum Left : int8_t { kOutside = -1, kDoubtful = -2 };
  enum Buffer : uint8_t { kSpread, kSpare, kBlurred, kCut, kMargin, kBuffers };

  /// Plain sums keep their margins by row.
  std::span<T*> used_buffers() {
    return std::span(buffers_).first(points_.form.has_powers() ? kBuffers : kMargin);
  }
  /// What the ends of the windows, and the far columns, take from a margin.
  struct Losses {
    T per_cut;
    T far;

    T at(T cut) const { return (per_cut * cut) + far; }
  };

  void fold_field(int field);
  void spread(int field, bool takes_magnitudes) const;
  void gather(Buffer from, T* to) const;
  /// Filters kSpread. `tap(axis, gap)` is the weight of a node that lies `gap` before the result's,
  /// up to `reach(axis)`.
  void filter(const GridAxes& axes, Buffer to, auto reach, auto tap) const;
  void find_rough_margin(int field);
  void find_smooth_margin(int field);
  void lower_margin(int field);
  Losses losses_of(int field) const;
  void finish_chunk(const Tools& tools, Range rows) const;

  /// Null for a feature with no axis, along which every difference is 0.
  const GridAxis* axis_of(const Moment& moment) const;
  double factor_of(int field) const;
  double unit_of(const Moment& moment) const;
  double own_term(const Moment& moment, int64_t row) const;
  T* sums_of(size_t moment) const { return sums_ + (moment * job_.fold.clouds.rows); }

  const FoldJob& job_;
  FixedLoops<T> loops_;
  GridPoints<T> points_;
  Crew crew_;
  /// By Side: the points that the grid takes.
  std::array<std::span<GridPoint<T>>, 2> sorted_;
  /// For each row: its position among those, or else a Left.
  int32_t* positions_;
  /// These go by position, so that workers write to memory of their own. The grid vouches for a row
  /// whose margin is 0 or more.
  T* sums_;
  T* margins_;
  /// The room for the buffers, which are as close together as the layout allows.
  std::byte* memory_;

  const Cloud* cloud_ = nullptr;
  GridLayout layout_{};
  std::array<T*, kBuffers> buffers_{};
  /// Whether kMargin is set.
  bool has_margin_ = false;
};

}  // namespace lanefold::detail::cpu
