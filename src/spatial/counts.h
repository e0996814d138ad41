#pragma once

namespace lanefold::detail::spatial {

/// How many features there are, and how many are true in both rows and in each alone.
template <class Number>
struct Counts {
  Number all, both, only_u, only_v;

  Number differ() const { return only_u + only_v; }
  Number neither() const { return all - (both + differ()); }
};

using CountFormula = double (*)(const Counts<double>&);

}  // namespace lanefold::detail::spatial
