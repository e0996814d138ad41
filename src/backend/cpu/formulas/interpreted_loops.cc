#include <cstring>

#include "backend/cpu/copy.h"
#include "backend/cpu/formulas/interpreter.h"
#include "core/memory/arena.h"
#include "lanefold/detail/core/pair_operand.h"

namespace lanefold::detail::cpu {
namespace {

struct InterpretedMap {
  Interpreter interpreter;
  int operands;
  int element_bytes;

  static void run(const MapArgs& args, const Param* params, Flagged& /*flagged*/, Context context) {
    const auto& [interpreter, operands, element_bytes] =
        *static_cast<const InterpretedMap*>(context);
    const int step = 2 * interpreter.vector_bytes();
    const int64_t bytes = args.length * element_bytes;
    Interpreter::Frame frame(interpreter, params);
    for (int64_t row = 0; row < args.rows; ++row) {
      for (int64_t done = 0, steps = 0; done < bytes; done += steps * step) {
        done = std::min(done, bytes - step);
        steps = std::min((bytes - done) / step, interpreter.most_rows());
        for (int i = 0; i < operands; ++i)
          frame.operands()[i] = {args.data[i] + (row * args.pitch[i]) + done, step, step / 2};
        frame.run(steps);
      }
    }
  }
};

// A block is the strip's rows against one panel, at one depth.
struct InterpretedStrip {
  static constexpr int64_t kMostRows = 32;

  Interpreter interpreter;
  std::vector<Contraction::Role> roles;
  int size;
  int64_t row_sums;
  /// A panel's width of each other sum's first value.
  std::vector<std::array<std::byte, 128>> initial = {};

  static void run(const StripArgs& args, const Param* params, Context context) {
    const auto& [interpreter, roles, size, row_sums, initial] =
        *static_cast<const InterpretedStrip*>(context);
    const int width = 2 * interpreter.vector_bytes();
    const int64_t inputs = std::ssize(roles);
    const int64_t sums = std::ssize(initial);
    const auto row_pitch =
        static_cast<int>(std::ranges::count(roles, Contraction::kRow) * kSumBlock * size);
    const int64_t depth_pitch = std::ranges::count(roles, Contraction::kColumn) * width;
    Interpreter::Frame frame(interpreter, params);
    VectorPairs* const operands = frame.operands();
    VectorPairs* const results = operands + inputs + sums + row_sums;
    std::byte* row_sum = args.row_sums;
    alignas(kCacheLine) std::byte totals[kMaxStates][kMostRows * 128];
    std::array<int64_t, kMaxStepOperands> advance{};

    for (int64_t panel = 0; panel < args.panel_count; ++panel) {
      std::array<int64_t, 3> seen{};
      for (int64_t i = 0; i < inputs; ++i) {
        const int64_t index = seen[roles[i]]++;
        if (roles[i] == Contraction::kRow) {
          operands[i] = {bytes_of(args.rows) + (index * kSumBlock * size), row_pitch, 0};
          advance[i] = size;
        } else if (roles[i] == Contraction::kColumn) {
          operands[i] = {
              bytes_of(args.panels) + (panel * args.depth * depth_pitch) + (index * width), 0,
              width / 2};
          advance[i] = depth_pitch;
        } else {
          operands[i] = {args.cells[index] + (panel * width),
                         static_cast<int>(args.cell_pitch[index]), width / 2};
        }
      }
      for (int64_t s = 0; s < sums; ++s) {
        operands[inputs + s] = results[s] = {totals[s], width, width / 2};
        copy_strided(initial[s].data(), 0, totals[s], width, args.row_count, width);
      }
      for (int64_t k = 0; k < args.depth; ++k) {
        // With a pitch of 0, each row adds to what the last one left.
        for (int64_t s = sums; s < sums + row_sums; ++s, row_sum += width)
          operands[inputs + s] = results[s] = {row_sum, 0, width / 2};
        frame.run(args.row_count);
        for (int64_t i = 0; i < inputs; ++i) operands[i].data += advance[i];
      }
      for (int64_t s = 0, cell = seen[Contraction::kCell]; s < sums; ++s, ++cell) {
        copy_strided(totals[s], width, args.cells[cell] + (panel * width), args.cell_pitch[cell],
                     args.row_count, width);
      }
    }
  }
};

struct InterpretedLanes {
  Interpreter interpreter;
  int64_t pairs_of_vectors;
  int advance;

  static void run(const LaneBlocks& blocks, int64_t count, Context context) {
    const auto& [interpreter, pairs, advance] = *static_cast<const InterpretedLanes*>(context);
    const int step = 2 * interpreter.vector_bytes();
    Interpreter::Frame frame(interpreter, nullptr);
    for (int64_t first = 0; first < pairs; first += interpreter.most_rows()) {
      for (int i = 0; i < LanePlace::kSingles; ++i)
        frame.operands()[i] = {blocks[i] + (first * step), step, step / 2};
      for (int64_t done = 0; done < count; ++done) {
        frame.operands()[LanePlace::kSingles] = {blocks[LanePlace::kSingles] + (done * advance)};
        frame.run(std::min(pairs - first, interpreter.most_rows()));
      }
    }
  }
};

}  // namespace

Made<LaneKernel> interpret_lanes(const LaneProgram& program) {
  std::vector<bool> single(program.inputs);
  for (int i = 0; i < program.inputs; ++i)
    single[i] = program.places[i].block == LanePlace::kSingles;
  const auto loop = std::make_shared<InterpretedLanes>(
      InterpretedLanes{Interpreter(program, single, program.places, program.late_results()),
                       program.vectors / 2, program.advance});
  return {{&InterpretedLanes::run, loop.get()}, loop, "interpreter"};
}

Made<MapKernel> interpret_map(const Program& program) {
  const int size = size_of(program.computed);
  const auto loop = std::make_shared<InterpretedMap>(
      InterpretedMap{Interpreter(program), program.inputs + program.results(), size});
  MapKernel kernel = describe_map(program, {&InterpretedMap::run, loop.get()},
                                  2 * loop->interpreter.vector_bytes() / size);
  kernel.cost *= 4;
  return {kernel, loop, "interpreter"};
}

Made<StripKernel> interpret_strip(const Program& program, const Contraction& contraction) {
  std::vector<bool> single;
  single.reserve(contraction.roles.size());
  for (const Contraction::Role role : contraction.roles)
    single.push_back(role == Contraction::kRow);
  Program with_sums = program;
  with_sums.inputs += contraction.sums();
  const int size = size_of(program.computed);
  const auto loop = std::make_shared<InterpretedStrip>(InterpretedStrip{
      Interpreter(with_sums, single), contraction.roles, size, contraction.row_sums});
  for (int sum = 0; sum < contraction.cell_sums(); ++sum) {
    const uint64_t first = float_bits(graph::initial_of(contraction.reductions[sum]), size);
    auto& bytes = loop->initial.emplace_back();
    copy_strided(bytes_of(&first), 0, bytes.data(), size, std::ssize(bytes) / size, size);
  }
  const auto rows =
      static_cast<int>(std::min(loop->interpreter.most_rows(), InterpretedStrip::kMostRows));
  return {{{&InterpretedStrip::run, loop.get()}, rows, 4 * program.cost()}, loop, "interpreter"};
}

}  // namespace lanefold::detail::cpu
