// The operators on one set of points: pairs and the two of farthest_points. They must agree with
// cdist, or in a cell with a loop over images.
#pragma once

#include "choices.h"

namespace lanefold::fuzz {

void try_geometry(Choices& choices);

}  // namespace lanefold::fuzz
