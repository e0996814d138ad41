// spanning_tree, dbscan and kmeans. They must agree with plain loops over cdist's matrix.
#pragma once

#include "choices.h"

namespace lanefold::fuzz {

void try_clusters(Choices& choices);

}  // namespace lanefold::fuzz
