// The fuzzer's checks without libFuzzer, for other compilers and emulated processors.
// Usage: lanefold_seeded_calls COUNT
#include <cstdio>
#include <cstdlib>

#include "entry_points.h"

int main(int argc, char** argv) {
  const int64_t count = argc == 2 ? std::strtoll(argv[1], nullptr, 10) : 0;
  if (count < 1) {
    std::fputs("usage: lanefold_seeded_calls COUNT\n", stderr);
    return 2;
  }
  LLVMFuzzerInitialize(&argc, &argv);
  for (int64_t call = 1; call <= count; ++call) {
    // Spread over all its bytes, each of which makes one of the first choices.
    const uint64_t seed = call * 0x9E3779B97F4A7C15U;
    LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t*>(&seed), sizeof(seed));
  }
  return 0;
}
