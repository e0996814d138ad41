#pragma once

#include <vector>

#include "backend/cuda/launch.h"
#include "core/memory/arena.h"
#include "schedule/operand_geometry.h"

namespace lanefold::detail::cuda {

struct ReduceJob {
  struct Pass {
    Launch launch;
    ReduceArgs args{};
  };
  /// The first folds the inputs, and each later one the partial states of the one before.
  std::vector<Pass> passes;
  int states = 0;

  void take_partials(ReduceArgs& args, Arena& arena) const {
    for (int i = 0; i < states && args.chunks.value > 1; ++i)
      args.partials[i] = bytes_of(arena.take<int64_t>(args.kept.size * args.chunks.value));
  }
};

inline int64_t workspace_bytes(const ReduceJob& job) {
  Arena arena;
  for (ReduceJob::Pass pass : job.passes) job.take_partials(pass.args, arena);
  return arena.used();
}

inline void run(const ReduceJob& job, const OperandPointers& data, std::byte* workspace,
                void* stream) {
  Arena arena(workspace);
  std::byte* earlier[kMaxStates] = {};
  for (ReduceJob::Pass pass : job.passes) {
    std::copy(data.begin(), data.end(), pass.args.data);
    std::copy_n(earlier, kMaxStates, pass.args.earlier);
    job.take_partials(pass.args, arena);
    std::copy_n(pass.args.partials, kMaxStates, earlier);
    pass.launch(&pass.args, stream);
  }
}

}  // namespace lanefold::detail::cuda
