#pragma once

#include <atomic>

#include "core/run_context.h"
#include "cpu/compensated.h"
#include "cpu/matrix.h"
#include "cpu/pair_job.h"

namespace lanefold::detail::cpu {

/// Takes the partial sums of one input's gradient, and writes the gradient once they are complete.
template <class T>
class GradientSink {
 public:
  /// `groups` tasks add to each value, and each of them `additions` times.
  GradientSink(const BackwardJob& job, PairOperand operand, int64_t groups, int64_t additions,
               Arena& arena)
      : job_(job.distances),
        operand_(operand),
        rows_(operand == kRowGradient ? job_.geometry.rows : job_.geometry.columns),
        features_(job_.geometry.features.size()),
        groups_(groups),
        needed_(operand == kRowGradient ? job.needs_rows : job.needs_columns),
        gathers_(needed_ && (groups > 1 || additions > 1)),
        compensates_(gathers_ && additions > kPlainAdditions),
        high_(arena.take<T>(gathers_ ? partial_count() : 0)),
        low_(arena.take<T>(compensates_ ? partial_count() : 0)) {}

  bool needed() const { return needed_; }
  bool overflowed() const { return overflowed_.load(); }
  void start_retry() { retrying_ = true; }

  /// Where some sums belong.
  struct Place {
    const PairPointers& data;
    int64_t batch;
    int64_t group;
    Range rows;
    Range features;
  };

  /// `first` marks a task's first addition to these values.
  void add(const Place& place, Tile<T> sums, bool first) {
    if (!gathers_) {
      write(place, sums);
      return;
    }
    const bool dense = sums.pitch == features_ && place.features.count == features_;
    const int64_t length = dense ? place.rows.count * features_ : place.features.count;
    for (int64_t row = 0; row < (dense ? 1 : place.rows.count); ++row) {
      const int64_t at = index_of(place) + (row * features_);
      if (first) {
        std::copy_n(sums.row(row), length, high_ + at);
        if (compensates_) std::fill_n(low_ + at, length, T{0});
      } else if (compensates_) {
        add_compensated(high_ + at, low_ + at, sums.row(row), length);
      } else {
        add_plain(high_ + at, sums.row(row), length);
      }
    }
  }

  /// Once all additions are made, these tasks sum the groups and write the gradient.
  int64_t closing_tasks() const {
    if (!gathers_) return 0;
    return job_.geometry.batch.size() * ceil_div(rows_.size(), closing_rows()) *
           ceil_div(features_, kClosingSize);
  }

  void close(const PairPointers& data, int64_t task) {
    const Range features = take_piece(task, features_, kClosingSize);
    const Range rows = take_piece(task, rows_.size(), closing_rows());
    const PairPointers batch_data = batch_pointers(job_.geometry, data, task);
    const Place place{batch_data, task, 0, rows, features};
    const int64_t count = rows.count * features.count;
    note_work(0, count * groups_);
    const int64_t group_size = rows_.size() * features_;
    T* const total = high_ + index_of(place);
    if (groups_ > kPlainAdditions || compensates_) {
      T low[kClosingSize];
      std::fill_n(low, count, T{0});
      for (int64_t group = 0; group < groups_; ++group) {
        if (group > 0) add_compensated(total, low, total + (group * group_size), count);
        if (compensates_) add_plain(low, low_ + index_of(place) + (group * group_size), count);
      }
      apply_corrections(total, low, count);
    } else {
      for (int64_t group = 1; group < groups_; ++group)
        add_plain(total, total + (group * group_size), count);
    }
    write(place, {total, features.count});
  }

 private:
  // Two such runs, on top of a block's 128 additions, stay inside the accuracy bound.
  static constexpr int64_t kPlainAdditions = 8;
  static constexpr int64_t kClosingSize = 2048;

  int64_t closing_rows() const { return std::max<int64_t>(1, kClosingSize / features_); }
  int64_t partial_count() const {
    return saturating_mul(saturating_mul(job_.geometry.batch.size() * rows_.size(), features_),
                          groups_);
  }
  int64_t index_of(const Place& place) const {
    return (((((place.batch * groups_) + place.group) * rows_.size()) + place.rows.first) *
            features_) +
           place.features.first;
  }

  void write(const Place& place, Tile<T> sums) {
    const Matrix<T> gradient(place.data[operand_], operand_, rows_, job_.geometry.features,
                             job_.codec);
    if (retrying_) {
      keep_finite_values(gradient, place, sums);
    } else if (!all_finite(sums.data, place.rows.count * sums.pitch)) {
      overflowed_.store(true, std::memory_order_relaxed);
    }
    gradient.store(place.rows, place.features, sums);
  }

  static void keep_finite_values(const Matrix<T>& gradient, const Place& place, Tile<T> sums) {
    T earlier[kClosingSize];
    for (int64_t row = 0; row < place.rows.count; ++row) {
      gradient.load(place.rows.piece(row, 1), place.features, {earlier, place.features.count});
      T* const values = sums.row(row);
      for (int64_t k = 0; k < place.features.count; ++k) {
        values[k] =
            std::isfinite(earlier[k]) ? earlier[k] : values[k] * static_cast<T>(1 / kRetryScale);
      }
    }
  }

  const DistanceJob& job_;
  PairOperand operand_;
  const PairAxes& rows_;
  int64_t features_;
  int64_t groups_;
  bool needed_;
  bool gathers_;
  bool compensates_;
  T* high_;
  T* low_;
  bool retrying_ = false;
  std::atomic<bool> overflowed_{false};
};

}  // namespace lanefold::detail::cpu
