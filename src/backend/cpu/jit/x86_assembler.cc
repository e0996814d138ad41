#include "backend/cpu/jit/x86_assembler.h"

#include "backend/cpu/jit/x86_allocator.h"
#include "core/platform/platform.h"
#include "core/threads/run_context.h"

// Picks an instruction's form for float64 or float32.
#define LANEFOLD_BY_WIDTH(wide, narrow, ...) (is_double_ ? wide(__VA_ARGS__) : narrow(__VA_ARGS__))
#define LANEFOLD_ON_FLOATS(name, ...) LANEFOLD_BY_WIDTH(name##pd, name##ps, __VA_ARGS__)
#define LANEFOLD_ON_WORDS(name, ...) LANEFOLD_BY_WIDTH(name##q, name##d, __VA_ARGS__)

namespace lanefold::detail::cpu {
namespace {

// The predicates of vcmpps. Setting bit 2 negates one, and the negation is true for NaN.
enum Predicate : uint8_t { kEqual = 0, kLess = 1, kLessEqual = 2, kOpposite = 4 };
// Reuses an opcode that never reaches the emitter, for kAnd with its first operand inverted.
constexpr Opcode kAndNot = Opcode::kNot;
constexpr int kCallVectors = 6;

void run_rare_branch(const Interpreter* branch, std::byte* vectors) {
  Interpreter::Frame frame(*branch, nullptr);
  for (int64_t i = 0; i < kCallVectors; ++i)
    frame.operands()[i] = {vectors + (i * branch->vector_bytes())};
  frame.run(1);
}

}  // namespace

Assembler::Assembler(const Program& program)
    : CodeGenerator(4096, Xbyak::AutoGrow),
      computed_(program.computed),
      target_(program.target),
      is_double_(program.computed == DType::kFloat64),
      is_wide_(program.target == CpuTarget::kAvx512) {
  setDefaultJmpNEAR(true);
}

void Assembler::begin_function() {
  endbr64();
  for (const Xbyak::Reg64& kept : {rbx, rbp, r12, r13, r14, r15}) push(kept);
  mov(rbx, rdi);
  mov(rbp, rsi);
  lea(r15, ptr[rip + pool_label_]);
}

void Assembler::end_function() {
  for (const Xbyak::Reg64& kept : {r15, r14, r13, r12, rbp, rbx}) pop(kept);
  vzeroupper();
  ret();
}

// Calls the rare branch whose Interpreter is in rdi. The call to this stub has aligned the stack.
void Assembler::emit_call_out() {
  const auto saved = [&](int index) {
    return ptr[call_area_.value() + (static_cast<size_t>(vector_bytes()) * (kCallVectors + index))];
  };
  L(call_out_);
  for (int i = 0; i < registers(); ++i) vmovaps(saved(i), vector(i));
  vzeroupper();
  lea(rsi, ptr[call_area_.value()]);
  mov(rax, reinterpret_cast<uintptr_t>(&run_rare_branch));
  push(rcx);
  push(rcx);  // Twice, to keep the stack aligned.
  call(rax);
  pop(rcx);
  pop(rcx);
  for (int i = 0; i < registers(); ++i) vmovaps(vector(i), saved(i));
  ret();
}

void Assembler::finish() {
  if (call_area_) emit_call_out();
  while (getSize() % 64 != 0) int3();
  L(pool_label_);
  db(pool_.data(), pool_.size());
  readyRE();
}

Xbyak::RegExp Assembler::pooled(std::span<const uint8_t> pattern) {
  const auto [place, is_new] =
      pooled_.try_emplace(std::string(pattern.begin(), pattern.end()), pool_.size());
  for (int i = 0; is_new && i < vector_bytes(); ++i) pool_.push_back(pattern[i % pattern.size()]);
  return r15 + place->second;
}

Xbyak::RegExp Assembler::constant(uint64_t bits) {
  return pooled({reinterpret_cast<const uint8_t*>(&bits), is_double_ ? 8U : 4U});
}

Id Assembler::add_constant(Block& block, uint64_t bits) {
  // Reuse an equal constant from the last 256 nodes; older ones have left their registers.
  for (Id id = static_cast<Id>(block.size()) - 1;
       id >= std::max<Id>(static_cast<Id>(block.size()) - 256, 0); --id) {
    if (block[id].op == Opcode::kBits && block[id].payload == bits) return id;
  }
  block.push_back({{.op = Opcode::kBits, .payload = bits}, constant(bits)});
  return static_cast<Id>(block.size()) - 1;
}

Id Assembler::add(Block& block, const Instruction& instruction) {
  if (instruction.op == Opcode::kBits) return add_constant(block, instruction.payload);
  const uint64_t sign = uint64_t{1} << (is_double_ ? 63 : 31);
  Vector node{instruction};
  auto& [a, b, c, x, y] = node.operands;
  const auto with_bits = [&](Opcode op, uint64_t bits) {
    node.op = op;
    node.operands[1] = add_constant(block, bits);
  };
  const auto is_comparison = [&](Id id) { return block[id].op == Opcode::kEqual; };
  const auto is_zero = [&](Id id) {
    return block[id].op == Opcode::kBits && block[id].payload == 0;
  };
  const Opcode op = node.op;
  if (op == Opcode::kNeg) {
    with_bits(Opcode::kXor, sign);
  } else if (op == Opcode::kAbs) {
    with_bits(Opcode::kAnd, sign - 1);
  } else if (op == Opcode::kNot && is_comparison(a)) {
    node = block[a];
    node.predicate ^= kOpposite;
  } else if (op == Opcode::kNot) {
    with_bits(Opcode::kXor, sign | (sign - 1));
  } else if (op >= Opcode::kEqual && op <= Opcode::kLessEqual) {
    node.predicate = op == Opcode::kEqual ? kEqual : op == Opcode::kLess ? kLess : kLessEqual;
    node.op = Opcode::kEqual;
  } else if (op == Opcode::kShiftLeft || op == Opcode::kShiftRight) {
    node.payload = block[std::exchange(b, kAbsent)].payload;
  } else if (op == Opcode::kWhere && is_wide_ && is_comparison(a)) {
    // AVX-512 compares into a mask register, so a choice makes its own comparison.
    const Vector& condition = block[std::exchange(a, kAbsent)];
    x = condition.operands[0];
    y = condition.operands[1];
    node.predicate = condition.predicate;
  } else if (op == Opcode::kWhere && (is_zero(b) || is_zero(c))) {
    node.op = is_zero(c) ? Opcode::kAnd : kAndNot;
    b = is_zero(c) ? b : c;
    c = kAbsent;
  }
  block.push_back(std::move(node));
  return static_cast<Id>(block.size()) - 1;
}

void Assembler::emit(Block block, Items<Id> results, int reserved,
                     const std::function<void(size_t, const Xbyak::Ymm&)>& store) {
  Allocator values(*this, block, results, reserved);
  const Id end = static_cast<Id>(block.size());
  for (Id id = 0; id < end; ++id) {
    const Vector& node = block[id];
    if (!values.is_needed(id) || node.home || values.is_held(id)) continue;
    note_work(0, 0);
    values.begin(id);
    if (node.destination) {
      vmovups(ptr[*node.destination], values.in_register(node.operands[0]));
      values.used(node.operands[0]);
      continue;
    }
    if (node.op == Opcode::kInput) {
      const Xbyak::Ymm loaded = values.result();
      vmovups(loaded, ptr[node.find()]);
    } else if (node.op == Opcode::kFma || node.op == Opcode::kMulAdd) {
      emit_fused(values, node);
    } else if (node.op == Opcode::kEqual) {
      emit_comparison(values, node);
    } else if (node.op == Opcode::kWhere) {
      emit_choice(values, node);
    } else if (node.op == Opcode::kPopCount) {
      emit_pop_count(values, node);
    } else if (node.op == Opcode::kRarely) {
      emit_rare(values, node);
    } else {
      emit_plain(values, node);
    }
    values.end();
  }
  for (size_t i = 0; i < results.size(); ++i) {
    values.begin(end + static_cast<Id>(i));
    store(i, values.in_register(results[i]));
    values.used(results[i]);
  }
}

void Assembler::emit_plain(Allocator& values, const Vector& node) {
  const Opcode op = node.op;
  Id first = node.operands[0];
  Id second = node.operands[1] != kAbsent ? node.operands[1] : first;
  const bool commutes = op == Opcode::kAdd || op == Opcode::kMul || op == Opcode::kIntegerAdd ||
                        (op >= Opcode::kAnd && op <= Opcode::kXor);
  if (commutes && !values.is_held(first)) std::swap(first, second);
  const Xbyak::Ymm a = values.in_register(first);
  const Xbyak::Operand& b = values.anywhere(second);
  const Xbyak::Ymm to = values.result();
  const auto count = static_cast<uint8_t>(node.payload);
  // clang-format off
  switch (op) {
    case Opcode::kAdd: return LANEFOLD_ON_FLOATS(vadd, to, a, b);
    case Opcode::kSub: return LANEFOLD_ON_FLOATS(vsub, to, a, b);
    case Opcode::kMul: return LANEFOLD_ON_FLOATS(vmul, to, a, b);
    case Opcode::kDiv: return LANEFOLD_ON_FLOATS(vdiv, to, a, b);
    case Opcode::kSqrt: return LANEFOLD_ON_FLOATS(vsqrt, to, a);
    // 8 rounds to the nearest even number, and raises no flag.
    case Opcode::kRint: return is_wide_ ? LANEFOLD_ON_FLOATS(vrndscale, to, a, 8) : LANEFOLD_ON_FLOATS(vround, to, a, 8);
    case Opcode::kQuickMin: return LANEFOLD_ON_FLOATS(vmin, to, a, b);
    case Opcode::kQuickMax: return LANEFOLD_ON_FLOATS(vmax, to, a, b);
    case Opcode::kAnd: return LANEFOLD_ON_FLOATS(vand, to, a, b);
    case kAndNot: return LANEFOLD_ON_FLOATS(vandn, to, a, b);
    case Opcode::kOr: return LANEFOLD_ON_FLOATS(vor, to, a, b);
    case Opcode::kXor: return LANEFOLD_ON_FLOATS(vxor, to, a, b);
    case Opcode::kIntegerAdd: return LANEFOLD_ON_WORDS(vpadd, to, a, b);
    case Opcode::kIntegerSub: return LANEFOLD_ON_WORDS(vpsub, to, a, b);
    case Opcode::kShiftLeft: return LANEFOLD_ON_WORDS(vpsll, to, a, count);
    case Opcode::kShiftRight: return LANEFOLD_ON_WORDS(vpsrl, to, a, count);
    default: throw std::logic_error("lanefold: only a rare branch may call the C library");
  }
  // clang-format on
}

// The instruction overwrites one of its three operands.
void Assembler::emit_fused(Allocator& values, const Vector& node) {
  auto [a, b, c, x, y] = node.operands;
  if (values.ends_here(b) || !values.is_held(a)) std::swap(a, b);
  if (values.is_held(c)) values.in_register(c);
  if (node.pinned < 0 && !values.ends_here(c) && values.ends_here(a)) {
    const Xbyak::Ymm to = values.result_in(values.in_register(a));
    const Xbyak::Ymm factor = values.in_register(b);
    LANEFOLD_ON_FLOATS(vfmadd213, to, factor, values.anywhere(c));
    return;
  }
  if (values.is_held(b)) values.in_register(b);
  const Xbyak::Ymm factor = values.in_register(a);
  const Xbyak::Operand& other = values.anywhere(b);
  const bool in_place = values.ends_here(c);
  const Xbyak::Ymm to = in_place ? values.result_in(values.in_register(c)) : values.result(true);
  if (!in_place) values.load(to, c);
  LANEFOLD_ON_FLOATS(vfmadd231, to, factor, other);
}

void Assembler::compare_to_mask(Allocator& values, Id a, Id b, int predicate) {
  const Xbyak::Ymm first = values.in_register(a);
  LANEFOLD_ON_FLOATS(vcmp, k1, first, values.anywhere(b), static_cast<uint8_t>(predicate));
}

void Assembler::emit_comparison(Allocator& values, const Vector& node) {
  if (is_wide_) {
    compare_to_mask(values, node.operands[0], node.operands[1], node.predicate);
    LANEFOLD_ON_WORDS(vpmovm2, values.result(), k1);
    return;
  }
  const Xbyak::Ymm a = values.in_register(node.operands[0]);
  const Xbyak::Operand& b = values.anywhere(node.operands[1]);
  LANEFOLD_ON_FLOATS(vcmp, values.result(), a, b, static_cast<uint8_t>(node.predicate));
}

void Assembler::emit_choice(Allocator& values, const Vector& node) {
  const auto [condition, chosen, otherwise, x, y] = node.operands;
  std::optional<Xbyak::Ymm> lanes;
  if (condition == kAbsent)
    compare_to_mask(values, x, y, node.predicate);
  else
    lanes = values.in_register(condition);
  if (lanes && is_wide_) LANEFOLD_ON_WORDS(vptestm, k1, *lanes, *lanes);
  const Xbyak::Ymm a = values.in_register(otherwise);
  const Xbyak::Operand& b = values.anywhere(chosen);
  if (is_wide_)
    LANEFOLD_ON_FLOATS(vblendm, values.result() | k1, a, b);
  else
    LANEFOLD_ON_FLOATS(vblendv, values.result(), a, b, lanes.value());
}

void Assembler::emit_pop_count(Allocator& values, const Vector& node) {
  const Xbyak::Ymm word = values.in_register(node.operands[0]);
  if (is_wide_ && platform::has_avx512_popcount()) {
    vpopcntq(values.result(), word);
    return;
  }
  // Each nibble looks its count up, and a sum of absolute differences adds those of a word.
  const Xbyak::Ymm table = values.scratch();
  const Xbyak::Ymm high = values.scratch();
  const Xbyak::Ymm low = values.result();
  std::array<uint8_t, 16> counts{};
  for (unsigned i = 0; i < counts.size(); ++i) counts[i] = static_cast<uint8_t>(std::popcount(i));
  const Xbyak::Address nibbles = ptr[constant(0x0F0F0F0F0F0F0F0FU)];
  vmovaps(table, ptr[pooled(counts)]);
  vpsrlq(high, word, 4);
  vandpd(low, word, nibbles);
  vandpd(high, high, nibbles);
  vpshufb(low, table, low);
  vpshufb(high, table, high);
  vpaddb(low, low, high);
  vpsadbw(low, low, ptr[constant(0)]);
}

// The interpreter runs the branch, so the registers are the same with and without it.
void Assembler::emit_rare(Allocator& values, const Vector& node) {
  if (!call_area_) {
    call_area_ = new_slot();
    slots_ += kCallVectors + registers() - 1;
  }
  const auto passed = [&](size_t index) {
    return ptr[call_area_.value() + (index * vector_bytes())];
  };
  auto branch = rare_branches_.find(node.payload);
  if (branch == rare_branches_.end())
    branch = rare_branches_.emplace(node.payload, Interpreter::for_choice(node, computed_, target_))
                 .first;

  std::vector<Xbyak::Ymm> operands;
  for (const Id operand : graph::operands_of(node)) operands.push_back(values.in_register(operand));
  const Xbyak::Ymm to = values.result(true);
  vmovaps(to, operands[1]);
  if (is_wide_) {
    vptestmd(k1, operands[0], operands[0]);
    kortestw(k1, k1);
  } else {
    vtestps(operands[0], operands[0]);
  }
  Xbyak::Label done;
  jz(done);
  for (size_t i = 0; i < operands.size(); ++i) vmovaps(passed(i), operands[i]);
  mov(rdi, reinterpret_cast<uintptr_t>(&branch->second));
  call(call_out_);
  vmovaps(to, passed(kCallVectors - 1));
  L(done);
}

}  // namespace lanefold::detail::cpu
