// The map loop and the contraction's register tile, as x86 code.
#include <hwy/cache_control.h>

#include <cstddef>

#include "backend/cpu/jit/x86_assembler.h"
#include "core/memory/arena.h"
#include "lanefold/detail/core/pair_operand.h"

namespace lanefold::detail::cpu {
namespace {

using namespace Xbyak::util;  // NOLINT(*-using-namespace): the registers' names.

// The arguments of generated code, which advances their pointers as it runs.
struct Arguments {
  std::byte* data[kMaxStepOperands];
  int64_t pitch[kMaxStepOperands];
  /// In the compute type, each at the start of its word.
  uint64_t params[kMaxKernelParams];
  int64_t count;
  /// For a map: the offset of a row's last step, and whether stores bypass the caches.
  int64_t last;
  int64_t streams;
  const std::byte* rows;
  const std::byte* panels;
  std::byte* row_sums;
  int64_t depth_bytes;
};

Xbyak::RegExp argument(size_t offset, int64_t index = 0) { return rbx + (offset + (8 * index)); }
Xbyak::Address data_of(int64_t index) { return qword[argument(offsetof(Arguments, data), index)]; }
Xbyak::Address pitch_of(int64_t index) {
  return qword[argument(offsetof(Arguments, pitch), index)];
}

// One program's functions. Its vectors form a tile of cells, which share what they can.
class Generated : public Assembler {
 public:
  explicit Generated(const Program& program)
      : Assembler(program), size_(size_of(program.computed)), params_(program.params) {}

  // Generated code has no type signature for the sanitizer to check.
  __attribute__((no_sanitize("undefined"))) void run(size_t entry, Arguments& arguments,
                                                     const Param* params) const {
    for (int i = 0; i < params_; ++i) arguments.params[i] = float_bits(params[i].real, size_);
    void* const frame = __builtin_alloca_with_align(frame_bytes() + 1, 512);
    reinterpret_cast<void (*)(Arguments*, void*)>(const_cast<uint8_t*>(getCode()) + entry)(
        &arguments, frame);
  }

 protected:
  enum Varies : uint8_t { kByRow = 1, kByVector = 2 };
  struct Cell {
    int row;
    int vector;
  };

  class Tile {
   public:
    /// `input(index, cell)` describes an input, which varies as `varies[index]` says.
    Tile(Generated& code, const Code& lowered, const std::vector<int>& varies,
         std::function<Vector(int, Cell)> input)
        : code_(code), lowered_(lowered), input_(std::move(input)) {
      for (const Instruction& instruction : lowered.instructions) {
        int own = instruction.op == Opcode::kInput ? varies[instruction.payload] : 0;
        for (const Id operand : graph::operands_of(instruction)) own |= varies_[operand];
        varies_.push_back(own);
      }
    }

    /// Computes what is the same for all cells, ahead of the loop.
    void hoist() {
      std::vector<bool> is_read(varies_.size());
      for (const Id result : lowered_.results) is_read[result] = true;
      std::vector<Id> hoisted;
      std::vector<Id> values;
      for (Id id = 0; id < std::ssize(varies_); ++id) {
        if (varies_[id] == 0) place(id, {});
        for (const Id operand : graph::operands_of(lowered_.instructions[id]))
          is_read[operand] = is_read[operand] || varies_[id] != 0;
      }
      for (Id id = 0; id < std::ssize(varies_); ++id) {
        if (varies_[id] != 0 || !is_read[id] || lowered_.instructions[id].op == Opcode::kBits)
          continue;
        hoisted.push_back(id);
        values.push_back(at(id, {}));
        homes_.emplace(id, code_.new_slot());
      }
      code_.emit(std::exchange(block, {}), values, 0, [&](size_t i, const Xbyak::Ymm& value) {
        code_.vmovaps(code_.ptr[homes_.at(hoisted[i])], value);
      });
      placed_.clear();
    }

    /// The cells take each instruction in turn, so that their chains overlap.
    void add(Items<Cell> cells) {
      for (Id id = 0; id < std::ssize(varies_); ++id) {
        const bool is_needed = varies_[id] != 0 || homes_.contains(id) ||
                               lowered_.instructions[id].op == Opcode::kBits;
        for (const Cell cell : is_needed ? cells : Items<Cell>{}) place(id, cell);
      }
    }

    /// In each row but the first, the input of this number is that result of the row above.
    void chain(int input, int result) { chains_[input] = lowered_.results[result]; }

