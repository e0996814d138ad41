// Changes to a call that take no care to keep it valid. The rules decide whether it still is.
#pragma once

#include "call.h"
#include "choices.h"

namespace lanefold::fuzz {

void damage_operands(Choices& choices, Operands& operands);

/// Its name, an input or an attribute.
void damage_call(Choices& choices, Call& call);

}  // namespace lanefold::fuzz
