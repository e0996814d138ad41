// From the operands of a list of pairs to its points and their periodic images.
#pragma once

#include "schedule/backend.h"
#include "schedule/pair_list.h"

namespace lanefold::detail::cpu {

/// The points as dense rows of float64.
std::vector<double> read_points(const PairList& list, const RunArgs& args, CpuTarget target);

/// Throws ValueError for a bad cell, and MemoryError if the images, or pairs of `pair_bytes` each,
/// surely cannot fit.
spatial::Images find_images(std::string_view op, const PairList& list, const RunArgs& args,
                            double reach, int64_t pair_bytes, const Backend& backend);

}  // namespace lanefold::detail::cpu
