#pragma once

#include "choices.h"
#include "rules.h"
#include "tally.h"

namespace lanefold::fuzz {

/// Runs the plan if its tensors fit in memory, sometimes after a faulty run that must be refused,
/// and compares the outputs with the reference. The call lists every output.
bool run_and_compare(Choices& choices, const Call& call, const Meaning& meaning,
                     const lf_plan* plan, Tally& tally);

}  // namespace lanefold::fuzz
