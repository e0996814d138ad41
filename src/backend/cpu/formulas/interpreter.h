// Runs lowered code one instruction at a time, on a block of vectors that stays in the nearest
// cache.
#pragma once

#include "backend/cpu/formulas/loops.h"

namespace lanefold::detail::cpu {

class Interpreter {
 public:
  /// The inputs that are `single` hold one value for each row, rather than vectors. Given
  /// `places`, a frame's operands are the three blocks of a LaneProgram, and `is_late` is its
  /// `late_results`.
  explicit Interpreter(const Program& program, std::vector<bool> single = {},
                       const std::vector<LanePlace>& places = {}, std::vector<bool> is_late = {});

  /// For a kRarely, whose operands are the inputs.
  static Interpreter for_choice(const Instruction& choice, DType computed, CpuTarget target);

  int vector_bytes() const { return vector_bytes_; }
  int64_t most_rows() const { return most_rows_; }

  /// The memory of one call, on the stack unless the formula is huge.
  class Frame {
   public:
    Frame(const Interpreter& interpreter, const Param* params);
    /// The inputs, and then the results. Only a lone result may share memory with other inputs
    /// than those that it alone reads.
    VectorPairs* operands() { return &places_[kFirstOperand]; }
    void run(int64_t rows);

   private:
    static constexpr int64_t kSmall = 16384;

    const Interpreter& interpreter_;
    std::array<VectorPairs, 4 + (2 * kMaxStepOperands)> places_;
    std::vector<std::byte> large_;
    alignas(64) std::byte params_[kMaxKernelParams * 64];
    alignas(64) std::byte small_[kSmall];
    friend class Interpreter;
  };

 private:
  enum Place : uint8_t { kSlots, kSplats, kConstants, kParams, kFirstOperand };
  struct Location {
    int place = kSlots;
    int64_t offset = 0;

    bool operator==(const Location&) const = default;
  };
  struct Step {
    PrimitiveLoop loop = nullptr;
    std::array<Location, 5> operands{};
    Location result = {};
    std::shared_ptr<const Interpreter> rare = nullptr;
  };

  void choose(const Step& step, const std::array<VectorPairs, 6>& operands, int64_t rows) const;

  bool is_double_;
  int vector_bytes_;
  int params_;
  PrimitiveLoop splat_;
  int64_t slots_ = 1;
  int64_t most_rows_ = 1;
  std::vector<std::byte> constants_;
  std::vector<Step> steps_;
};

}  // namespace lanefold::detail::cpu
