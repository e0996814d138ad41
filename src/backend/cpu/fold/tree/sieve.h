// Tests groups of boxes or columns against the rows of a chunk, by graph/fold_bounds.h.
#pragma once

#include <bitset>

#include "backend/cpu/fold/chunk.h"

namespace lanefold::detail::cpu {

template <class T>
class Sieve {
 public:
  Sieve(const FoldJob& job, Arena& arena)
      : chunk(job, arena),
        loops(fixed_loops<T>(job.skipping->target)),
        row_values(job.fold.code->count(graph::FoldCode::kRow)),
        column_values(job.fold.code->column_values() - 1),
        width(job.loops->width),
        box(arena.take<T>(2 * (row_values + job.skipping->bounds.scores))),
        skipping_(*job.skipping),
        limits_(arena.take<T>(skipping_.bounds.scores * width)),
        active_rows_(arena.take<T>(row_values * width)),
        verdict_(arena.take<T>(kGroup * kGroup)) {}

  /// The box is then that of the rows.
  void open_rows(const Points& rows) {
    chunk.open_rows(rows);
    enclose_rows();
    const auto first = static_cast<T>(skipping_.bounds.first_limit);
    std::fill_n(limits_, skipping_.bounds.scores * width, first);
    std::fill_n(box + (2 * row_values), skipping_.bounds.scores, first);
  }

  void enclose_rows() const {
    loops.enclose(chunk.part(graph::FoldCode::kRow), width, row_values, box, 1);
  }

  /// Shrinks the box to one row.
  void aim_at(int64_t lane) const {
    for (int64_t i = 0; i < row_values; ++i)
      box[2 * i] = box[(2 * i) + 1] = chunk.part(graph::FoldCode::kRow)[(i * width) + lane];
  }

  /// Folds the first columns of the panel, whose places are set but for those past them.
  void fold(int64_t count, bool is_quick) {
    for (int64_t i = count; i % graph::kColumnsAtOnce != 0; ++i) {
      for (int64_t k = 0; k < column_values; ++k) chunk.column_value(k)[i] = *chunk.column_value(k);
      chunk.places()[i] = -1;
    }
    chunk.fold_block({0, count}, is_quick, [] {});
    chunk.absorb();
  }

  /// Gives the box the least of the rows' limits, if `columns` share what a sum may leave out.
  /// `earliest` is the place of the second column.
  void raise_limits(int64_t columns, T earliest) {
    const T singles[] = {static_cast<T>(kLeftOut<T> / real_of(columns)), earliest};
    chunk.call(skipping_.raise_limits, limits_, singles);
    take_least_limits();
  }

  bool has_stray_box() const {
    return std::any_of(box, box + (2 * row_values), [](T end) { return !is_finite(end); });
  }

  /// Takes out of the box the rows that want no column, such as those that are masked or whose sums
  /// are NaN. They could keep all others from leaving any out. `wanted()` tests the box.
  void drop_idle_rows(auto wanted) {
    const T* const limits = box + (2 * row_values);
    const auto first = static_cast<T>(skipping_.bounds.first_limit);
    const bool is_spoilt = has_stray_box();
    if (!is_spoilt && std::count(limits, limits + skipping_.bounds.scores, first) == 0) return;
    std::bitset<kSumBlock> is_idle;
    // Where points are sparse, all rows lack a limit, and none is idle.
    for (int64_t lane = 0, active = 0; lane < width && (is_spoilt || active < 4); ++lane) {
      take_limits_of(lane);
      if (!is_spoilt && std::count(limits, limits + skipping_.bounds.scores, first) == 0) continue;
      aim_at(lane);
      is_idle[lane] = wanted() == 0;
      active += is_idle[lane] ? 0 : 1;
    }
    int64_t model = 0;
    while (model + 1 < width && is_idle[model]) ++model;
    std::copy_n(chunk.part(graph::FoldCode::kRow), row_values * width, active_rows_);
    for (int64_t lane = 0; lane < width && is_idle.any(); ++lane) {
      for (int64_t i = 0; i < row_values && is_idle[lane]; ++i)
        active_rows_[(i * width) + lane] = active_rows_[(i * width) + model];
      for (int64_t i = 0; i < skipping_.bounds.scores && is_idle[lane]; ++i)
        limits_[(i * width) + lane] = INFINITY;
    }
    loops.enclose(active_rows_, width, row_values, box, 1);
    take_least_limits();
  }

  void take_limits_of(int64_t lane) const {
    for (int64_t i = 0; i < skipping_.bounds.scores; ++i)
      box[(2 * row_values) + i] = limits_[(i * width) + lane];
  }

  /// A bit for each that may matter to the box.
  uint32_t wanted_boxes(const T* group) const { return test(skipping_.test_boxes, group); }
  uint32_t wanted_columns(const T* group) const { return test(skipping_.test_columns, group); }
  /// From the last test of boxes: their greatest scores, and those in which every column matters.
  const T* scores() const { return verdict_ + kGroup; }
  uint32_t whole_boxes() const { return loops.bits_of(verdict_ + (2 * kGroup)); }

  /// Up to kGroup tests can be started before any is read. Their long chains then overlap.
  void start_test_of_columns(const T* group, int slot) const {
    start(skipping_.test_columns, group, slot);
  }
  uint32_t wanted_in(int slot) const { return loops.bits_of(verdict_ + (slot * kGroup)); }

  FoldChunk<T> chunk;
  FixedLoops<T> loops;
  int64_t row_values;
  /// Without the place.
  int64_t column_values;
  int64_t width;
  /// The ends of each row value, and then the limits.
  T* box;

 private:
  void take_least_limits() const {
    for (int64_t i = 0; i < skipping_.bounds.scores; ++i)
      loops.enclose(limits_ + (i * width), width, 1, box + (2 * row_values) + i, 1);
  }
  void start(const Made<LaneKernel>& loop, const T* group, int slot) const {
    for (int64_t i = 0; i < kGroup; i += skipping_.test_width)
      loop.kernel({bytes_of(group + i), bytes_of(verdict_ + (slot * kGroup) + i), bytes_of(box)},
                  1);
  }
  uint32_t test(const Made<LaneKernel>& loop, const T* group) const {
    start(loop, group, 0);
    return wanted_in(0);
  }

  const SkipLoops& skipping_;
  /// As [score][row].
  T* limits_;
  T* active_rows_;
  T* verdict_;
};

}  // namespace lanefold::detail::cpu
