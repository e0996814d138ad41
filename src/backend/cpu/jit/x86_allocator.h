#pragma once

#include "backend/cpu/jit/x86_assembler.h"

namespace lanefold::detail::cpu {

/// Keeps the values of one block in registers. When those run out, the value whose next use is
/// furthest away goes to memory, as Belady showed is best.
class Assembler::Allocator {
 public:
  Allocator(Assembler& code, Block& block, Items<Id> results, int reserved)
      : code_(code),
        block_(block),
        states_(block.size()),
        holders_(code.registers(), kAbsent),
        reserved_(reserved) {
    const Id end = static_cast<Id>(block.size());
    for (size_t i = results.size(); i-- > 0;)
      states_[results[i]].uses.push_back(end + static_cast<Id>(i));
    for (Id id = end - 1; id >= 0; --id) {
      if (block[id].op == Opcode::kInput) states_[id].held_in = block[id].pinned;
      if (!is_needed(id)) continue;
      for (const Id operand : graph::operands_of(block[id])) states_[operand].uses.push_back(id);
    }
  }

  bool is_needed(Id id) const { return !states_[id].uses.empty() || block_[id].destination; }
  bool is_held(Id id) const { return states_[id].held_in >= 0; }
  /// Whether the current operation may overwrite its register.
  bool ends_here(Id id) const { return is_held(id) && states_[id].uses.front() == now_; }

  /// Until the next call, registers that are handed out stay as they are.
  void begin(Id now) {
    now_ = now;
    locked_ = 0;
  }

  Xbyak::Ymm in_register(Id id) {
    if (!is_held(id)) {
      const Xbyak::Ymm loaded = scratch();
      load(loaded, id);
      hold(id, loaded.getIdx());
    }
    locked_ |= uint64_t{1} << states_[id].held_in;
    return code_.vector(states_[id].held_in);
  }

  /// For the operand that an instruction can read from memory. It is valid until the next call.
  const Xbyak::Operand& anywhere(Id id) {
    const bool repays_loading = states_[id].uses.front() != now_ && free_registers() > 2;
    if (is_held(id) || block_[id].is_single || repays_loading)
      return as_register_ = in_register(id);
    return as_address_.emplace(code_.ptr[block_[id].home.value()]);
  }

  void load(const Xbyak::Ymm& to, Id id) {
    const Vector& value = block_[id];
    if (is_held(id))
      code_.vmovaps(to, code_.vector(states_[id].held_in));
    else if (!value.is_single)
      code_.vmovups(to, code_.ptr[value.home.value()]);
    else if (code_.is_double_)
      code_.vbroadcastsd(to, code_.ptr[value.home.value()]);
    else
      code_.vbroadcastss(to, code_.ptr[value.home.value()]);
  }

  Xbyak::Ymm scratch() {
    int best = -1;
    for (int index = reserved_; index < code_.registers(); ++index) {
      if (((locked_ >> index) & 1) == 0 && (best < 0 || idleness(index) > idleness(best)))
        best = index;
    }
    if (best < 0) throw std::logic_error("lanefold: an operation has run out of registers");
    if (const Id evicted = std::exchange(holders_[best], kAbsent); evicted != kAbsent)
      spill(evicted);
    locked_ |= uint64_t{1} << best;
    return code_.vector(best);
  }

  /// The register of the current operation's result. Unless `apart`, it may be an operand's.
  Xbyak::Ymm result(bool apart = false) {
    if (block_[now_].pinned >= 0) return result_in(code_.vector(block_[now_].pinned));
    for (const Id operand : graph::operands_of(block_[now_])) {
      if (!apart && ends_here(operand) && states_[operand].held_in >= reserved_)
        return result_in(code_.vector(states_[operand].held_in));
    }
    return result_in(scratch());
  }
  Xbyak::Ymm result_in(const Xbyak::Ymm& chosen) {
    result_ = chosen.getIdx();
    return chosen;
  }

  /// After an operation's code.
  void end() {
    for (const Id operand : graph::operands_of(block_[now_])) used(operand);
    hold(now_, result_);
  }

  void used(Id id) {
    State& state = states_[id];
    state.uses.pop_back();
    if (!state.uses.empty()) return;
    if (is_held(id)) holders_[std::exchange(state.held_in, -1)] = kAbsent;
    if (state.is_spilled) free_slots_.push_back(block_[id].home.value());
  }

 private:
  struct State {
    /// The nearest comes last.
    std::vector<Id> uses;
    int held_in = -1;
    bool is_spilled = false;
  };

  void hold(Id id, int index) {
    holders_[index] = id;
    states_[id].held_in = index;
  }

  int64_t free_registers() const {
    return std::count(holders_.begin() + reserved_, holders_.end(), kAbsent);
  }

  // A value that is in memory already costs no store, so it goes sooner.
  int64_t idleness(int index) const {
    const Id id = holders_[index];
    if (id == kAbsent) return INT64_MAX;
    return int64_t{states_[id].uses.back() - now_ + 1} * (block_[id].home ? 4 : 1);
  }

  void spill(Id id) {
    const Xbyak::Ymm from = code_.vector(std::exchange(states_[id].held_in, -1));
    if (block_[id].home) return;
    if (free_slots_.empty()) free_slots_.push_back(code_.new_slot());
    code_.vmovaps(code_.ptr[block_[id].home.emplace(free_slots_.back())], from);
    free_slots_.pop_back();
    states_[id].is_spilled = true;
  }

  Assembler& code_;
  Block& block_;
  std::vector<State> states_;
  std::vector<Id> holders_;
  int reserved_;
  std::vector<Xbyak::RegExp> free_slots_;
  Id now_ = 0;
  uint64_t locked_ = 0;
  int result_ = 0;
  Xbyak::Ymm as_register_;
  std::optional<Xbyak::Address> as_address_;
};

}  // namespace lanefold::detail::cpu
