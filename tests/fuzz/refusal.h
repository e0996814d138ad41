#pragma once

#include "call.h"

namespace lanefold::fuzz {

/// Reports a finding unless `status` is a refusal with a message of its own.
void check_refusal(const Call& call, lf_status status);

/// Leaves a known message, so that a failure which sets none shows.
void forget_last_error();

}  // namespace lanefold::fuzz
