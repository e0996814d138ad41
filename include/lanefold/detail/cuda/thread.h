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

LANEFOLD_DEVICE int thread_index() { return static_cast<int>(threadIdx.x); }
LANEFOLD_DEVICE int64_t block_index() { return blockIdx.x; }
LANEFOLD_DEVICE int64_t block_count() { return gridDim.x; }

LANEFOLD_DEVICE void barrier() { __syncthreads(); }
/// A barrier that also tells whether the condition holds in any thread of the block.
LANEFOLD_DEVICE bool barrier_any(bool condition) { return __syncthreads_or(condition) != 0; }

/// The value of the thread `distance` lanes up in the warp, or this thread's own if there is none.
/// The whole warp must call it.
LANEFOLD_DEVICE uint32_t shuffle_down(uint32_t value, int distance) {
  return __shfl_down_sync(0xFFFFFFFFU, value, distance);
}

/// Counts up a number in shared memory, and returns what it was.
LANEFOLD_DEVICE int take_ticket(int& counter) { return atomicAdd(&counter, 1); }

// On global memory. Integers give the same result in any order.
LANEFOLD_DEVICE void atomic_add(uint64_t& word, uint64_t value) {
  atomicAdd(reinterpret_cast<unsigned long long*>(&word), value);
}
LANEFOLD_DEVICE void atomic_max(uint64_t& word, uint64_t value) {
  atomicMax(reinterpret_cast<unsigned long long*>(&word), value);
}
/// Sets a word that is still 0, and returns what it was.
LANEFOLD_DEVICE uint32_t claim(uint32_t& word, uint32_t value) {
  return atomicCAS(&word, 0U, value);
}

LANEFOLD_DEVICE uint64_t multiply_high(uint64_t a, uint64_t b) { return __umul64hi(a, b); }

LANEFOLD_DEVICE int count_bits(uint64_t word) { return __popcll(word); }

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
