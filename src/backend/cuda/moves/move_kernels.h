// Runs the moves of row_moves.h.
#pragma once

#include "backend/cuda/moves/compiled.h"
#include "lanefold/detail/cuda/memory.h"

namespace lanefold::detail::cuda {

template <class Move>
struct MoveKernel : KernelBody<Move> {
  static LANEFOLD_DEVICE void run(const Move& move, NothingShared& /*shared*/) {
    const int lanes = lanes_for_row(move.row_length());
    for (int64_t row = grid_thread() / lanes; row < move.rows; row += grid_threads() / lanes)
      move.run(row, thread_index() % lanes, lanes);
  }
};

/// A thread takes one feature of one pair.
struct ScatterKernel : KernelBody<ScatterSums> {
  using Phase = Args::Phase;
  // Each word takes this many digits of a term, which leaves room for 2^22 terms.
  static constexpr int kDigits = 40;

  static LANEFOLD_DEVICE int64_t leader_of(const Args& args, int64_t pair, int64_t offset) {
    const uint64_t mixed = static_cast<uint64_t>(offset) * 0x9E3779B97F4A7C15U;
    for (uint64_t slot = multiply_high(mixed, args.slots);; slot = (slot + 1) & (args.slots - 1)) {
      // A taken slot never changes, so only an empty one needs the atomic.
      uint32_t held = args.leaders[slot];
      if (held == 0) held = claim(args.leaders[slot], static_cast<uint32_t>(pair + 1));
      if (held == 0) return pair;
      if (int64_t other = 0; args.find(held - 1, other) && other == offset) return held - 1;
    }
  }

  static LANEFOLD_DEVICE void add(double term, Args::Sum& sum) {
    const auto largest = scalar::reinterpret<double>(sum.largest);
    if (!is_finite(largest)) {
      if (!is_finite(term)) atomic_add(term > 0 ? sum.high : sum.low, 1);
    } else if (term != 0) {
      const double scaled = ldexp(term, kDigits - 1 - ilogb(largest));
      const double whole = rint(scaled);
      atomic_add(sum.high, static_cast<int64_t>(whole));
      atomic_add(sum.low, static_cast<int64_t>(rint(ldexp(scaled - whole, kDigits))));
    }
  }

  static LANEFOLD_DEVICE double value_of(const Args::Sum& sum) {
    const auto largest = scalar::reinterpret<double>(sum.largest);
    if (!is_finite(largest)) return (sum.high != 0 ? largest : 0) - (sum.low != 0 ? largest : 0);
    if (largest == 0) return 0;
    const auto real = [](uint64_t word) { return static_cast<double>(static_cast<int64_t>(word)); };
    return ldexp(real(sum.high) + ldexp(real(sum.low), -kDigits), ilogb(largest) + 1 - kDigits);
  }

  template <class T>
  static LANEFOLD_DEVICE void take(const Args& args, int64_t index) {
    const int64_t pair = index / args.features;
    const int64_t feature = index - (pair * args.features);
    int64_t offset = 0;
    if (!args.find(pair, offset)) return;
    const int64_t leader = leader_of(args, pair, offset);
    Args::Sum& sum = args.sums[(leader * args.features) + feature];
    const double term = args.operand<T>(Args::kSlab)[index];
    if (args.phase == Phase::kMeasure) {
      atomic_max(sum.largest, scalar::reinterpret<uint64_t>(term) << 1 >> 1);
    } else if (args.phase == Phase::kAdd) {
      add(term, sum);
    } else if (leader == pair) {
      args.add_value(offset, feature, static_cast<T>(value_of(sum)));
    }
  }

  static LANEFOLD_DEVICE void run(const Args& args, Shared& /*shared*/) {
    for (int64_t i = grid_thread(); i < args.rows * args.features; i += grid_threads()) {
      if (args.phase == Phase::kClear)
        args.sums[i] = {};
      else if (args.bytes == 4)
        take<float>(args, i);
      else
        take<double>(args, i);
    }
    for (int64_t i = grid_thread(); args.phase == Phase::kClear && i < args.slots;
         i += grid_threads())
      args.leaders[i] = 0;
  }
};

}  // namespace lanefold::detail::cuda
