#pragma once

#include "graph/fold_code.h"

namespace lanefold::detail::graph {

/// For a float32 sum: gives its exponentials twins with half the instructions, within 2 ULP too.
void shorten_exponentials(FoldRecipe& recipe);

}  // namespace lanefold::detail::graph
