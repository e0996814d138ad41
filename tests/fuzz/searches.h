// The calls whose results depend on tables or on an earlier call: nearest, radius_starts, radius,
// radius_backward and lf_index. The rest of the fuzzer checks cdist and its gradient, and these
// must agree with those two.
#pragma once

#include "choices.h"

namespace lanefold::fuzz {

void try_searches(Choices& choices);

}  // namespace lanefold::fuzz
