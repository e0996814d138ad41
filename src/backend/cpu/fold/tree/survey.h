// What a sample of a cloud says of its tree. It steers the work, and no result rests on it.
#pragma once

#include "backend/cpu/fold/job.h"

namespace lanefold::detail::cpu {

struct Survey {
  static constexpr size_t kMostAxes = 12;
  /// A point's coordinate is one of its values, less the centre and times the scale.
  struct Axis {
    int value;
    double centre;
    double scale;
  };
  struct Frame {
    std::array<Axis, kMostAxes> axes;
    size_t count;
  };

  /// By Side. They make the distance at which the formula fades about the same along each axis.
  std::array<Frame, 2> frames;
  /// The part of the columns that a single row wants, and that a chunk of rows does.
  double kept_by_row;
  double kept_by_chunk;
};

template <class T>
Survey survey_of(const FoldJob& job, const Cloud& cloud, std::byte* scratch);
template <class T>
int64_t survey_bytes(const FoldJob& job);

}  // namespace lanefold::detail::cpu
