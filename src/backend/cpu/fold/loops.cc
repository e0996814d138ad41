#include "backend/cpu/fold/loops.h"

#include "backend/cpu/codec.h"
#include "core/cache.h"
#include "lanefold/detail/core/pair_operand.h"

namespace lanefold::detail::cpu {
namespace {

using graph::FoldCode;
using graph::kColumnsAtOnce;

// What follows in a few steps from inputs alone, such as a difference, is computed just before its
// use, and again if the next is far off. That keeps the registers for the sums.
Code just_in_time(const Code& code) {
  constexpr int kMostSteps = 2;
  constexpr Id kFar = 40;
  const size_t count = code.instructions.size();
  Code moved;
  std::vector<int> steps(count);
  std::vector<Id> placed(count);
  std::vector<Id> last_use(count, -2 * kFar);
  const auto use = [&](auto& self, Id id, Id now) -> Id {
    const bool is_far = std::exchange(last_use[id], now) < now - kFar;
    if (id != now && (!is_far || steps[id] > kMostSteps)) return placed[id];
    Instruction instruction = code.instructions[id];
    for (Id& operand : instruction.operands)
      operand = operand == kAbsent ? kAbsent : self(self, operand, now);
    return placed[id] = moved.add(instruction);
  };
  for (Id id = 0; id < std::ssize(placed); ++id) {
    const Opcode op = code.instructions[id].op;
    const bool is_cheap = op == Opcode::kSub || op == Opcode::kMul || op == Opcode::kAbs;
    steps[id] = op <= Opcode::kBits ? 0 : is_cheap ? 1 : kMostSteps + 1;
    int before = 0;
    for (const Id operand : graph::operands_of(code.instructions[id]))
      before = std::max(before, steps[operand]);
    steps[id] = std::min(steps[id] + before, kMostSteps + 1);
    if (steps[id] > kMostSteps) use(use, id, id);
  }
  for (const Id result : code.results)
    moved.results.push_back(use(use, result, static_cast<Id>(count)));
  return moved;
}

Code lowered(const graph::Kernel& kernel, DType computed, Opcode kept = Opcode::kNone) {
  return graph::lower(kernel.code, computed == DType::kFloat64, graph::Order::kAsWritten, kept);
}

bool generates_code(const Machine& machine) {
  return machine.generates_code && machine.target != CpuTarget::kBaseline;
}

class LoopMaker {
 public:
  LoopMaker(const FoldCode& code, DType computed, const Machine& machine)
      : code_(code), computed_(computed), machine_(machine) {}

  FoldLoops make(bool spans_batch) && {
    loops_.spans_batch = spans_batch;
    lay_out();
    loops_.open_row = loop(code_.open_row, FoldCode::kRow);
    loops_.quick = loop(code_.quick, FoldCode::kState);
    loops_.careful = loop(code_.careful, FoldCode::kState);
    loops_.absorb = loop(code_.absorb, FoldCode::kTotal);
    loops_.merge = loop(code_.merge, FoldCode::kTotal);
    loops_.finish = loop(code_.finish, FoldCode::kResult);
    std::vector<LanePlace> in_panel(code_.open_column.inputs + code_.column_values() - 1);
    for (int64_t i = 0; i < std::ssize(in_panel); ++i) in_panel[i] = {0, i * loops_.panel_pitch};
    loops_.open_column = lane_loop(code_.open_column, in_panel, loops_.width, computed_, machine_);
    loops_.cost = (std::ssize(lowered(code_.quick, computed_).instructions) / kColumnsAtOnce) + 1;
    return std::move(loops_);
  }

