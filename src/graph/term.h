// Writes a graph as ordinary arithmetic.
#pragma once

#include <cmath>

#include "graph/graph.h"

namespace lanefold::detail::graph {

/// A node of a graph, or a plain number, which joins the graph of the term beside it.
class Term {
 public:
  Term(Graph& graph, Id id) : graph_(&graph), id_(id) {}
  Term(double number) : number_(number) {}

  Id id() const { return id_; }
  Graph& graph() const { return *graph_; }
  Id in(Graph& graph) const { return graph_ != nullptr ? id_ : graph.constant(number_); }
  int64_t length() const { return graph()[id_].span.length; }
  /// One feature of a row.
  Term operator[](int64_t index) const {
    return {graph(), graph().slice(id_, {index, 1, 1}, false)};
  }

  /// At least one of the operands is in a graph.
  friend Term apply(Opcode op, std::initializer_list<Term> operands) {
    Graph& graph = *std::ranges::max(operands, std::less<>(), &Term::graph_).graph_;
    return {graph, graph.apply(op, mapped(operands, [&](Term one) { return one.in(graph); }))};
  }

 private:
  Graph* graph_ = nullptr;
  Id id_ = kAbsent;
  double number_ = 0;
};

Term apply(Opcode op, std::initializer_list<Term> operands);

inline Term operator+(Term a, Term b) { return apply(Opcode::kAdd, {a, b}); }
inline Term operator-(Term a, Term b) { return apply(Opcode::kSub, {a, b}); }
inline Term operator*(Term a, Term b) { return apply(Opcode::kMul, {a, b}); }
inline Term operator/(Term a, Term b) { return apply(Opcode::kDiv, {a, b}); }
inline Term operator-(Term a) { return apply(Opcode::kNeg, {a}); }
inline Term operator!(Term a) { return apply(Opcode::kNot, {a}); }
inline Term operator&&(Term a, Term b) { return apply(Opcode::kAnd, {a, b}); }
inline Term operator||(Term a, Term b) { return apply(Opcode::kOr, {a, b}); }
inline Term operator==(Term a, Term b) { return apply(Opcode::kEqual, {a, b}); }
inline Term operator!=(Term a, Term b) { return !(a == b); }
inline Term operator<(Term a, Term b) { return apply(Opcode::kLess, {a, b}); }
inline Term operator<=(Term a, Term b) { return apply(Opcode::kLessEqual, {a, b}); }
inline Term operator>(Term a, Term b) { return b < a; }
inline Term operator>=(Term a, Term b) { return b <= a; }

inline Term where(Term condition, Term a, Term b) {
  return apply(Opcode::kWhere, {condition, a, b});
}
inline Term mul_add(Term a, Term b, Term c) { return apply(Opcode::kMulAdd, {a, b, c}); }
inline Term min(Term a, Term b) { return apply(Opcode::kMin, {a, b}); }
inline Term max(Term a, Term b) { return apply(Opcode::kMax, {a, b}); }
inline Term pow(Term a, Term b) { return apply(Opcode::kPow, {a, b}); }
inline Term quick_min(Term a, Term b) { return apply(Opcode::kQuickMin, {a, b}); }
inline Term quick_max(Term a, Term b) { return apply(Opcode::kQuickMax, {a, b}); }
inline Term hypot(Term a, Term b) { return apply(Opcode::kHypot, {a, b}); }
inline Term abs(Term a) { return apply(Opcode::kAbs, {a}); }
inline Term sqrt(Term a) { return apply(Opcode::kSqrt, {a}); }
inline Term sign(Term a) { return apply(Opcode::kSign, {a}); }
inline Term exp(Term a) { return apply(Opcode::kExp, {a}); }
inline Term quick_exp2(Term a) { return apply(Opcode::kQuickExp2, {a}); }
inline Term log(Term a) { return apply(Opcode::kLog, {a}); }
inline Term log2(Term a) { return apply(Opcode::kLog2, {a}); }
inline Term floor(Term a) { return apply(Opcode::kFloor, {a}); }
inline Term sin(Term a) { return apply(Opcode::kSin, {a}); }
inline Term cos(Term a) { return apply(Opcode::kCos, {a}); }
inline Term isnan(Term a) { return a != a; }  // NOLINT(misc-redundant-expression)
inline Term isfinite(Term a) { return abs(a) < HUGE_VAL; }

/// Products and quotients that are 0 where a factor is, whatever the other holds.
inline Term times(Term a, Term b) { return apply(Opcode::kTimes, {a, b}); }
inline Term over(Term a, Term b) { return apply(Opcode::kOver, {a, b}); }
/// A product that is 0 where `mask` is. A NaN in `mask` shows, even where `a` is 0.
inline Term masked(Term a, Term mask) { return apply(Opcode::kMasked, {a, mask}); }

/// `value`, with the derivatives of `surrogate`, which is the same in exact arithmetic.
inline Term derived_as(Term value, Term surrogate) {
  return apply(Opcode::kDerivedAs, {value, surrogate});
}
/// `value`, whose derivative in `argument` is `slope`. No other derivative passes.
inline Term with_slope(Term value, Term argument, Term slope) {
  return apply(Opcode::kDerivedAs, {value, argument, slope});
}
/// `value`, with no derivatives.
inline Term held(Term value) { return apply(Opcode::kDerivedAs, {value}); }
/// A power of two that brings `magnitude` near 1. It has no derivatives.
inline Term inverse_scale(Term magnitude) { return apply(Opcode::kInverseScale, {magnitude}); }

/// Reduces over the features. With `needed`, a condition, the result is computed only where that
/// holds.
inline Term reduced(Opcode op, Term term, Id second = kAbsent, Id needed = kAbsent) {
  return {term.graph(),
          term.graph().reduce(op, kFeatures, term.id(), term.length(), second, needed)};
}
inline Term sum(Term term) { return reduced(Opcode::kSum, term); }
inline Term largest(Term term) { return reduced(Opcode::kLargest, term); }
inline Term smallest(Term term) { return reduced(Opcode::kSmallest, term); }
inline Term dot(Term a, Term b) { return reduced(Opcode::kDot, a, b.id()); }
inline Term sum_if(Term needed, Term term) {
  return reduced(Opcode::kSum, term, kAbsent, needed.id());
}

}  // namespace lanefold::detail::graph
