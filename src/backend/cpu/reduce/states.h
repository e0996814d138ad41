#pragma once

#include "backend/cpu/reduce/job.h"

namespace lanefold::detail::cpu {

/// A tile is `lanes` states, as one dense plane for each value of the state.
class StateTiles {
 public:
  StateTiles(const ReduceKernel& kernel, int64_t lanes) : kernel_(kernel) {
    Arena arena;
    for (int i = 0; i < values(); ++i) {
      planes_[i] = arena.used();
      arena.take<std::byte>(lanes * size(i));
    }
    bytes_ = arena.used();
  }

  int values() const { return kernel_.finish.inputs; }
  int64_t size(int value) const { return kernel_.finish.element_bytes[value]; }
  int64_t bytes() const { return bytes_; }

  std::array<std::byte*, kMaxStates> at(std::byte* tile, int64_t lane = 0) const {
    std::array<std::byte*, kMaxStates> planes{};
    for (int i = 0; i < values(); ++i) planes[i] = tile + planes_[i] + (lane * size(i));
    return planes;
  }

  /// Merges `rows` runs of `lanes` states, which follow each other in `from`, into `to`.
  void merge(std::byte* to, const std::array<std::byte*, kMaxStates>& from, int64_t lanes,
             int64_t rows = 1) const {
    ReduceArgs args{};
    for (int i = 0; i < values(); ++i) {
      args.inputs[i] = from[i];
      args.row_pitch[i] = lanes * size(i);
      args.block_pitch[i] = kernel_.step * size(i);
    }
    args.states = at(to);
    args.rows = rows;
    args.blocks = lanes / kernel_.step;
    kernel_.merge(args, nullptr);
  }

 private:
  const ReduceKernel& kernel_;
  std::array<int64_t, kMaxStates> planes_{};
  int64_t bytes_ = 0;
};

}  // namespace lanefold::detail::cpu
