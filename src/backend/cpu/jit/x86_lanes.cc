// A LaneProgram as x86 code.
#include "backend/cpu/jit/x86_assembler.h"

namespace lanefold::detail::cpu {
namespace {

class GeneratedLanes : public Assembler {
 public:
  explicit GeneratedLanes(const LaneProgram& program) : Assembler(program) {
    begin_function();
    for (size_t i = 0; i < blocks_.size(); ++i) mov(blocks_[i], ptr[rbx + (8 * i)]);
    Xbyak::Label again;
    while (getSize() % 32 != 0) nop(std::min<size_t>(32 - (getSize() % 32), 9));
    L(again);
    emit(body(program), {}, 0, nullptr);
    CodeGenerator::add(blocks_[LanePlace::kSingles], program.advance);
    dec(qword[rbx + offsetof(Arguments, count)]);
    jnz(again);
    end_function();
    finish();
  }

  LaneKernel kernel(const Program& /*program*/) const { return {&loop, this}; }

  // Generated code has no type signature for the sanitizer to check.
  __attribute__((no_sanitize("undefined"))) static void loop(const LaneBlocks& blocks,
                                                             int64_t count, Context context) {
    const auto& self = *static_cast<const GeneratedLanes*>(context);
    Arguments arguments{blocks, count};
    void* const frame = __builtin_alloca_with_align(self.frame_bytes() + 1, 512);
    self.getCode<void (*)(Arguments*, void*)>()(&arguments, frame);
  }

 private:
  struct Arguments {
    LaneBlocks blocks;
    int64_t count;
  };

  Xbyak::RegExp address(const LanePlace& place, int vector) const {
    return blocks_[place.block] +
           static_cast<size_t>(place.offset + (int64_t{vector} * vector_bytes()));
  }

  // The vectors take each instruction in turn, so that their chains overlap.
  Block body(const LaneProgram& program) {
    const Code& code = program.code;
    const std::vector<bool> is_late = program.late_results();
    std::unordered_multimap<Id, size_t> early;
    for (size_t i = 0; i < is_late.size(); ++i) {
      if (!is_late[i]) early.emplace(code.results[i], i);
    }
    Block block;
    std::vector<Id> placed;
    const auto at = [&](Id id, int vector) { return placed[(id * program.vectors) + vector]; };
    const auto store = [&](size_t result, int vector) {
      Vector node{
          {Opcode::kNone, {at(code.results[result], vector), kAbsent, kAbsent, kAbsent, kAbsent}}};
      node.destination = address(program.result_place(result), vector);
      block.push_back(std::move(node));
    };
    for (Id id = 0; id < std::ssize(code.instructions); ++id) {
      for (int vector = 0; vector < program.vectors; ++vector) {
        Instruction instruction = code.instructions[id];
        for (Id& operand : instruction.operands)
          operand = operand == kAbsent ? kAbsent : at(operand, vector);
        if (instruction.op != Opcode::kInput) {
          placed.push_back(Assembler::add(block, instruction));
        } else {
          const LanePlace& place = program.places[instruction.payload];
          const bool is_single = place.block == LanePlace::kSingles;
          if (!is_single || vector == 0)
            block.push_back({{Opcode::kInput}, address(place, vector), is_single});
          placed.push_back(static_cast<Id>(block.size()) - 1);
        }
        for (auto [one, end] = early.equal_range(id); one != end; ++one) store(one->second, vector);
      }
    }
    for (size_t i = 0; i < is_late.size(); ++i) {
      const Instruction& result = code.instructions[code.results[i]];
      const bool stays =
          result.op == Opcode::kInput && program.places[result.payload] == program.result_place(i);
      for (int vector = 0; is_late[i] && !stays && vector < program.vectors; ++vector)
        store(i, vector);
    }
    return block;
  }

  std::array<Xbyak::Reg64, 3> blocks_ = {r12, r14, r13};
};

}  // namespace

std::optional<Made<LaneKernel>> generate_lanes(const LaneProgram& program) {
  return generate<LaneKernel, GeneratedLanes>(program);
}

}  // namespace lanefold::detail::cpu
