// Where each cloud's points and samples are. The host and CUDA run the same code.
#pragma once

#include "lanefold/detail/expr/samples.h"
#include "schedule/row_moves.h"

namespace lanefold::detail {

struct SampleClouds {
  enum Operand : uint8_t {
    kPoints,
    kLengths,
    kOffsets,
    kSampleOffsets,
    kStarts,
    kDistances,
    kIndices,
    kOperands
  };

  /// A position for each cloud, and for packed ones one more, where the last ends.
  Axes<kOperands> axes;
  bool is_packed;
  /// The rows of x, the most samples of a cloud, and the places along the results' last axis.
  int64_t points, k, places;
  int64_t start;

  int64_t count() const { return axes.size() - (is_packed ? 1 : 0); }

  /// `data` has null for an absent table. The result stays within the arrays even if the tables
  /// are invalid.
  LANEFOLD_INLINE SampleCloud at(const std::byte* const* data, int64_t number) const {
    const auto entry = [&](Operand table, int64_t later, int64_t otherwise, int64_t least,
                           int64_t most) {
      const int64_t value = data[table] != nullptr
                                ? read_at<int64_t>(data[table] + axes.offset(number + later, table))
                                : otherwise;
      return value < least ? least : value > most ? most : value;
    };
    SampleCloud cloud{};
    cloud.first = entry(kOffsets, 0, 0, 0, points);
    cloud.count = is_packed ? entry(kOffsets, 1, 0, cloud.first, points) - cloud.first
                            : entry(kLengths, 0, points, 0, points);
    cloud.first_place = entry(kSampleOffsets, 0, is_packed ? number * k : 0, 0, places);
    cloud.places = entry(kSampleOffsets, 1, cloud.first_place + k, cloud.first_place, places) -
                   cloud.first_place;
    cloud.start = entry(kStarts, 0, start, -1, cloud.count);
    return cloud;
  }
};

}  // namespace lanefold::detail
