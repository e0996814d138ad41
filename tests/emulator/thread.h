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
LANEFOLD_API uint32_t exchange_in_warp(uint32_t value, int distance, Site site);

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

inline uint32_t shuffle_down(uint32_t value, int distance, const char* file = __builtin_FILE(),
                             int line = __builtin_LINE()) {
  return emulator::exchange_in_warp(value, distance, {file, line});
}

inline int take_ticket(int& counter) { return counter++; }

inline void atomic_add(uint64_t& word, uint64_t value) { word += value; }
inline void atomic_max(uint64_t& word, uint64_t value) { word = word < value ? value : word; }
inline uint32_t claim(uint32_t& word, uint32_t value) {
  const uint32_t before = word;
  if (before == 0) word = value;
  return before;
}

inline uint64_t multiply_high(uint64_t a, uint64_t b) {
  __extension__ using Wide = unsigned __int128;
  return static_cast<uint64_t>((Wide{a} * b) >> 64);
}

inline int count_bits(uint64_t word) { return __builtin_popcountll(word); }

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
