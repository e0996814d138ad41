#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/arithmetic.h"
#include "lanefold/detail/core/dims.h"

namespace lanefold::detail {

/// An index space that N tensors share, with neighbouring axes merged wherever all N allow it.
/// Merging never changes the row-major order of the positions.
template <size_t N>
class Axes {
 public:
  /// One byte count for each tensor.
  using Offsets = std::array<int64_t, N>;

  /// Adds an axis inside those added so far.
  void push(int64_t extent, const Offsets& strides) {
    size_ = saturating_mul(size_, extent);
    if (extent == 1) return;
    bool merges = true;
    for (size_t n = 0; n < N; ++n) {
      // Unsigned, because the strides of an empty tensor may be anything.
      merges = merges && static_cast<uint64_t>(inner_strides()[n]) ==
                             static_cast<uint64_t>(strides[n]) * extent;
    }
    if (inner_extent() != 1 && !merges) extents_[rank_++] = 1;
    extents_[rank_ - 1] = saturating_mul(extents_[rank_ - 1], extent);
    strides_[rank_ - 1] = strides;
  }

  void append(const Axes& inner) {
    for (int axis = 0; axis < inner.rank_; ++axis) push(inner.extents_[axis], inner.strides_[axis]);
  }

  int rank() const { return rank_; }
  int64_t size() const { return size_; }
  int64_t extent(int axis) const { return extents_[axis]; }
  const Offsets& strides(int axis) const { return strides_[axis]; }
  int64_t inner_extent() const { return extents_[rank_ - 1]; }
  const Offsets& inner_strides() const { return strides_[rank_ - 1]; }

  /// Whether these positions lie along the innermost axis, one stride apart.
  bool is_one_run(int64_t first, int64_t count) const {
    return rank_ == 1 || (first % inner_extent()) + count <= inner_extent();
  }

  Offsets at(int64_t position) const {
    Offsets offsets{};
    for (int axis = rank_ - 1; axis >= 0; --axis) {
      const int64_t index = axis > 0 ? position % extents_[axis] : position;
      if (axis > 0) position /= extents_[axis];
      for (size_t n = 0; n < N; ++n) offsets[n] += index * strides_[axis][n];
    }
    return offsets;
  }

  /// As `at`, for one tensor. Kernels call it too, which nvcc allows if it is constexpr.
  constexpr int64_t offset(int64_t position, size_t tensor) const {
    int64_t total = 0;
    for (int axis = rank_ - 1; axis > 0; --axis) {
      total += position % extents_[axis] * strides_[axis][tensor];
      position /= extents_[axis];
    }
    return total + (position * strides_[0][tensor]);
  }

  /// Cuts `count` positions into runs along the innermost axis, and calls
  /// `visit(positions before the run, the tensor's offset at its start, its length)` for each.
  template <class Visit>
  void for_each_run_of(size_t tensor, int64_t first, int64_t count, Visit visit) const {
    if (rank_ == 1) {
      if (count > 0) visit(0, first * strides_[0][tensor], count);
      return;
    }
    // Runs may be short, so most are reached by a step rather than by divisions.
    int64_t start = 0;
    int64_t steps_left = 0;
    for (int64_t done = 0, length = 0; done < count; done += length) {
      int64_t skipped = 0;
      if (steps_left-- > 0) {
        start += strides_[rank_ - 2][tensor];
      } else {
        const int64_t position = first + done;
        skipped = position % inner_extent();
        start = offset(position - skipped, tensor);
        steps_left = extents_[rank_ - 2] - 1 - (position / inner_extent() % extents_[rank_ - 2]);
      }
      length = std::min(inner_extent() - skipped, count - done);
      visit(done, start + (skipped * inner_strides()[tensor]), length);
    }
  }

  /// The same positions for one tensor alone, whose axes may merge further.
  Axes only(size_t tensor) const {
    Axes result;
    for (int axis = 0; axis < rank_; ++axis) {
      Offsets strides{};
      strides[tensor] = strides_[axis][tensor];
      result.push(extents_[axis], strides);
    }
    return result;
  }

 private:
  int rank_ = 1;
  int64_t size_ = 1;
  std::array<int64_t, kMaxRank> extents_{1};
  std::array<Offsets, kMaxRank> strides_{};
};

}  // namespace lanefold::detail
