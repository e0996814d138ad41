// The optional inputs that cut a call's pairs into clouds, and the limit on their distance.
#pragma once

#include "lanefold/detail/ops/operator.h"
#include "schedule/cloud_tables.h"
#include "schedule/limit.h"

namespace lanefold::detail {

/// These inputs, and then lengths1, lengths2, offsets1 and offsets2.
std::vector<InputSchema> with_clouds(std::vector<InputSchema> inputs);

/// The place of lengths1 among the call's inputs.
size_t first_table(const Call& call);

/// Checks the shapes of those four against the batch of the other inputs.
void check_clouds(const Call& call, const Dims& batch);

/// From a one-line call's arrays and options to its operator's inputs.
std::vector<OptionalInput> with_clouds(std::vector<OptionalInput> inputs, const auto& options) {
  inputs.insert(inputs.end(),
                {options.lengths[0], options.lengths[1], options.offsets[0], options.offsets[1]});
  return inputs;
}

}  // namespace lanefold::detail