    Id at(Id id, Cell cell) const {
      if (!is_chained(id, cell)) return placed_.at(key(id, cell));
      return at(chains_.at(lowered_.instructions[id].payload), {cell.row - 1, cell.vector});
    }

    Block block;

   private:
    bool is_chained(Id id, Cell cell) const {
      const Instruction& instruction = lowered_.instructions[id];
      return cell.row > 0 && instruction.op == Opcode::kInput &&
             chains_.contains(instruction.payload);
    }

    int64_t key(Id id, Cell cell) const {
      return (int64_t{id} << 16) + ((varies_[id] & kByRow) != 0 ? cell.row << 8 : 0) +
             ((varies_[id] & kByVector) != 0 ? cell.vector : 0);
    }

    void place(Id id, Cell cell) {
      if (is_chained(id, cell) || placed_.contains(key(id, cell))) return;
      Instruction instruction = lowered_.instructions[id];
      const auto index = static_cast<int>(instruction.payload);
      if (homes_.contains(id)) {
        block.push_back({{Opcode::kInput}, homes_.at(id)});
      } else if (instruction.op == Opcode::kParam) {
        block.push_back({{Opcode::kInput}, argument(offsetof(Arguments, params), index), true});
      } else if (instruction.op == Opcode::kInput) {
        block.push_back(input_(index, cell));
      } else {
        for (Id& operand : instruction.operands)
          operand = operand == kAbsent ? kAbsent : at(operand, cell);
        placed_[key(id, cell)] = code_.add(block, instruction);
        return;
      }
      placed_[key(id, cell)] = static_cast<Id>(block.size()) - 1;
    }

    Generated& code_;
    const Code& lowered_;
    std::function<Vector(int, Cell)> input_;
    std::vector<int> varies_;
    std::unordered_map<Id, Xbyak::RegExp> homes_;
    std::unordered_map<uint64_t, Id> chains_;
    std::unordered_map<int64_t, Id> placed_;
  };

  size_t bytes_of_vectors(int64_t count) const { return count * vector_bytes(); }

  int size_;
  int params_;
};

// The most computed values that the code keeps at once.
int most_alive(const Code& code) {
  std::vector<bool> is_alive(code.instructions.size());
  for (const Id result : code.results) is_alive[result] = true;
  int most = 0;
  int alive = static_cast<int>(std::ranges::count(is_alive, true));
  for (size_t id = is_alive.size(); id-- > 0; most = std::max(most, alive)) {
    alive -= is_alive[id] ? 1 : 0;
    for (const Id operand : graph::operands_of(code.instructions[id])) {
      const Opcode op = code.instructions[operand].op;
      if (is_alive[operand] || op == Opcode::kBits || op == Opcode::kParam) continue;
      is_alive[operand] = true;
      ++alive;
    }
  }
  return most;
}

class GeneratedMap : public Generated {
 public:
  explicit GeneratedMap(const Program& program)
      : Generated(program), operands_(program.inputs + program.results()) {
    const int alive = most_alive(program.code);
    vectors_ = 3 * alive <= registers() ? 4 : alive <= 4 * registers() ? 2 : 1;
    const auto address = [this](int operand, int vector) {
      mov(rax, data_of(operand));
      return rax + r12 + bytes_of_vectors(vector);
    };
    std::vector<int> varies(program.inputs, kByVector);
    std::map<int, Xbyak::RegExp> singles;
    for (int i = 0; i < program.inputs; ++i) {
      if (((program.singles >> i) & 1) == 0) continue;
      varies[i] = kByRow;
      singles.emplace(i, new_slot());
    }
    Tile tile(*this, program.code, varies, [&](int index, Cell cell) {
      if (singles.contains(index)) return Vector{{Opcode::kInput}, singles.at(index)};
      Vector input{{Opcode::kInput}};
      input.find = [=] { return address(index, cell.vector); };
      return input;
    });
    begin_function();
    tile.hoist();
    std::vector<Cell> cells(vectors_);
    std::vector<Id> results;
    for (int vector = 0; vector < vectors_; ++vector) cells[vector] = {0, vector};
    tile.add(cells);
    for (const Id result : program.code.results) {
      for (const Cell cell : cells) results.push_back(tile.at(result, cell));
    }

    // r12 is the offset in the row, and r13 that of its last step, which may overlap the one
    // before.
    mov(r13, ptr[argument(offsetof(Arguments, last))]);
    mov(r14, ptr[argument(offsetof(Arguments, streams))]);
    Xbyak::Label next_row;
    Xbyak::Label next_step;
    L(next_row);
    for (const auto& [input, slot] : singles) {
      mov(rax, data_of(input));
      size_ == 8 ? vbroadcastsd(vector(0), ptr[rax]) : vbroadcastss(vector(0), ptr[rax]);
      vmovaps(ptr[slot], vector(0));
    }
    mov(r12, -static_cast<int64_t>(bytes_of_vectors(vectors_)));
    L(next_step);
    CodeGenerator::add(r12, static_cast<uint32_t>(bytes_of_vectors(vectors_)));
    cmp(r12, r13);
    cmovg(r12, r13);
    emit(std::move(tile.block), results, 0, [&](size_t i, const Xbyak::Ymm& value) {
      const auto index = static_cast<int>(i);
      store(ptr[address(program.inputs + (index / vectors_), index % vectors_)], value,
            program.results() == 1);
    });
    cmp(r12, r13);
    jne(next_step);
    for (int i = 0; i < operands_; ++i) {
      mov(rax, pitch_of(i));
      CodeGenerator::add(data_of(i), rax);
    }
    dec(qword[argument(offsetof(Arguments, count))]);
    jnz(next_row);
    end_function();
    finish();
  }

