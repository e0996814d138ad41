// kernel_matmul, against a plain reference.
#pragma once

#include "choices.h"

namespace lanefold::fuzz {

void try_kernel_matmul(Choices& choices);

}  // namespace lanefold::fuzz
