// A power with a small whole exponent, in a fifth of the instructions of the general one.
#pragma once

#include <optional>

#include "graph/term.h"

namespace lanefold::detail::graph {

/// In primitives, and within the error of `pow`. Empty for any other exponent.
std::optional<Term> whole_power(Term base, double exponent);

}  // namespace lanefold::detail::graph