  int step() const { return vectors_ * vector_bytes() / size_; }
  MapKernel kernel(const Program& program) const {
    MapKernel described = describe_map(program, {&loop, this}, step());
    described.singles = program.singles;
    return described;
  }

  static void loop(const MapArgs& args, const Param* params, Flagged& /*flagged*/,
                   Context context) {
    const auto& self = *static_cast<const GeneratedMap*>(context);
    Arguments arguments;  // NOLINT(*-member-init): filling what is unused shows on small tiles.
    std::copy_n(args.data.begin(), self.operands_, arguments.data);
    std::copy_n(args.pitch.begin(), self.operands_, arguments.pitch);
    arguments.count = args.rows;
    arguments.last = (args.length - self.step()) * self.size_;
    arguments.streams = args.streams ? 1 : 0;
    if (args.rows > 0) self.run(0, arguments, params);
    if (args.streams) hwy::FlushStream();
  }

 private:
  void store(const Xbyak::Address& to, const Xbyak::Ymm& value, bool may_stream) {
    Xbyak::Label plain;
    Xbyak::Label done;
    if (may_stream) {
      test(r14, r14);
      jz(plain);
      vmovntps(to, value);
      jmp(done);
    }
    L(plain);
    vmovups(to, value);
    L(done);
  }

  int operands_;
  int vectors_ = 0;
};

class GeneratedStrip : public Generated {
 public:
  GeneratedStrip(const Program& program, const Contraction& contraction)
      : Generated(program),
        row_bytes_(contraction.count(Contraction::kRow) * kSumBlock * size_),
        cell_inputs_(contraction.count(Contraction::kCell)),
        sums_(contraction.cell_sums()),
        row_sums_(contraction.row_sums) {
    const bool is_heavy =
        program.code.instructions.size() > kHeavyCost + (8 * size_t{2} * (contraction.sums() - 1));
    // One sum takes the registers that a cell's inputs and a passing value leave. Several have more
    // values passing, and take half.
    const int passing = contraction.count(Contraction::kRow) +
                        (kPanelVectors * (contraction.count(Contraction::kColumn) + row_sums_)) + 1;
    // One operation holds its operands and its result at once, and a rare branch has the most.
    const bool branches =
        std::ranges::count(program.code.instructions, Opcode::kRarely, &Instruction::op) != 0;
    const int kept_free = std::max(passing, branches ? 6 : 4);
    const int for_sums = std::max(sums_ == 1 ? registers() - kept_free : 0, registers() / 2);
    rows_ = std::clamp(for_sums / kPanelVectors / sums_, 1, is_heavy ? 2 : 8);
    emit_tile(program, contraction, rows_, is_heavy);
    single_row_ = getSize();
    emit_tile(program, contraction, 1, is_heavy);
    finish();
  }

  StripKernel kernel(const Program& program) const {
    return {{&loop, this}, rows_, program.cost()};
  }

