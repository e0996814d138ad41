// The pairwise schedule with a last step that keeps each row's nearest columns.
#pragma once

#include "backend/cpu/pairwise/job.h"

namespace lanefold::detail::cpu {

/// The distances go to kPairData, and the indices to kDistances. The columns have no stride there.
struct NearestJob {
  DistanceJob distances;
  Codec result_codec;
  ScanLoop scan = nullptr;
  int64_t k = 0;
  /// Between the places of one row.
  int64_t distance_stride = 0;
  int64_t index_stride = 0;
  /// If not 0, a row skips the column that has its own number modulo this.
  int64_t self_period = 0;
  int64_t task_rows = 0;
  /// With few rows, tasks share the columns, and their lists are merged at the end.
  int64_t task_columns = 0;
  int workers = 1;

  int64_t column_groups() const {
    return ceil_div(distances.geometry.columns.size(), task_columns);
  }
};

int64_t workspace_bytes(const NearestJob& job);
void run(const NearestJob& job, const PairPointers& data, std::byte* workspace);

}  // namespace lanefold::detail::cpu
