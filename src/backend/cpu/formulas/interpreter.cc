#include "backend/cpu/formulas/interpreter.h"

#include <cstring>

#include "backend/cpu/codec.h"
#include "backend/cpu/formulas/primitives.h"

namespace lanefold::detail::cpu {
namespace {

std::vector<Id> last_uses(const Code& code) {
  std::vector<Id> last(code.instructions.size(), kAbsent);
  for (Id id = 0; id < std::ssize(last); ++id) {
    for (const Id operand : graph::operands_of(code.instructions[id])) last[operand] = id;
  }
  for (const Id result : code.results) last[result] = kAbsent;
  return last;
}

// A product that only one sum reads joins that sum's step, which saves a pass through memory.
Code with_products_in_sums(Code code) {
  std::vector<int> uses(code.instructions.size());
  for (const Instruction& instruction : code.instructions) {
    for (const Id operand : graph::operands_of(instruction)) ++uses[operand];
  }
  for (Id id = 0; id < std::ssize(uses); ++id) {
    if (code.instructions[id].op != Opcode::kAdd) continue;
    auto& operands = code.instructions[id].operands;
    for (int side = 0; side < 2 && operands[2] == kAbsent; ++side) {
      const Id first = operands[side];
      Instruction& product = code.instructions[first];
      // A result that is written meanwhile may replace one of the factors.
      const auto is_meanwhile = [&](Id result) { return result >= first && result < id; };
      if (product.op != Opcode::kMul || uses[first] != 1 ||
          std::ranges::any_of(code.results, is_meanwhile))
        continue;
      operands = {product.operands[0], product.operands[1], operands[1 - side], kAbsent, kAbsent};
      code.instructions[id].op = kProductAndSum;
      product = {.op = Opcode::kBits};
    }
  }
  return code;
}

}  // namespace

Interpreter::Interpreter(const Program& program, std::vector<bool> single,
                         const std::vector<LanePlace>& places, std::vector<bool> is_late)
    : is_double_(program.computed == DType::kFloat64),
      vector_bytes_(lanes_of(program.computed, program.target) * size_of(program.computed)),
      params_(program.params),
      splat_(primitive_loop(Opcode::kParam, program.computed, program.target)) {
  const Code code = with_products_in_sums(program.code);
  const auto loop_of = [&](Opcode op) {
    return primitive_loop(op, program.computed, program.target);
  };
  // The operands are numbered from the inputs on to the results.
  const auto operand_at = [&](int64_t i) {
    const LanePlace place = places.empty() ? LanePlace{static_cast<int>(i), 0} : places[i];
    return Location{kFirstOperand + place.block, place.offset};
  };
  single.resize(program.inputs);
  is_late.resize(program.results());
  const std::vector<Id> last_use = last_uses(code);
  std::vector<Location> locations(code.instructions.size());
  std::vector<int64_t> free_slots = {0};
  const auto take_slot = [&] {
    if (free_slots.empty()) return slots_++ * 2 * vector_bytes_;
    const int64_t slot = free_slots.back();
    free_slots.pop_back();
    return slot;
  };

  for (Id id = 0; id < std::ssize(locations); ++id) {
    const Instruction& instruction = code.instructions[id];
    const auto index = static_cast<int>(instruction.payload);
    Location& location = locations[id];
    if (instruction.op == Opcode::kBits) {
      location = {kConstants, std::ssize(constants_)};
      const auto* const bytes = reinterpret_cast<const std::byte*>(&instruction.payload);
      for (int i = 0; i < vector_bytes_; ++i) constants_.push_back(bytes[i % (is_double_ ? 8 : 4)]);
    } else if (instruction.op == Opcode::kParam) {
      location = {kParams, int64_t{index} * vector_bytes_};
    } else if (instruction.op == Opcode::kInput) {
      location = operand_at(index);
      if (!single[index]) continue;
      const Location spread{kSplats, take_slot()};
      steps_.push_back({splat_, {std::exchange(location, spread)}, spread});
    } else {
      const bool is_choice = instruction.op == Opcode::kRarely;
      Step step{loop_of(is_choice ? Opcode::kInput : instruction.op)};
      if (is_choice) {
        step.rare = std::make_shared<Interpreter>(
            for_choice(instruction, program.computed, program.target));
      }
      for (size_t i = 0; i < step.operands.size(); ++i) {
        const Id operand = instruction.operands[i];
        if (operand == kAbsent) continue;
        step.operands[i] = locations[operand];
        const bool is_repeat =
            std::count(&instruction.operands[0], &instruction.operands[i], operand) != 0;
        if (last_use[operand] == id && !is_repeat && locations[operand].place <= kSplats)
          free_slots.push_back(locations[operand].offset);
      }
      const auto result = std::ranges::find(code.results, id) - code.results.begin();
      step.result = location = result < program.results() && !is_late[result]
                                   ? operand_at(program.inputs + result)
                                   : Location{kSlots, take_slot()};
      steps_.push_back(std::move(step));
    }
  }
  for (int i = 0; i < program.results(); ++i) {
    const Location from = locations[code.results[i]];
    const Location to = operand_at(program.inputs + i);
    if (from != to) steps_.push_back({loop_of(Opcode::kInput), {from}, to});
  }

  // Each slot holds a whole block, whose size is known only now.
  most_rows_ = std::clamp<int64_t>(Frame::kSmall / (slots_ * 2 * vector_bytes_), 1, 32);
  const auto widen = [&](Location& location) {
    if (location.place <= kSplats) location.offset *= most_rows_;
  };
  for (Step& step : steps_) {
    std::ranges::for_each(step.operands, widen);
    widen(step.result);
  }
}

Interpreter Interpreter::for_choice(const Instruction& choice, DType computed, CpuTarget target) {
  Code code = graph::rare_code(choice);
  for (Instruction& instruction : code.instructions)
    instruction.payload += instruction.op == Opcode::kInput ? 2 : 0;
  const Id condition = code.add({.op = Opcode::kInput, .payload = 0});
  const Id usual = code.add({.op = Opcode::kInput, .payload = 1});
  code.results = {
      code.add({Opcode::kWhere, {condition, code.results[0], usual, kAbsent, kAbsent}})};
  return Interpreter(Program{graph::lower(code, computed == DType::kFloat64),
                             static_cast<int>(choice.operands.size()), 0, computed, target});
}

// NOLINTNEXTLINE(*-member-init): clearing the buffers would outlast a short call.
Interpreter::Frame::Frame(const Interpreter& interpreter, const Param* params)
    : interpreter_(interpreter) {
  const int vector = interpreter.vector_bytes_;
  if (const int64_t bytes = interpreter.slots_ * 2 * vector; bytes > kSmall) large_.resize(bytes);
  std::byte* const slots = large_.empty() ? small_ : large_.data();
  places_[kSlots] = {slots, 2 * vector, vector};
  places_[kSplats] = {slots, 2 * vector, 0};
  places_[kConstants] = {bytes_of(interpreter.constants_.data())};
  places_[kParams] = {params_};
  for (int64_t i = 0; i < interpreter.params_; ++i) {
    const auto narrow = params[i].as<float>();
    const void* const value =
        interpreter.is_double_ ? static_cast<const void*>(&params[i].real) : &narrow;
    interpreter.splat_({bytes_of(value)}, {}, {}, {params_ + (i * vector)}, 1);
  }
}

void Interpreter::Frame::run(int64_t rows) {
  const auto at = [&](const Location& location) {
    VectorPairs pairs = places_[location.place];
    pairs.data += location.offset;
    return pairs;
  };
  for (const Step& step : interpreter_.steps_) {
    const auto& [a, b, c, d, e] = step.operands;
    if (step.rare)
      interpreter_.choose(step, {at(a), at(b), at(c), at(d), at(e), at(step.result)}, rows);
    else
      step.loop(at(a), at(b), at(c), at(step.result), rows);
  }
}

void Interpreter::choose(const Step& step, const std::array<VectorPairs, 6>& operands,
                         int64_t rows) const {
  const auto holds = [&](int64_t row) {
    const std::byte* const first = operands[0].data + (row * operands[0].pitch);
    std::byte any{};
    for (int i = 0; i < vector_bytes_; i += 4) any |= first[i] | first[operands[0].second + i];
    return any != std::byte{};
  };
  std::optional<Frame> rare;
  for (int64_t first = 0, end = 0; first < rows; first = end) {
    // Consecutive rows that all take the rare branch, or all the usual one, run together.
    const bool is_rare = holds(first);
    const int64_t limit = is_rare ? std::min(rows, first + step.rare->most_rows_) : rows;
    for (end = first + 1; end < limit && holds(end) == is_rare;) ++end;
    std::array<VectorPairs, 6> run = operands;
    for (VectorPairs& pairs : run) pairs.data += first * pairs.pitch;
    if (!is_rare) {
      step.loop(run[1], run[1], run[1], run[5], end - first);
      continue;
    }
    if (!rare) rare.emplace(*step.rare, nullptr);
    std::ranges::copy(run, rare->operands());
    rare->run(end - first);
  }
}

}  // namespace lanefold::detail::cpu
