// What planning hands to the pairwise schedule.
#pragma once

#include <variant>
#include <vector>

#include "backend/cuda/launch.h"
#include "backend/cuda/pairwise/gradient_args.h"
#include "schedule/pair_geometry.h"

namespace lanefold::detail::cuda {

/// A metric's kernels with the values of its parameters.
struct BoundMetric {
  const MetricKernels* kernels = nullptr;
  Params step_params{};
  Params finish_params{};
  bool root = true;
};

struct BoundGradient {
  const GradientKernels* kernels = nullptr;
  Params term_params{};
  double p = 0;
  bool needs_distance = false;
};

struct FewJob {
  Launch launch;
  FewArgs args{};
};

struct TileJob {
  Launch launch;
  TileArgs args{};
  int side = 0;
};

struct ThinJob {
  struct Pass {
    Launch launch;
    ThinArgs args{};
  };
  std::vector<Pass> passes;
  int64_t pairs = 0;
  int64_t segments = 1;
};

using ForwardJob = std::variant<FewJob, TileJob, ThinJob>;

int64_t workspace_bytes(const ForwardJob& job);
void run(const ForwardJob& job, const PairPointers& data, std::byte* workspace, void* stream);

/// One of the two gradients.
struct GradientJob {
  GradientKernels kernels;
  GradientArgs args{};
  bool exchanged = false;

  int64_t values() const { return args.batch.size * args.rows.size * args.features.size; }
  std::vector<Launch> launches() const;
};

int64_t workspace_bytes(const GradientJob& job);
void run(const GradientJob& job, const PairPointers& data, std::byte* workspace, void* stream);

}  // namespace lanefold::detail::cuda
