// Chooses a search's source from its shapes.
#pragma once

#include "backend/cpu/search/job.h"

namespace lanefold::detail::cpu {

struct Choice {
  SourceKind source;
  /// As in SearchJob.
  std::optional<SourceKind> rival = std::nullopt;
  double rival_cycles = 0;
  /// An estimate for the whole search.
  double cycles = 0;
};

/// With `is_kept`, the structure will serve many searches, so the time to build it does not count
/// and its size does. Throws ValueError if the search asks for a method that cannot serve it.
Choice choose(const Search& search, const Machine& machine, bool is_kept);
/// A source with no rival.
Choice only(SourceKind source, const Search& search, const Machine& machine, bool is_built = false);

/// Whether brute force goes through slabs of distances, and not through the driver.
bool takes_slabs(const Search& search);

/// Throws that error for a search that asks for a tree or a screen.
void require_method(const Search& search);

Prices prices_of(const Search& search, const Machine& machine);

spatial::CodeForm code_form_of(const Search& search, bool is_kept);

}  // namespace lanefold::detail::cpu
