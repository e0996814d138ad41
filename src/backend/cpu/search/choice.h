// Chooses a search's filter from its shapes.
#pragma once

#include "backend/cpu/search/clouds.h"
#include "backend/cpu/search/job.h"

namespace lanefold::detail::cpu {

struct Choice {
  Filter filter;
  /// As in SearchJob.
  std::optional<Filter> rival = std::nullopt;
  double rival_cycles = 0;
  /// An estimate for the whole search.
  double cycles = 0;
};

/// With `is_kept`, the structure will serve many searches, so the time to build it does not count
/// and its size does. Throws ValueError if the search asks for a method that cannot serve it.
Choice choose(const Search& search, const CloudGeometry& geometry, const Machine& machine,
              bool is_kept);

Prices prices_of(const Search& search, const CloudGeometry& geometry, const Machine& machine);

/// The estimate for a search whose points are prepared.
double cycles_with(Filter filter, const Search& search, const CloudGeometry& geometry,
                   const Machine& machine);

}  // namespace lanefold::detail::cpu
