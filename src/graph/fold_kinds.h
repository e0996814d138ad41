// The arithmetic of each kind of fold: its states, and how blocks of columns add up.
#pragma once

#include <memory>
#include <optional>

#include "graph/fold_writer.h"

namespace lanefold::detail::graph {

using Terms = std::vector<Term>;

/// One sum, of `a` or of `a * b`. These are nodes of the unrolled formula.
struct Summand {
  Id a;
  Id b = kAbsent;
  /// Says which factors of 0 win: kMul, kTimes or kMasked.
  Opcode product = Opcode::kMul;
};

/// What a step reads of a FoldRecipe, once that is unrolled.
struct StepTerms {
  std::vector<Summand> summands;
  Id key = kAbsent;
  Id key_low = kAbsent;
  Id common = kAbsent;
  Id counts = kAbsent;
  /// In the careful step: for each column, whether it counts.
  std::optional<Several> keeps = std::nullopt;
};

/// A total is `sum * (1 / unit)`.
struct ScaledSum {
  Term sum;
  Term unit;
};

struct Closed {
  std::vector<ScaledSum> sums = {};
  /// As FoldRecipe names them: the reference, its low part, and the total weight.
  std::array<Term, 3> others = {0, 0, 0};
  /// The block and the place of a winner.
  Terms index = {};
};

/// What the limits of a fold's scores rest on.
struct Allowance {
  /// The part of a sum's magnitude that one column may leave out.
  Term share;
  /// The place of the second column. A row has met the first two.
  Term earliest;
};

class FoldKind {
 public:
  /// Gives a node of the unrolled formula that depends on the row alone.
  using OfRow = std::function<Term(Id)>;

  virtual ~FoldKind() = default;

  virtual Terms step(FoldWriter& writer, const Terms& state, const StepTerms& terms) const = 0;
  /// The total of one block.
  virtual Terms as_total(FoldWriter& writer, const Terms& state) const = 0;
  virtual Terms merge(FoldWriter& writer, const Terms& earlier, const Terms& later) const = 0;
  virtual Closed close(const Terms& total) const = 0;

  /// For graph/fold_bounds.h: a pair's scores, as further nodes of the unrolled formula.
  virtual Terms scores(Graph& unrolled, const StepTerms& terms) const = 0;
  /// A pair that is within these changes no sum by more than its share of the sum of its terms'
  /// magnitudes, and cannot be the least. Only a total that is NaN has the limit infinity.
  virtual Terms limits(const Terms& total, const Allowance& allowance,
                       const OfRow& of_row) const = 0;

  std::vector<double> first_state;
  std::vector<double> first_total;
  size_t checked = 0;
  double first_limit = -HUGE_VAL;
};

/// What a FoldCode was written from. The terms are those of the careful step.
struct UnrolledFold {
  Hoisted hoisted;
  StepTerms terms;
  std::unique_ptr<const FoldKind> kind;
};

/// `rate` is a node of the unrolled formula.
std::unique_ptr<FoldKind> fold_kind(const FoldRecipe& recipe, size_t sums, Id rate, bool is_double);

}  // namespace lanefold::detail::graph
