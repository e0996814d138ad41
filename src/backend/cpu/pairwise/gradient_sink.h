#pragma once

#include "backend/cpu/pairwise/adder.h"
#include "backend/cpu/pairwise/gradient_pass.h"
#include "backend/cpu/pairwise/job.h"
#include "core/threads/run_context.h"

namespace lanefold::detail::cpu {

/// Up to this many additions go uncompensated, at each level of a gradient's sum: among a task's
/// blocks, within a copy, and across copies. With the 128 in a block, that stays inside the bound.
inline constexpr int64_t kPlainAdditions = 8;

/// Takes the partial sums of one input's gradient, and writes the gradient once they are complete.
template <class T>
class GradientSink {
 public:
  /// Each value has `copies`, and each of those takes `additions` in a round.
  GradientSink(const BackwardJob& job, PairOperand operand, int64_t copies, int64_t additions,
               Arena& arena)
      : job_(job.distances),
        codec_(job.gradient_codec),
        adder_(job.target),
        operand_(operand),
        rows_(operand == kRowGradient ? job_.geometry.rows : job_.geometry.columns),
        features_(job_.geometry.features.size()),
        copies_(copies),
        needed_(operand == kRowGradient ? job.needs_rows : job.needs_columns),
        is_shared_(job.rounds > 1),
        gathers_(needed_ && (copies > 1 || additions * job.rounds > 1)),
        compensates_(gathers_ && additions * job.rounds > kPlainAdditions),
        high_(arena.take<T>(gathers_ ? partial_count() : 0)),
        low_(arena.take<T>(compensates_ ? partial_count() : 0)) {}

  bool needed() const { return needed_; }

  /// Copies that several tasks add to are cleared first, by these tasks.
  int64_t clearing_tasks() const {
    return gathers_ && is_shared_ ? ceil_div(partial_count(), kClosingSize) : 0;
  }
  void clear(int64_t task) {
    const Range values = take_piece(task, partial_count(), kClosingSize);
    note_work(0, values.count);
    std::fill_n(high_ + values.first, values.count, T{0});
    if (compensates_) std::fill_n(low_ + values.first, values.count, T{0});
  }

  /// Where some sums belong.
  struct Place {
    const PairPointers& data;
    int64_t batch;
    int64_t copy;
    Range rows;
    Range features;
  };

  /// What takes the place's sums. It has no data if they go straight to the gradient. `first` marks
  /// a task's first addition to these values.
  RowSums totals_at(const Place& place, bool first) const {
    if (!gathers_) return {};
    return {high_ + index_of(place), compensates_ ? low_ + index_of(place) : nullptr, features_,
            first && !is_shared_};
  }

  void add(const Place& place, Tile<T> sums, bool first, GradientPass& pass) {
    if (!gathers_) {
      write(place, sums, pass);
      return;
    }
    const RowSums totals = totals_at(place, first);
    const Tile<T> high{static_cast<T*>(totals.high), features_};
    const Tile<T> low{static_cast<T*>(totals.low), features_};
    const int64_t length = place.features.count;
    if (!totals.fresh) return adder_.add(high, low, sums, place.rows.count, length);
    copy_strided(sums.bytes(), sums.byte_pitch(), high.bytes(), high.byte_pitch(), place.rows.count,
                 length * int64_t{sizeof(T)});
    for (int64_t row = 0; compensates_ && row < place.rows.count; ++row)
      std::fill_n(low.row(row), length, T{0});
  }

  /// Once all additions are made, these tasks sum the copies and write the gradient.
  int64_t closing_tasks() const {
    if (!gathers_) return 0;
    return job_.geometry.batch.size() * ceil_div(rows_.size(), closing_rows()) *
           ceil_div(features_, kClosingSize);
  }

  void close(const PairPointers& data, int64_t task, GradientPass& pass) {
    const Range features = take_piece(task, features_, kClosingSize);
    const Range rows = take_piece(task, rows_.size(), closing_rows());
    const PairPointers batch_data = moved_along(job_.geometry.batch, data, task);
    const Place place{batch_data, task, 0, rows, features};
    const int64_t count = rows.count * features.count;
    note_work(0, count * copies_);
    const int64_t copy_size = rows_.size() * features_;
    T* const total = high_ + index_of(place);
    T errors[kClosingSize];
    T* const low = copies_ > kPlainAdditions || compensates_ ? errors : nullptr;
    if (low != nullptr) std::fill_n(low, count, T{0});
    for (int64_t copy = 0; copy < copies_; ++copy) {
      if (copy > 0) adder_.add(total, low, total + (copy * copy_size), count);
      if (compensates_)
        adder_.add(low, nullptr, low_ + index_of(place) + (copy * copy_size), count);
    }
    if (low != nullptr) adder_.correct(total, low, count);
    write(place, {total, features.count}, pass);
  }

 private:
  static constexpr int64_t kClosingSize = GradientPass::kLongestRow;

  int64_t closing_rows() const { return std::max<int64_t>(1, kClosingSize / features_); }
  int64_t partial_count() const {
    return saturating_mul(saturating_mul(job_.geometry.batch.size() * rows_.size(), features_),
                          copies_);
  }
  int64_t index_of(const Place& place) const {
    return (((((place.batch * copies_) + place.copy) * rows_.size()) + place.rows.first) *
            features_) +
           place.features.first;
  }

  void write(const Place& place, Tile<T> sums, GradientPass& pass) const {
    pass.write(Matrix<T>(place.data[operand_], operand_, rows_, job_.geometry.features, codec_),
               place.rows, place.features, sums);
  }

  const DistanceJob& job_;
  const Codec& codec_;
  Adder<T> adder_;
  PairOperand operand_;
  const PairAxes& rows_;
  int64_t features_;
  int64_t copies_;
  bool needed_;
  bool is_shared_;
  bool gathers_;
  bool compensates_;
  T* high_;
  T* low_;
};

}  // namespace lanefold::detail::cpu
