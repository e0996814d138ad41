// Turns straight lists of vector operations into AVX2 or AVX-512 code, and allocates their
// registers.
#pragma once

#include <xbyak/xbyak.h>

#include <map>

#include "backend/cpu/formulas/interpreter.h"

namespace lanefold::detail::cpu {

/// One vector, of an opcode that lowered code has. Its operands are places in the same Block.
struct Vector : Instruction {
  /// Where it can always be read from. It is one number there if `is_single`.
  std::optional<Xbyak::RegExp> home = std::nullopt;
  bool is_single = false;
  /// The register that it is in, or must be computed into.
  int pinned = -1;
  /// For a kInput with no home: emits the code that finds its address.
  std::function<Xbyak::RegExp()> find = nullptr;
  /// For a comparison, or a kWhere that makes its own from operands 3 and 4.
  int predicate = -1;
  /// For a kNone: where it stores its operand.
  std::optional<Xbyak::RegExp> destination = std::nullopt;
};

class Assembler : public Xbyak::CodeGenerator {
 public:
  /// Operations in the order in which they run. Those that no result needs are left out.
  using Block = std::vector<Vector>;

  explicit Assembler(const Program& program);

  int vector_bytes() const { return is_wide_ ? 64 : 32; }
  int registers() const { return is_wide_ ? 32 : 16; }
  Xbyak::Ymm vector(int index) const { return is_wide_ ? Xbyak::Zmm(index) : Xbyak::Ymm(index); }

  /// A function takes the address of its arguments, which stays in rbx, and that of a frame of
  /// `frame_bytes`. Calls out of it keep r12 to r14, and rcx.
  void begin_function();
  void end_function();
  /// Makes the code executable, and no longer writable.
  void finish();
  int64_t frame_bytes() const { return int64_t{slots_} * vector_bytes(); }

  Xbyak::RegExp constant(uint64_t bits);
  /// A vector in the frame that lasts for the whole function.
  Xbyak::RegExp new_slot() { return rbp + (static_cast<size_t>(vector_bytes()) * slots_++); }

  /// Adds `instruction`, whose operands are in the block, in its cheapest form.
  Id add(Block& block, const Instruction& instruction);
  /// The first `reserved` registers hold only what is pinned to them. Once all is computed, it
  /// calls `store(index, register)` for each result.
  void emit(Block block, Items<Id> results, int reserved,
            const std::function<void(size_t, const Xbyak::Ymm&)>& store);

 private:
  class Allocator;

  void emit_plain(Allocator& values, const Vector& node);
  void emit_fused(Allocator& values, const Vector& node);
  void emit_comparison(Allocator& values, const Vector& node);
  void emit_choice(Allocator& values, const Vector& node);
  void emit_pop_count(Allocator& values, const Vector& node);
  void emit_rare(Allocator& values, const Vector& node);
  void compare_to_mask(Allocator& values, Id a, Id b, int predicate);
  void emit_call_out();
  Id add_constant(Block& block, uint64_t bits);
  Xbyak::RegExp pooled(std::span<const uint8_t> pattern);

  DType computed_;
  CpuTarget target_;
  bool is_double_;
  bool is_wide_;
  int slots_ = 0;
  std::vector<uint8_t> pool_;
  std::map<std::string, size_t> pooled_;
  Xbyak::Label pool_label_;
  Xbyak::Label call_out_;
  /// The operands and the result of a rare branch, and then the saved registers.
  std::optional<Xbyak::RegExp> call_area_;
  std::map<uint64_t, Interpreter> rare_branches_;
};

/// The kernel of a new Loop, as generate_map and its like give it.
template <class Kernel, class Loop, class Source, class... More>
std::optional<Made<Kernel>> generate(const Source& program, const More&... more) {
  // The frame is on the stack. A formula that keeps more values at once is interpreted.
  constexpr int64_t kMostFrameBytes = 32768;
  if (program.target == CpuTarget::kBaseline) return std::nullopt;
  try {
    const auto made = std::make_shared<const Loop>(program, more...);
    if (made->frame_bytes() > kMostFrameBytes) return std::nullopt;
    return Made<Kernel>{made->kernel(program), made, "generated"};
  } catch (const Xbyak::Error& error) {
    if (error != Xbyak::ERR_CANT_PROTECT && error != Xbyak::ERR_CANT_ALLOC) throw;
    return std::nullopt;
  }
}

}  // namespace lanefold::detail::cpu
