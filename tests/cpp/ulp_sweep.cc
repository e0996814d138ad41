// Prints the largest error of each function on each CPU target, and fails if one is over its bound.
//
// Usage: lanefold_ulp_sweep [SAMPLES] [STEP] [FUNCTION]
// A function of one float32 takes every STEP-th bit pattern (default 1: all of them), and the
// 16-bit hypot every STEP-th pair of magnitudes. The rest take SAMPLES seeded draws (default a
// billion). That is for the target in use, which LANEFOLD_CPU_TARGET can lower. Others get one
// input in 101.
#include <malloc.h>

#include <atomic>
#include <charconv>
#include <cstdio>
#include <future>

#include "ulp.h"

namespace lanefold::test {
namespace {

// Small enough for the arguments and results to stay in a core's cache.
constexpr int64_t kBatch = 1 << 13;
// A prime, so that the patterns which remain have every ending.
constexpr int64_t kThinning = 101;

struct Extent {
  int64_t samples;
  int64_t step;
};

struct Sweep {
  Function function;
  DType dtype;
};

std::vector<Sweep> every_sweep() {
  std::vector<Sweep> sweeps;
  for (const Function& function : functions()) {
    // The operator is this primitive and nothing more, so its sweep serves both.
    if (function.name() == "hypot") continue;
    for (const DType dtype : {DType::kFloat32, DType::kFloat64})
      sweeps.push_back({function, dtype});
  }
  for (const DType dtype : kEveryFloat) {
    Function function = hypot_operator();
    // The float32 result is rounded once.
    if (size_of(dtype) == 2) function.bound = 0.501;
    sweeps.push_back({function, dtype});
  }
  return sweeps;
}

std::vector<Tensor> patterns(DType dtype, int64_t first, int64_t count, int64_t step) {
  const auto column = [&](auto word_of) {
    std::vector<decltype(word_of(0))> words(count);
    for (int64_t i = 0; i < count; ++i) words[i] = word_of((first + i) * step);
    return tensor_of(dtype, words.data(), {count});
  };
  if (dtype == DType::kFloat32) return {column([](int64_t n) { return static_cast<uint32_t>(n); })};
  // Of 30 bits, each argument's magnitude takes 15. Its sign is the other's last bit.
  return {column([](int64_t n) { return static_cast<uint16_t>((n >> 15) | (n << 15)); }),
          column([](int64_t n) { return static_cast<uint16_t>(n); })};
}

// Ties go by the text, so that the threads' shares do not decide which input is shown.
void keep_worst(WorstError& worst, const WorstError& next) {
  if (std::tie(next.ulps, next.where) > std::tie(worst.ulps, worst.where)) worst = next;
}

bool is_within_bound(const Sweep& sweep, Extent extent, CpuTarget target) {
  const Function& function = sweep.function;
  const bool in_order = size_of(sweep.dtype) * function.arity() == 4;
  const int64_t last = (int64_t{1} << (function.arity() == 1 ? 32 : 30)) - 1;
  const int64_t total = in_order ? (last / extent.step) + 1 : extent.samples;
  Machine machine = with_threads(1);
  machine.target = target;

  std::atomic<int64_t> taken = 0;
  const auto drain = [&] {
    WorstError worst;
    for (int64_t first = taken.fetch_add(kBatch); first < total; first = taken.fetch_add(kBatch)) {
      const int64_t count = std::min(kBatch, total - first);
      const auto inputs = in_order ? patterns(sweep.dtype, first, count, extent.step)
                                   : samples(function, sweep.dtype, count, first);
      keep_worst(worst, worst_error(function, inputs, machine));
    }
    return worst;
  };
  std::vector<std::future<WorstError>> shares(get_num_threads());
  for (auto& share : shares) share = std::async(std::launch::async, drain);
  WorstError worst;
  for (auto& share : shares) keep_worst(worst, share.get());

  const bool within = worst.ulps <= function.bound;
  std::printf("%-5s %-8s %-8s %10lld inputs: %.4f ULP (%s %g), %s\n", function.name().c_str(),
              std::string(name_of(sweep.dtype)).c_str(), std::string(name_of(target)).c_str(),
              static_cast<long long>(total), worst.ulps, within ? "bound" : "OVER THE BOUND",
              function.bound, worst.where.c_str());
  std::fflush(stdout);
  return within;
}

// 0 for anything but a whole number.
int64_t number_in(std::string_view text) {
  int64_t value = 0;
  const char* const end = std::to_address(text.end());
  return std::from_chars(std::to_address(text.begin()), end, value).ptr == end ? value : 0;
}

int run(std::span<char*> arguments) {
  const Extent extent{.samples = arguments.size() > 1 ? number_in(arguments[1]) : 1'000'000'000,
                      .step = arguments.size() > 2 ? number_in(arguments[2]) : 1};
  std::vector<Sweep> sweeps = every_sweep();
  if (arguments.size() > 3)
    std::erase_if(sweeps,
                  [&](const Sweep& sweep) { return sweep.function.name() != arguments[3]; });
  if (arguments.size() > 4 || extent.samples < 1 || extent.step < 1 || sweeps.empty()) {
    std::fprintf(stderr, "Usage: %s [SAMPLES] [STEP] [FUNCTION]\n", arguments[0]);
    return 2;
  }
  bool within = true;
  const Extent thinned{.samples = ((extent.samples - 1) / kThinning) + 1,
                       .step = std::min(extent.step, int64_t{UINT32_MAX}) * kThinning};
  for (const Sweep& sweep : sweeps) {
    for (const CpuTarget target : supported_cpu_targets())
      within &= is_within_bound(sweep, target == this_machine().target ? extent : thinned, target);
  }
  return within ? 0 : 1;
}

}  // namespace
}  // namespace lanefold::test

int main(int argc, char** argv) try {
#ifdef M_TRIM_THRESHOLD
  // Or each batch would hand its pages back to the kernel, and fault them in again.
  mallopt(M_TRIM_THRESHOLD, 1 << 26);
#endif
  return lanefold::test::run({argv, static_cast<size_t>(argc)});
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
