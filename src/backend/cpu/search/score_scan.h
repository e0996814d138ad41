// The vector loop that finds the sparse rows whose scores reach a cut.
#pragma once

#include <array>
#include <span>

#include "lanefold/detail/core/machine.h"
#include "spatial/postings.h"

namespace lanefold::detail::cpu {

struct ScoreScan {
  struct DenseTerm {
    const int8_t* levels;
    float weight;
  };

  /// A block of rows, in whole runs of the postings, and their sums so far. The loop clears those.
  int64_t first;
  int64_t end;
  float* sums;
  /// A row's score is its sum and its terms, less its offset. Both count rows from 0.
  std::span<const DenseTerm> terms;
  const float* offsets;
  float cut;
  int64_t next = first;
  /// The row that the loop's lowest bit stands for, and the scores from there on.
  int64_t found = 0;
  std::array<float, spatial::Postings::kRun> scores = {};
};

/// Goes on to the next few rows of which any reach the cut. Gives a bit for each, or 0 at the end.
using ScoreLoop = uint64_t (*)(ScoreScan& scan);

ScoreLoop score_loop(CpuTarget target);

}  // namespace lanefold::detail::cpu
