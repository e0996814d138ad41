// The names of lanefold/detail/cuda/thread.h, for the host. It is included ahead of each kernel
// source.
#pragma once

#include <cmath>
#include <cstring>
#include <limits>

#include "lanefold/detail/cuda/kernel.h"

#define LANEFOLD_DEVICE inline
#define LANEFOLD_UNROLL_ALL
#define LANEFOLD_UNROLL_BY(count)
#define LANEFOLD_ENTRY(Body)                                                     \
  extern "C" LANEFOLD_API int lanefold_entry(int64_t blocks, const void* args) { \
    return launch<Body>(blocks, args, {}, nullptr, nullptr);                     \
  }

namespace lanefold::emulator {

struct Position {
  int thread = 0;
  int64_t block = 0;
  int64_t blocks = 0;
};
// Generated kernels are loaded as libraries, which share these with the emulator.
extern LANEFOLD_API Position position;

/// Where a kernel's source waits. Threads that wait together must do so on the same line.
struct Site {
  const char* file = nullptr;
  int line = 0;
};

struct Body {
  void (*run)(const void* args, void* shared);
  size_t shared_bytes;
};

/// Returns 0, or a status for gpu::check.
LANEFOLD_API int run_grid(const Body& body, int64_t blocks, const void* args);
LANEFOLD_API bool wait_for_block(bool vote, Site site);

/// What the lanes of a warp have offered. It lasts until the warp waits again.
struct Exchange {
  uint32_t values[detail::cuda::kWarp];
  uint32_t nonzero_lanes;
};
LANEFOLD_API const Exchange& exchange_in_warp(uint32_t value, Site site);

}  // namespace lanefold::emulator

namespace lanefold::detail::cuda {

inline int thread_index() { return emulator::position.thread; }
inline int64_t block_index() { return emulator::position.block; }
inline int64_t block_count() { return emulator::position.blocks; }

inline void barrier(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  emulator::wait_for_block(false, {file, line});
}

inline bool barrier_any(bool condition, const char* file = __builtin_FILE(),
                        int line = __builtin_LINE()) {
  return emulator::wait_for_block(condition, {file, line});
}

inline void warp_barrier(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  emulator::exchange_in_warp(0, {file, line});
}

inline uint32_t ballot(bool condition, const char* file = __builtin_FILE(),
                       int line = __builtin_LINE()) {
  return emulator::exchange_in_warp(condition ? 1 : 0, {file, line}).nonzero_lanes;
}

inline bool warp_any(bool condition, const char* file = __builtin_FILE(),
                     int line = __builtin_LINE()) {
  return ballot(condition, file, line) != 0;
}

inline uint32_t warp_or(uint32_t bits, const char* file = __builtin_FILE(),
                        int line = __builtin_LINE()) {
  for (const uint32_t value : emulator::exchange_in_warp(bits, {file, line}).values) bits |= value;
  return bits;
}

inline uint32_t shuffle(uint32_t value, int lane, const char* file = __builtin_FILE(),
                        int line = __builtin_LINE()) {
  return emulator::exchange_in_warp(value, {file, line}).values[lane & (kWarp - 1)];
}

inline int take_ticket(int& counter) { return counter++; }

inline uint64_t atomic_add(uint64_t& word, uint64_t value) { return (word += value) - value; }
inline void atomic_max(uint64_t& word, uint64_t value) { word = word < value ? value : word; }
inline uint64_t atomic_exchange(uint64_t& word, uint64_t value) {
  const uint64_t before = word;
  word = value;
  return before;
}
inline uint32_t claim(uint32_t& word, uint32_t value) {
  const uint32_t before = word;
  if (before == 0) word = value;
  return before;
}

inline void fence() {}

inline uint64_t multiply_high(uint64_t a, uint64_t b) {
  __extension__ using Wide = unsigned __int128;
  return static_cast<uint64_t>((Wide{a} * b) >> 64);
}

inline int count_bits(uint64_t word) { return __builtin_popcountll(word); }
inline int count_bits(uint32_t word) { return __builtin_popcount(word); }

// A card may be 2 ULP off, except at whole numbers. This is always about that much too low.
inline float hardware_exp2(float x) {
  const float power = __builtin_exp2f(x) * (x == __builtin_floorf(x) ? 1 : 1 - 0x1p-23F);
  return power < 0x1p-126F ? 0 : power;
}

// PTX passes a NaN through abs.f64 unchanged, and lets abs.f32 and neg give any NaN.
template <class T>
T magnitude(T value) {
  if (!__builtin_isnan(value)) return std::fabs(value);
  return sizeof(T) == 8 ? value : std::numeric_limits<T>::quiet_NaN();
}
template <class T>
T negated(T value) {
  return __builtin_isnan(value) ? std::numeric_limits<T>::quiet_NaN() : -value;
}

template <class Body>
int launch(int64_t blocks, const void* args, Gate gate, void* /*stream*/, const void* /*context*/) {
  using Args = typename Body::Args;
  using Shared = typename Body::Shared;
  static_assert(sizeof(Args) + sizeof(Gate) <= 4096 && sizeof(Shared) <= 48 << 10, "CUDA's limits");
  const auto run = [](const void* given, void* shared) {
    Body::run(*static_cast<const Args*>(given), *static_cast<Shared*>(shared));
  };
  return gate.is_open() ? emulator::run_grid({run, sizeof(Shared)}, blocks, args) : 0;
}

}  // namespace lanefold::detail::cuda
