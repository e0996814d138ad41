#pragma once

#include "choices.h"
#include "rules.h"

namespace lanefold::fuzz {

/// Inputs and attributes that are nearly always valid. A few calls are too large to run.
Call draw_call(Choices& choices, const Signature& signature);

/// Lists some of the outputs, in any valid layout.
void draw_outputs(Choices& choices, const Meaning& meaning, Call& call);

}  // namespace lanefold::fuzz
