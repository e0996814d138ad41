// All that kernels use of CUDA. The tests' emulator defines the same names for the host.
#pragma once

#ifndef __CUDACC_RTC__
#include <cuda_runtime.h>
#endif

#include "lanefold/detail/cuda/kernel.h"

#define LANEFOLD_DEVICE __device__ __forceinline__
#define LANEFOLD_PRAGMA(text) _Pragma(#text)
/// Unrolls the next loop in full, or `count` times.
#define LANEFOLD_UNROLL_ALL LANEFOLD_PRAGMA(unroll)
#define LANEFOLD_UNROLL_BY(count) LANEFOLD_PRAGMA(unroll(count))

namespace lanefold::detail::cuda {

LANEFOLD_DEVICE int thread_index() {
  __builtin_assume(threadIdx.x < kThreads);
  return static_cast<int>(threadIdx.x);
}
LANEFOLD_DEVICE int64_t block_index() { return blockIdx.x; }
LANEFOLD_DEVICE int64_t block_count() { return gridDim.x; }

LANEFOLD_DEVICE void barrier() { __syncthreads(); }
/// A barrier that also tells whether the condition holds in any thread of the block.
LANEFOLD_DEVICE bool barrier_any(bool condition) { return __syncthreads_or(condition) != 0; }

// The whole warp must make each of these calls.
inline constexpr uint32_t kWholeWarp = 0xFFFFFFFFU;
/// Orders the warp's accesses to memory.
LANEFOLD_DEVICE void warp_barrier() { __syncwarp(); }
/// A bit for each lane in which the condition holds.
LANEFOLD_DEVICE uint32_t ballot(bool condition) { return __ballot_sync(kWholeWarp, condition); }
LANEFOLD_DEVICE bool warp_any(bool condition) { return __any_sync(kWholeWarp, condition) != 0; }
LANEFOLD_DEVICE uint32_t warp_or(uint32_t bits) { return __reduce_or_sync(kWholeWarp, bits); }
/// The value of another lane, whose number wraps around.
LANEFOLD_DEVICE uint32_t shuffle(uint32_t value, int lane) {
  return __shfl_sync(kWholeWarp, value, lane);
}

/// Counts up a number in shared memory, and returns what it was.
LANEFOLD_DEVICE int take_ticket(int& counter) { return atomicAdd(&counter, 1); }

// On global memory. Those that return a word give what it was.
LANEFOLD_DEVICE uint64_t atomic_add(uint64_t& word, uint64_t value) {
  return atomicAdd(reinterpret_cast<unsigned long long*>(&word), value);
}
LANEFOLD_DEVICE void atomic_max(uint64_t& word, uint64_t value) {
  atomicMax(reinterpret_cast<unsigned long long*>(&word), value);
}
LANEFOLD_DEVICE uint64_t atomic_exchange(uint64_t& word, uint64_t value) {
  return atomicExch(reinterpret_cast<unsigned long long*>(&word), value);
}
/// Sets a word that is still 0, and returns what it was.
LANEFOLD_DEVICE uint32_t claim(uint32_t& word, uint32_t value) {
  return atomicCAS(&word, 0U, value);
}

/// Makes this thread's accesses to global memory so far visible to all blocks, before its next.
LANEFOLD_DEVICE void fence() { __threadfence(); }

LANEFOLD_DEVICE uint64_t multiply_high(uint64_t a, uint64_t b) { return __umul64hi(a, b); }

LANEFOLD_DEVICE int count_bits(uint64_t word) { return __popcll(word); }
LANEFOLD_DEVICE int count_bits(uint32_t word) { return __popc(word); }

/// 2^x within 2 ULP, in one instruction. It gives 0 below the normal range.
LANEFOLD_DEVICE float hardware_exp2(float x) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
  return power;
}

/// These leave the sign of a NaN unspecified. They cost nothing as part of another instruction.
template <class T>
LANEFOLD_DEVICE T magnitude(T value) {
  return fabs(value);
}
template <class T>
LANEFOLD_DEVICE T negated(T value) {
  return -value;
}

/// Body is a KernelBody, as evaluate.h describes.
template <class Body>
__global__ void __launch_bounds__(kThreads, Body::kBlocks)
    entry(const __grid_constant__ typename Body::Args args, const Gate gate) {
  __shared__ typename Body::Shared shared;
  if (gate.is_open()) Body::run(args, shared);
}

#ifdef __CUDACC_RTC__

/// Generated source ends with this, which gives its one kernel a known name.
#define LANEFOLD_ENTRY(Body)                                                     \
  extern "C" __global__ void __launch_bounds__(kThreads, Body::kBlocks)          \
      lanefold_entry(const __grid_constant__ Body::Args args, const Gate gate) { \
    __shared__ Body::Shared shared;                                              \
    if (gate.is_open()) Body::run(args, shared);                                 \
  }

#else

template <class Body>
int launch(int64_t blocks, const void* args, Gate gate, void* stream, const void* /*context*/) {
  void* arguments[] = {const_cast<void*>(args), &gate};
  return cudaLaunchKernel(reinterpret_cast<const void*>(&entry<Body>),
                          dim3(static_cast<unsigned>(blocks)), dim3(kThreads), arguments, 0,
                          static_cast<cudaStream_t>(stream));
}

#endif

}  // namespace lanefold::detail::cuda
