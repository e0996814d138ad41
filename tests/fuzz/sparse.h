// Sparse rows, and an index of them that changes. Broken index arrays must be refused, and the rest
// must agree with the dense rows.
#pragma once

#include "choices.h"

namespace lanefold::fuzz {

void try_sparse_rows(Choices& choices);

}  // namespace lanefold::fuzz
