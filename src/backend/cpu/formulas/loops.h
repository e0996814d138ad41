// The loops that an evaluator makes from a formula. All evaluators give the same bits.
#pragma once

#include <bit>

#include "lanefold/detail/cpu/kernel.h"
#include "schedule/contraction.h"

namespace lanefold::detail::cpu {

/// `value` as a float of `size` bytes, at the start of a word.
inline uint64_t float_bits(double value, int size) {
  return size == 8 ? std::bit_cast<uint64_t>(value)
                   : std::bit_cast<uint32_t>(static_cast<float>(value));
}

/// Lowered code, and where it is to run.
struct Program {
  Code code;
  int inputs;
  int params;
  DType computed;
  CpuTarget target;
  /// As in MapKernel. An evaluator may decline them.
  uint32_t singles = 0;

  int results() const { return static_cast<int>(code.results.size()); }
  int cost() const { return static_cast<int>(code.instructions.size()); }
};

/// Some rows against some panels, for one block of the depth.
struct StripArgs {
  /// [row][row input][kSumBlock]
  const std::byte* rows;
  /// [panel][depth][column input][kPanelVectors vectors]
  const std::byte* panels;
  int64_t row_count;
  int64_t panel_count;
  /// At least 1.
  int64_t depth;
  /// The cell inputs and then the results, with the bytes between their rows.
  std::array<std::byte*, kMaxStepOperands> cells;
  std::array<int64_t, kMaxStepOperands> cell_pitch;
  /// The sums over earlier rows, as [panel][depth][sum][kPanelVectors vectors].
  std::byte* row_sums;
};

struct StripKernel {
  Loop<const StripArgs&, const Param*> loop;
  /// The most rows that it takes.
  int rows = 0;
  int cost = 0;
};

/// Where a value of a LaneProgram is: some bytes into one of the three blocks that a call gets.
struct LanePlace {
  /// The last block has one number where the others have a number for each lane.
  static constexpr int kSingles = 2;
  int block;
  int64_t offset;

  bool operator==(const LanePlace&) const = default;
};
using LaneBlocks = std::array<std::byte*, 3>;

/// Code with any number of operands. It is run several times on the same lanes, each time
/// `advance` bytes further into the singles. Results may take the places of inputs.
struct LaneProgram : Program {
  /// The inputs, and then the results.
  std::vector<LanePlace> places;
  /// Even.
  int vectors;
  int advance;

  const LanePlace& result_place(size_t index) const { return places[inputs + index]; }
  /// For each result, whether it must wait until all are computed: it is a copy, or the input in
  /// its place is still needed.
  std::vector<bool> late_results() const;
};

/// It takes the blocks, and a count of at least 1.
using LaneKernel = Loop<const LaneBlocks&, int64_t>;

/// A kernel, and what its loop's context points to.
template <class Kernel>
struct Made {
  Kernel kernel;
  std::shared_ptr<const void> owner;
  const char* evaluator;
};

inline MapKernel describe_map(const Program& program, decltype(MapKernel::loop) loop, int step) {
  MapKernel kernel{.loop = loop,
                   .step = step,
                   .inputs = program.inputs,
                   .operands = program.inputs + program.results(),
                   .cost = program.cost()};
  kernel.element_bytes.fill(size_of(program.computed));
  return kernel;
}

Made<MapKernel> interpret_map(const Program& program);
Made<StripKernel> interpret_strip(const Program& program, const Contraction& contraction);
Made<LaneKernel> interpret_lanes(const LaneProgram& program);

// Empty where there is no generator for the target, or the system forbids executable memory.
std::optional<Made<MapKernel>> generate_map(const Program& program);
std::optional<Made<StripKernel>> generate_strip(const Program& program,
                                                const Contraction& contraction);
std::optional<Made<LaneKernel>> generate_lanes(const LaneProgram& program);

// The best that the machine allows, from the cache.
std::shared_ptr<const Made<MapKernel>> map_loop(const graph::Kernel& kernel, DType computed,
                                                const Machine& machine, uint32_t singles = 0);
std::shared_ptr<const Made<StripKernel>> strip_loop(const Contraction& contraction,
                                                    const Machine& machine);

}  // namespace lanefold::detail::cpu
