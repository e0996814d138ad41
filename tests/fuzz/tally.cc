#include "tally.h"

#include <cinttypes>
#include <cstdio>
#include <map>
#include <string>

#include "rules.h"

namespace lanefold::fuzz {

Tally& tally_of(std::string_view op) {
  // Never destroyed, since the report is made at exit.
  static auto* const kTallies = new std::map<std::string, Tally>;
  return (*kTallies)[std::string(op)];
}

bool report_tallies() {
  constexpr int64_t kCallsToJudge = 1000;
  int64_t calls = 0;
  bool thorough = true;
  std::fprintf(stderr, "%-17s %9s %9s %9s %9s %9s %11s %11s\n", "operator", "calls", "refused",
               "planned", "ran", "threaded", "values", "compared");
  for (const Signature* const signature : fuzzed_operators()) {
    const std::string op(signature->name);
    const Tally& tally = tally_of(op);
    std::fprintf(stderr, "%-17s", op.c_str());
    for (const int64_t count :
         {tally.calls, tally.refused, tally.only_planned, tally.ran, tally.threaded})
      std::fprintf(stderr, " %9" PRId64, count);
    std::fprintf(stderr, " %11" PRId64 " %11" PRId64 "\n", tally.values, tally.compared);
    calls += tally.calls;
    thorough &=
        tally.refused > 0 && 2 * tally.ran > tally.calls && 4 * tally.compared > tally.values;
  }
  const Tally& searches = tally_of("searches");
  std::fprintf(stderr,
               "%" PRId64 " sets of points had %" PRId64 " searches, with %" PRId64 " neighbours\n",
               searches.calls, searches.ran, searches.compared);
  thorough &= 2 * searches.ran > searches.calls;
  for (const char* const name :
       {"samples", "pairs", "images", "edges", "densities", "labels", "sparse neighbours"}) {
    const Tally& found = tally_of(name);
    std::fprintf(stderr, "%" PRId64 " of %" PRId64 " calls gave %" PRId64 " %s\n", found.ran,
                 found.calls, found.compared, name);
    thorough &= 4 * found.ran > found.calls && found.compared > 0;
  }
  const Tally& kernels = tally_of("kernel_matmul");
  std::fprintf(stderr, "%" PRId64 " of %" PRId64 " kernel sums were compared\n", kernels.compared,
               kernels.values);
  thorough &= 4 * kernels.compared > kernels.values;
  if (thorough || calls < kCallsToJudge) return true;
  std::fprintf(stderr,
               "Each operator must refuse some calls, run most, and have many values compared.\n");
  return false;
}

}  // namespace lanefold::fuzz