  static void loop(const StripArgs& args, const Param* params, Context context) {
    const auto& self = *static_cast<const GeneratedStrip*>(context);
    const bool is_whole = args.row_count == self.rows_;
    for (int64_t row = 0; row < (is_whole ? 1 : args.row_count); ++row) {
      Arguments arguments;  // NOLINT(*-member-init): filling what is unused shows on small tiles.
      for (int i = 0; i < self.cell_inputs_ + self.sums_; ++i) {
        arguments.data[i] = args.cells[i] + (row * args.cell_pitch[i]);
        arguments.pitch[i] = args.cell_pitch[i];
      }
      arguments.count = args.panel_count;
      arguments.rows = args.rows + (row * self.row_bytes_);
      arguments.panels = args.panels;
      arguments.row_sums = args.row_sums;
      arguments.depth_bytes = args.depth * self.size_;
      self.run(is_whole ? 0 : self.single_row_, arguments, params);
    }
  }

 private:
  int register_of(int sum, Cell cell) const {
    return (((cell.row * kPanelVectors) + cell.vector) * sums_) + sum;
  }

  // Calls `visit(cell, address)` for each cell of the tile in one of the arguments' tensors.
  template <class Visit>
  void walk(int operand, int rows, Visit visit) {
    mov(rax, data_of(operand));
    for (int row = 0; row < rows; ++row) {
      if (row > 0) CodeGenerator::add(rax, pitch_of(operand));
      for (int vector = 0; vector < kPanelVectors; ++vector)
        visit(Cell{row, vector}, ptr[rax + bytes_of_vectors(vector)]);
    }
    CodeGenerator::add(data_of(operand), static_cast<uint32_t>(bytes_of_vectors(kPanelVectors)));
  }

  // AMD cores add and multiply on different pipes. Multiplying by 1 changes no bit, and moves an
  // addition over where the adders have more to do.
  void balance(Tile& tile, Items<Id> totals, Id one) {
    int excess = 0;
    for (const Vector& node : tile.block) {
      excess += node.op == Opcode::kAdd || node.op == Opcode::kSub ? 1 : 0;
      excess -=
          node.op == Opcode::kMul || node.op == Opcode::kFma || node.op == Opcode::kMulAdd ? 1 : 0;
    }
    const size_t apart = excess >= 2 * std::ssize(totals) ? 1 : 2;
    for (size_t i = 0; i < totals.size() && excess > 1; i += apart, excess -= 2) {
      Vector& node = tile.block[totals[i]];
      if (node.op != Opcode::kAdd) continue;
      const bool sum_is_first = tile.block[node.operands[0]].pinned >= 0;
      node.op = Opcode::kFma;
      node.operands = {node.operands[sum_is_first ? 1 : 0], one,
                       node.operands[sum_is_first ? 0 : 1], kAbsent, kAbsent};
    }
  }

