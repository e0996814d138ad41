// Measures what this machine can do at best in float32, and prints it as JSON.
// Usage: lanefold_limits THREADS [quick]
// With `quick` it prints only the rate of squared differences, as a number.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

#include "backend/backends.h"
#include "lanefold/detail/core/machine.h"

namespace {

enum class Term { kFma, kSquare, kAbs };

constexpr int kChains = 12;
constexpr int64_t kRounds = 4'000'000;

// Hides a value from the optimiser, at no cost in instructions.
#ifdef __x86_64__
#define OPAQUE(value) asm volatile("" : "+v"(value))
#else
#define OPAQUE(value) asm volatile("" : "+w"(value))
#endif

// Independent chains in registers, with no loads. Returns the number of terms.
#define DEFINE_ARITHMETIC(name, bytes, ...)                                             \
  template <Term kTerm>                                                                 \
  __VA_ARGS__ double name() {                                                           \
    using Floats [[gnu::vector_size(bytes)]] = float;                                   \
    using Ints [[gnu::vector_size(bytes)]] = int;                                       \
    Floats sums[kChains] = {};                                                          \
    Floats x = Floats{} + 1.5F;                                                         \
    const Floats y = Floats{} + 1.25F;                                                  \
    for (int64_t round = 0; round < kRounds; ++round) {                                 \
      _Pragma("GCC unroll 12") for (Floats& sum : sums) {                               \
        OPAQUE(x);                                                                      \
        if constexpr (kTerm == Term::kFma) sum += x * y;                                \
        if constexpr (kTerm == Term::kSquare) sum += (x - y) * (x - y);                 \
        if constexpr (kTerm == Term::kAbs) sum += (Floats)((Ints)(x - y) & 0x7FFFFFFF); \
        OPAQUE(sum);                                                                    \
      }                                                                                 \
    }                                                                                   \
    return double{kRounds} * kChains * (bytes) / sizeof(float);                         \
  }

DEFINE_ARITHMETIC(arithmetic_baseline, 16)
#ifdef __x86_64__
DEFINE_ARITHMETIC(arithmetic_avx2, 32, [[gnu::target("avx2,fma")]])
DEFINE_ARITHMETIC(arithmetic_avx512, 64, [[gnu::target("avx512f,avx512dq")]])
#endif

template <Term kTerm>
double arithmetic(int /*thread*/) {
#ifdef __x86_64__
  const lanefold::CpuTarget target = lanefold::this_machine().target;
  if (target == lanefold::CpuTarget::kAvx512) return arithmetic_avx512<kTerm>();
  if (target == lanefold::CpuTarget::kAvx2) return arithmetic_avx2<kTerm>();
#endif
  return arithmetic_baseline<kTerm>();
}

// `work(thread)` returns how much it did. Noise only slows a run, so the best one is the limit.
template <class Work>
double best_rate(int threads, Work work, int attempts = 9) {
  double best = 0;
  for (int attempt = 0; attempt < attempts; ++attempt) {
    std::vector<std::jthread> others;
    const auto start = std::chrono::steady_clock::now();
    for (int thread = 1; thread < threads; ++thread) others.emplace_back(work, thread);
    const double amount = work(0) * threads;
    others.clear();
    best = std::max(
        best,
        amount / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

void print_limits(int threads) {
  constexpr int64_t kBytes = int64_t{256} << 20;  // Well past any cache.
  const int64_t share = kBytes / threads / 64 * 8;
  const auto from_memory = lanefold::detail::allocate(kBytes, {}, "limits", "the source");
  const auto to_memory = lanefold::detail::allocate(kBytes, {}, "limits", "the destination");
  std::memset(from_memory.get(), 1, kBytes);
  std::memset(to_memory.get(), 1, kBytes);
  const auto* const from = reinterpret_cast<const uint64_t*>(from_memory.get());
  auto* const to = reinterpret_cast<uint64_t*>(to_memory.get());
  const auto bytes = static_cast<double>(share * 8);

  // Plain loops, since the C library's routines bypass the cache, which a kernel's results do not.
  const double copy = best_rate(threads, [=](int thread) {
    std::transform(from + (thread * share), from + ((thread + 1) * share), to + (thread * share),
                   [](uint64_t word) { return ~word; });
    return 2 * bytes;
  });
  const double read = best_rate(threads, [=](int thread) {
    uint64_t all[8] = {};
    for (const uint64_t* line = from + (thread * share); line < from + ((thread + 1) * share);
         line += 8) {
      for (int i = 0; i < 8; ++i) all[i] ^= line[i];
    }
    std::copy_n(all, 8, to + (thread * share));
    return bytes;
  });
  const double write = best_rate(threads, [=](int thread) {
    std::fill_n(to + (thread * share), share, 0x0123456789ABCDEF);
    return bytes;
  });
  std::printf(R"({"fma": %.4g, "square_terms": %.4g, "abs_terms": %.4g, )"
              R"("copy_bytes": %.4g, "read_bytes": %.4g, "write_bytes": %.4g})"
              "\n",
              best_rate(threads, arithmetic<Term::kFma>),
              best_rate(threads, arithmetic<Term::kSquare>),
              best_rate(threads, arithmetic<Term::kAbs>), copy, read, write);
}

}  // namespace

int main(int argc, char** argv) try {
  const auto threads = argc >= 2 ? static_cast<int>(std::strtol(argv[1], nullptr, 10)) : 0;
  if (threads < 1) {
    std::fputs("usage: lanefold_limits THREADS [quick]\n", stderr);
    return 2;
  }
  if (argc > 2)
    std::printf("%.4g\n", best_rate(threads, arithmetic<Term::kSquare>, 3));
  else
    print_limits(threads);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
