// What became of the calls. A fuzzer whose calls are all refused would otherwise pass.
#pragma once

#include <cstdint>
#include <string_view>

namespace lanefold::fuzz {

struct Tally {
  int64_t calls = 0;
  int64_t refused = 0;
  int64_t only_planned = 0;
  int64_t ran = 0;
  int64_t threaded = 0;
  /// Output values, and those of them for which something is promised.
  int64_t values = 0;
  int64_t compared = 0;
};

Tally& tally_of(std::string_view op);

/// Prints the tallies. False if a run that was long enough to tell checked too little.
bool report_tallies();

}  // namespace lanefold::fuzz