  // r12 walks along the rows as far as r14, r13 along the panels, and rcx along the sums over rows.
  void emit_tile(const Program& program, const Contraction& contraction, int rows, bool is_heavy) {
    const int inputs = contraction.inputs();
    std::vector<int> varies(inputs + sums_ + row_sums_, kByRow | kByVector);
    std::vector<int> numbers;
    std::array<int, 3> seen{};
    for (int i = 0; i < inputs; ++i) {
      const Contraction::Role role = contraction.roles[i];
      if (role != Contraction::kCell) varies[i] = role == Contraction::kRow ? kByRow : kByVector;
      numbers.push_back(seen[role]++);
    }
    std::vector<Xbyak::RegExp> cell_slots(static_cast<size_t>(cell_inputs_) * rows * kPanelVectors);
    for (Xbyak::RegExp& slot : cell_slots) slot = new_slot();
    const auto cell_slot = [&](int number, Cell cell) {
      return cell_slots[(((number * rows) + cell.row) * kPanelVectors) + cell.vector];
    };
    const auto row_sum = [&](int sum, int vector) {
      return rcx + bytes_of_vectors((sum * kPanelVectors) + vector);
    };
    Tile tile(*this, program.code, varies, [&](int index, Cell cell) -> Vector {
      if (index >= inputs + sums_)
        return {{Opcode::kInput}, row_sum(index - inputs - sums_, cell.vector)};
      if (index >= inputs) return {{Opcode::kInput}, {}, false, register_of(index - inputs, cell)};
      const int64_t number = numbers[index];
      if (contraction.roles[index] == Contraction::kRow)
        return {{Opcode::kInput},
                r12 + static_cast<size_t>((cell.row * row_bytes_) + (number * kSumBlock * size_)),
                true};
      if (contraction.roles[index] == Contraction::kColumn)
        return {{Opcode::kInput}, r13 + bytes_of_vectors((number * kPanelVectors) + cell.vector)};
      return {{Opcode::kInput}, cell_slot(numbers[index], cell)};
    });

    for (int sum = sums_; sum < sums_ + row_sums_; ++sum) tile.chain(inputs + sum, sum);

    begin_function();
    tile.hoist();
    const Id one =
        Assembler::add(tile.block, {.op = Opcode::kBits, .payload = float_bits(1, size_)});
    std::vector<Cell> cells(static_cast<size_t>(rows) * kPanelVectors);
    for (int i = 0; i < std::ssize(cells); ++i) cells[i] = {i / kPanelVectors, i % kPanelVectors};
    const size_t together = is_heavy ? cells.size() : 1;
    for (size_t first = 0; first < cells.size(); first += together)
      tile.add(std::span(cells).subspan(first, together));
    std::vector<Id> totals;
    for (const Cell cell : cells) {
      for (int sum = 0; sum < sums_; ++sum) {
        totals.push_back(tile.at(program.code.results[sum], cell));
        tile.block[totals.back()].pinned = register_of(sum, cell);
      }
    }
    balance(tile, totals, one);
    for (int i = 0; i < row_sums_ * kPanelVectors; ++i) {
      const auto [sum, vector] = std::div(i, kPanelVectors);
      Vector store{{Opcode::kNone}};
      store.operands[0] = tile.at(program.code.results[sums_ + sum], {rows - 1, vector});
      store.destination = row_sum(sum, vector);
      tile.block.push_back(store);
    }

    mov(r13, ptr[argument(offsetof(Arguments, panels))]);
    mov(rcx, ptr[argument(offsetof(Arguments, row_sums))]);
    Xbyak::Label next_panel;
    Xbyak::Label next_term;
    L(next_panel);
    for (int number = 0; number < cell_inputs_; ++number) {
      walk(number, rows, [&](Cell cell, const Xbyak::Address& from) {
        vmovups(vector(0), from);
        vmovaps(ptr[cell_slot(number, cell)], vector(0));
      });
    }
    for (size_t i = 0; i < totals.size(); ++i) {
      const double initial = graph::initial_of(contraction.reductions[i % sums_]);
      vmovaps(vector(static_cast<int>(i)), ptr[constant(float_bits(initial, size_))]);
    }
    mov(r12, ptr[argument(offsetof(Arguments, rows))]);
    mov(r14, ptr[argument(offsetof(Arguments, depth_bytes))]);
    CodeGenerator::add(r14, r12);
    while (getSize() % 32 != 0) nop(std::min<size_t>(32 - (getSize() % 32), 9));
    L(next_term);
    emit(std::move(tile.block), totals, static_cast<int>(totals.size()),
         [](size_t, const Xbyak::Ymm&) {});
    CodeGenerator::add(r13, static_cast<uint32_t>(bytes_of_vectors(
                                int64_t{seen[Contraction::kColumn]} * kPanelVectors)));
    if (row_sums_ != 0)
      CodeGenerator::add(
          rcx, static_cast<uint32_t>(bytes_of_vectors(int64_t{row_sums_} * kPanelVectors)));
    CodeGenerator::add(r12, size_);
    cmp(r12, r14);
    jne(next_term);
    for (int sum = 0; sum < sums_; ++sum) {
      walk(cell_inputs_ + sum, rows, [&](Cell cell, const Xbyak::Address& to) {
        vmovups(to, vector(register_of(sum, cell)));
      });
    }
    dec(qword[argument(offsetof(Arguments, count))]);
    jnz(next_panel);
    end_function();
  }

  int64_t row_bytes_;
  int cell_inputs_;
  int sums_;
  int row_sums_;
  int rows_ = 0;
  size_t single_row_ = 0;
};

}  // namespace

std::optional<Made<MapKernel>> generate_map(const Program& program) {
  return generate<MapKernel, GeneratedMap>(program);
}

std::optional<Made<StripKernel>> generate_strip(const Program& program,
                                                const Contraction& contraction) {
  return generate<StripKernel, GeneratedStrip>(program, contraction);
}

}  // namespace lanefold::detail::cpu
