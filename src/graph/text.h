// Formulas as text: the form in which front ends hand them over, and one for people to read.
#pragma once

#include "graph/lower.h"

namespace lanefold::detail::graph {

struct Parsed : Formula {
  /// For an elementwise formula, its tensors. For a metric, its features.
  int64_t inputs = 0;
  /// How many of each kind of number it reads.
  std::array<int64_t, 2> numbers{};
  /// Whether a metric reads integers that only float64 holds, and so is computed in that.
  bool is_wide = false;
};

/// docs/architecture-formulas.md gives the format. Throws ValueError for any other text. Only the
/// names of operations and numbers are read, so nothing of the text can reach generated code.
Parsed parse(std::string_view text, bool is_metric);

/// As "t0 = x0 - x1; t0 * t0". A part that is used twice gets a name.
std::string to_text(const Formula& formula, const Numbers& numbers, bool is_metric);
std::string to_text(const Formula& formula, const std::function<std::string(const Node&)>& input);
/// As "u[0:3]".
std::string part_text(std::string_view name, const Node& input);

}  // namespace lanefold::detail::graph
