#pragma once

#include <atomic>
#include <cmath>

#include "backend/cpu/matrix.h"
#include "lanefold/detail/core/long_sum.h"

namespace lanefold::detail::cpu {

/// One walk over the pairs of a backward call, and what its workers found. Most calls need only
/// the plain one.
class GradientPass {
 public:
  enum Kind : uint8_t {
    /// Gives up where much of the incoming gradient is tiny.
    kPlain,
    /// Multiplies the incoming gradient by a power of two, which keeps products normal.
    kLifted,
    /// As kPlain, but never gives up.
    kUnscaled,
    /// Multiplies the terms by kRetryScale.
    kScaledDown
  };
  /// The most values in a row of `write`.
  static constexpr int64_t kLongestRow = 2048;

  /// A retry replaces only the results that are not finite. A careful pass keeps 0 times
  /// infinity or NaN, from a pair with no term, out of the sums.
  explicit GradientPass(Kind kind, bool is_retry = false, bool is_careful = false)
      : kind_(kind), is_retry_(is_retry), is_careful_(is_careful) {}

  Kind kind() const { return kind_; }
  bool is_careful() const { return is_careful_; }
  /// The terms are multiplied by 2 to this power.
  template <class T>
  int log2_scale() const {
    return kind_ == kLifted ? 16 * sizeof(T) : kind_ == kScaledDown ? kRetryExponent : 0;
  }

  void give_up() { gave_up_.store(true, std::memory_order_relaxed); }
  bool gave_up() const { return gave_up_.load(std::memory_order_relaxed); }
  bool all_were_finite() const { return !met_non_finite_.load(); }

  /// Stores finished sums, which it may change. Any padding of their rows counts as values.
  template <class T>
  void write(const Matrix<T>& gradient, Range rows, Range columns, Tile<T> sums) {
    if (kind_ == kLifted || is_retry_) {
      const T factor = std::ldexp(T{1}, -log2_scale<T>());
      for (int64_t i = 0; i < rows.count * sums.pitch; ++i) sums.data[i] *= factor;
    }
    if (is_retry_) keep_finite_values(gradient, rows, columns, sums);
    if (!are_finite(sums.data, rows.count * sums.pitch))
      met_non_finite_.store(true, std::memory_order_relaxed);
    gradient.store(rows, columns, sums);
  }

 private:
  template <class T>
  static void keep_finite_values(const Matrix<T>& gradient, Range rows, Range columns,
                                 Tile<T> sums) {
    T earlier[kLongestRow];
    for (int64_t row = 0; row < rows.count; ++row) {
      gradient.load(rows.piece(row, 1), columns, {earlier, columns.count});
      T* const values = sums.row(row);
      for (int64_t k = 0; k < columns.count; ++k)
        values[k] = std::isfinite(earlier[k]) ? earlier[k] : values[k];
    }
  }

  Kind kind_;
  bool is_retry_;
  bool is_careful_;
  std::atomic<bool> gave_up_{false};
  std::atomic<bool> met_non_finite_{false};
};

}  // namespace lanefold::detail::cpu
