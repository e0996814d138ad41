#pragma once

#define LANEFOLD_API __attribute__((visibility("default")))

#define LANEFOLD_JOIN_TOKENS(a, b) a##b
#define LANEFOLD_UNIQUE_NAME(prefix, line) LANEFOLD_JOIN_TOKENS(prefix, line)

// Marks scalar code that both the host and a CUDA device run.
#ifdef __CUDACC__
#define LANEFOLD_DEVICE_PASS
#define LANEFOLD_INLINE __host__ __device__ __forceinline__
#else
#define LANEFOLD_INLINE inline __attribute__((always_inline))
#endif

// The last CpuTarget that gets compiled. Sanitised builds lower it to save compile time.
#ifndef LANEFOLD_WIDEST_TARGET
#define LANEFOLD_WIDEST_TARGET 2
#endif
