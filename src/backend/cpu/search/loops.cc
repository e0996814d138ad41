#include "backend/cpu/search/loops.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "backend/cpu/sampling/buckets.h"
#include "backend/cpu/search/score_scan.h"
#include "backend/cpu/search/short_rows.h"
#include "core/arithmetic.h"
#include "core/platform/platform.h"
#include "core/threads/run_context.h"
#include "lanefold/detail/cpu/targets.h"
#include "schedule/row_moves.h"

#define HWY_TARGET_INCLUDE "backend/cpu/search/loops-inl.h"
// clang-format off: the last pass, for the static target, must follow the others.
#include <hwy/foreach_target.h>
#include "backend/cpu/search/loops-inl.h"
// clang-format on

namespace lanefold::detail::cpu {
namespace {

using Norm = Embedding::Norm;

template <class U, Norm kNorm, int64_t kFixed>
TreeLoops<U> loops_of_norm(bool wraps, CpuTarget target) {
  if (wraps) return LANEFOLD_KERNEL_FOR(target, TreeWalk<U, kNorm, true, kFixed>);
  return LANEFOLD_KERNEL_FOR(target, TreeWalk<U, kNorm, false, kFixed>);
}

}  // namespace

template <class U>
TreeLoops<U> tree_loops(const Embedding& embedding, CpuTarget target) {
  const bool wraps = !embedding.periods.empty();
  if (embedding.norm == Norm::kSum) return loops_of_norm<U, Norm::kSum, 0>(wraps, target);
  if (embedding.norm == Norm::kLargest) return loops_of_norm<U, Norm::kLargest, 0>(wraps, target);
  if (embedding.dimensions == 2 && !wraps)
    return LANEFOLD_KERNEL_FOR(target, TreeWalk<U, Norm::kSquares, false, 2>);
  if (embedding.dimensions == 3) return loops_of_norm<U, Norm::kSquares, 3>(wraps, target);
  return loops_of_norm<U, Norm::kSquares, 0>(wraps, target);
}

template <class T>
BucketLoops<T> bucket_loops(Norm norm, int64_t dimensions, CpuTarget target) {
  if (norm == Norm::kSum) return LANEFOLD_KERNEL_FOR(target, BucketWalk<T, Norm::kSum, 0>);
  if (norm == Norm::kLargest) return LANEFOLD_KERNEL_FOR(target, BucketWalk<T, Norm::kLargest, 0>);
  if (dimensions == 3) return LANEFOLD_KERNEL_FOR(target, BucketWalk<T, Norm::kSquares, 3>);
  return LANEFOLD_KERNEL_FOR(target, BucketWalk<T, Norm::kSquares, 0>);
}

template <class U>
RankLoop<U> rank_loop(CpuTarget target) {
  return LANEFOLD_KERNEL_FOR(target, Ranking<U>);
}

template <class T>
ShortRowLoop<T> short_row_loop(CpuTarget target) {
  return LANEFOLD_KERNEL_FOR(target, ShortRowSelection<T>);
}

ScoreLoop score_loop(CpuTarget target) { return LANEFOLD_KERNEL_FOR(target, Scoring); }

BitLoop bit_loop(bool is_share_of_union, CpuTarget target) {
  return (LANEFOLD_KERNEL_FOR(target, BitCounting))[is_share_of_union ? 1 : 0];
}

template <class T>
ScreenLoops<T> screen_loops(CpuTarget target) {
#if defined(__x86_64__) && LANEFOLD_WIDEST_TARGET == 2
  if (target == CpuTarget::kAvx512 && platform::has_avx512_vnni())
    return avx512::Screening<T, true>::kKernel;
#endif
  return LANEFOLD_KERNEL_FOR(target, Screening<T, false>);
}

template TreeLoops<float> tree_loops(const Embedding&, CpuTarget);
template TreeLoops<double> tree_loops(const Embedding&, CpuTarget);
template BucketLoops<float> bucket_loops(Norm, int64_t, CpuTarget);
template BucketLoops<double> bucket_loops(Norm, int64_t, CpuTarget);
template ShortRowLoop<float> short_row_loop(CpuTarget);
template ShortRowLoop<double> short_row_loop(CpuTarget);
template RankLoop<float> rank_loop(CpuTarget);
template RankLoop<double> rank_loop(CpuTarget);
template ScreenLoops<float> screen_loops(CpuTarget);
template ScreenLoops<double> screen_loops(CpuTarget);

}  // namespace lanefold::detail::cpu
