#pragma once

#include "schedule/sample_clouds.h"

namespace lanefold::detail::cuda {

/// Reads each cloud from the tables, and fills the results as for places with no sample. Those are
/// dense, and the distances have the compute type.
struct OpenSamples : MoveArgs {
  static constexpr int kClouds = SampleClouds::kOperands;
  SampleClouds clouds;
  int64_t entries;
  bool is_double;

  LANEFOLD_INLINE int64_t row_length() const { return (entries + rows - 1) / rows; }
  LANEFOLD_INLINE void run(int64_t number, int lane, int lanes) const {
    if (lane == 0) operand<SampleCloud>(kClouds)[number] = clouds.at(data, number);
    const int64_t end = (number + 1) * row_length();
    for (int64_t i = end - row_length() + lane; i < end && i < entries; i += lanes) {
      operand<int64_t>(SampleClouds::kIndices)[i] = -1;
      if (is_double)
        operand<double>(SampleClouds::kDistances)[i] = INFINITY;
      else
        operand<float>(SampleClouds::kDistances)[i] = INFINITY;
    }
  }
};

}  // namespace lanefold::detail::cuda
