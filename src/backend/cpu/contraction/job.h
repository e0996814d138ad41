// What planning hands to the contraction schedule.
#pragma once

#include "backend/cpu/formulas/loops.h"
#include "core/arithmetic.h"

namespace lanefold::detail::cpu {

using Merges = std::vector<std::shared_ptr<const Made<MapKernel>>>;

/// A task is one tile of results. It packs its rows and columns a block of the depth at a time.
struct ContractionJob {
  Contraction contraction;
  std::shared_ptr<const Made<StripKernel>> strip;
  /// One for each sum, if any has several blocks.
  Merges merges = {};
  TransposeLoop transpose = nullptr;
  /// The columns of a panel.
  int64_t width = 0;
  int64_t tile_rows = 0;
  int64_t tile_columns = 0;
  int workers = 1;

  int64_t tasks() const {
    return contraction.batch.size() * ceil_div(contraction.rows, tile_rows) *
           ceil_div(contraction.columns, tile_columns);
  }
};

using StepPointers = std::array<std::byte*, kMaxStepOperands>;

}  // namespace lanefold::detail::cpu