 private:
  void lay_out() {
    constexpr int64_t kPanelBytes = 48 << 10;
    const int64_t size = size_of(computed_);
    // The interpreter needs many vectors to repay each of its steps.
    loops_.width =
        generates_code(machine_) ? int64_t{2} * lanes_of(computed_, machine_.target) : kSumBlock;
    loops_.slot_bytes = loops_.width * size;
    loops_.panel_columns =
        kSumBlock *
        std::clamp<int64_t>(kPanelBytes / (kSumBlock * size * code_.column_values()), 1, 8);
    if (loops_.spans_batch) loops_.panel_columns = kMostSpannedColumns * loops_.width;
    // The extra line keeps a column's values out of each other's cache sets.
    loops_.panel_pitch = (loops_.panel_columns * size) + kCacheLine;
    for (int part = 0; part < (loops_.spans_batch ? FoldCode::kParts : FoldCode::kColumn); ++part) {
      const int block = part == FoldCode::kRow || part == FoldCode::kTotal ? FoldLoops::kKept
                                                                           : FoldLoops::kShared;
      const int64_t count = code_.count(static_cast<FoldCode::Part>(part));
      loops_.parts[part] = {{block, loops_.block_bytes[block]}, count, loops_.slot_bytes};
      loops_.block_bytes[block] += count * loops_.slot_bytes;
    }
  }

  LanePlace column_place(int64_t value, int64_t column) const {
    if (!loops_.spans_batch)
      return {LanePlace::kSingles, (value * loops_.panel_pitch) + (column * size_of(computed_))};
    const auto [block, start] = loops_.parts[FoldCode::kColumn].first;
    return {block, start + (((value * kColumnsAtOnce) + column) * loops_.slot_bytes)};
  }

  Made<LaneKernel> loop(const graph::Kernel& kernel, FoldCode::Part given) const {
    std::vector<LanePlace> places;
    for (int part = 0; part < FoldCode::kColumn; ++part) loops_.parts[part].append_to(places);
    for (int64_t column = 0; column < kColumnsAtOnce; ++column) {
      for (int i = 0; i < code_.column_values(); ++i) places.push_back(column_place(i, column));
    }
    places.resize(kernel.inputs);
    loops_.parts[given].append_to(places);
    return lane_loop(kernel, places, loops_.width, computed_, machine_);
  }

  const FoldCode& code_;
  DType computed_;
  const Machine& machine_;
  FoldLoops loops_;
};

}  // namespace

std::vector<bool> LaneProgram::late_results() const {
  std::unordered_map<int64_t, Id> last_read;
  const auto key = [](const LanePlace& place) { return (4 * place.offset) + place.block; };
  const auto read = [&](Id id, Id now) {
    if (code.instructions[id].op == Opcode::kInput)
      last_read[key(places[code.instructions[id].payload])] = now;
  };
  for (Id id = 0; id < std::ssize(code.instructions); ++id) {
    for (const Id operand : graph::operands_of(code.instructions[id])) read(operand, id);
  }
  for (const Id result : code.results) read(result, INT32_MAX);
  std::vector<bool> is_late;
  for (size_t i = 0; i < code.results.size(); ++i) {
    const Id id = code.results[i];
    is_late.push_back(code.instructions[id].op <= Opcode::kBits ||
                      last_read[key(result_place(i))] > id);
  }
  return is_late;
}

Made<LaneKernel> lane_loop(const graph::Kernel& kernel, const std::vector<LanePlace>& places,
                           int64_t width, DType computed, const Machine& machine) {
  const auto program = [&](Opcode kept) {
    return LaneProgram{
        {just_in_time(lowered(kernel, computed, kept)), kernel.inputs, 0, computed, machine.target},
        places,
        static_cast<int>(width / lanes_of(computed, machine.target)),
        kColumnsAtOnce * size_of(computed)};
  };
  // Periodic formulas round each difference, for which generated code has one instruction.
  const auto generated =
      generates_code(machine) ? generate_lanes(program(Opcode::kRint)) : std::nullopt;
  return generated ? *generated : interpret_lanes(program(Opcode::kNone));
}

std::shared_ptr<const FoldLoops> fold_loops(const FoldCode& code, DType computed, bool spans_batch,
                                            const Machine& machine) {
  const std::string choices = {static_cast<char>(spans_batch), static_cast<char>(machine.target),
                               static_cast<char>(machine.generates_code)};
  return cached<FoldLoops>("loops" + choices + code.key, [&] {
    return std::make_shared<FoldLoops>(LoopMaker(code, computed, machine).make(spans_batch));
  });
}

}  // namespace lanefold::detail::cpu
