// Prints the largest error of each function over every CPU target, and fails if it is over the
// bound.
//
// Usage: lanefold_ulp_sweep [SAMPLES] [STEP]
// Functions of one float32 take every STEP-th bit pattern (default 1: all of them). The others, and
// float64, take SAMPLES arguments (default 100 million).
#include <cstdio>
#include <cstdlib>

#include "ulp.h"

namespace lanefold::test {
namespace {

constexpr int64_t kBatch = 1 << 18;

Tensor patterns(int64_t first, int64_t count, int64_t step) {
  std::vector<uint32_t> words(count);
  for (int64_t i = 0; i < count; ++i) words[i] = static_cast<uint32_t>((first + i) * step);
  return tensor_of(DType::kFloat32, words.data(), {count});
}

bool sweep(const Function& function, DType dtype, int64_t sample_count, int64_t step) {
  const bool in_order = dtype == DType::kFloat32 && function.arity() == 1;
  const int64_t total = in_order ? (int64_t{UINT32_MAX} / step) + 1 : sample_count;
  WorstError worst;
  for (int64_t first = 0; first < total; first += kBatch) {
    const int64_t count = std::min(kBatch, total - first);
    const WorstError next =
        worst_error(function, in_order ? std::vector{patterns(first, count, step)}
                                       : samples(function, dtype, count, first));
    if (next.ulps > worst.ulps) worst = next;
  }
  std::printf("%-5s %s %10lld values: %.3f ULP (bound %g), %s\n", function.name().c_str(),
              std::string(name_of(dtype)).c_str(), static_cast<long long>(total), worst.ulps,
              function.bound, worst.where.c_str());
  std::fflush(stdout);
  return worst.ulps <= function.bound;
}

}  // namespace
}  // namespace lanefold::test

int main(int argc, char** argv) try {
  using lanefold::DType;
  const int64_t samples = argc > 1 ? std::strtoll(argv[1], nullptr, 10) : 100'000'000;
  const int64_t step = argc > 2 ? std::strtoll(argv[2], nullptr, 10) : 1;
  if (argc > 3 || samples < 1 || step < 1) {
    std::fprintf(stderr, "Usage: %s [SAMPLES] [STEP]\n", argv[0]);
    return 2;
  }
  bool within = true;
  for (const auto& function : lanefold::test::functions()) {
    for (const DType dtype : {DType::kFloat32, DType::kFloat64})
      within &= lanefold::test::sweep(function, dtype, samples, step);
  }
  return within ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
