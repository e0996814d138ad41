// Rounding to nearest never reverses an order, so arithmetic on the ends bounds the computed values
// exactly. The elementary functions are a few ULP from monotonic, and their ends are moved
// outwards.
#include "graph/bound.h"

#include <limits>
#include <numbers>

namespace lanefold::detail::graph {
namespace {

Flag any_of(std::initializer_list<Flag> flags) {
  Flag any;
  for (const Flag& flag : flags) {
    if (flag && (!any || any->id() != flag->id())) any = any ? *any || *flag : *flag;
  }
  return any;
}

Flag only_if(Term condition, const Flag& flag) { return flag ? Flag(condition && *flag) : flag; }
Term unless(const Flag& flag, Term condition) { return flag ? condition && !*flag : condition; }
Term or_if(const Flag& flag, Term condition) { return flag ? condition || *flag : condition; }

bool is_point(const Interval& x) { return x.low.id() == x.high.id(); }
std::vector<Term> ends_of(const Interval& x) {
  return is_point(x) ? std::vector{x.low} : std::vector{x.low, x.high};
}

Term greatest_magnitude(const Interval& x) {
  if (x.is_magnitude) return x.high;
  return is_point(x) ? abs(x.low) : quick_max(-x.low, x.high);
}
Term least_magnitude(const Interval& x) {
  if (x.is_magnitude && !x.gap) return x.low;
  if (is_point(x)) return abs(x.low);
  return quick_max(quick_max(x.low, -x.high), x.gap.value_or(0));
}

// For an operation that gives NaN if an operand is NaN, and otherwise only where `makes_nan`.
Interval strict(Term low, Term high, const Interval& a, const Interval& b = {},
                const Flag& makes_nan = {}) {
  return {low, high, any_of({a.is_unknown, b.is_unknown, makes_nan}), any_of({a.is_nan, b.is_nan})};
}

// For an operation that may give a number for a NaN.
Interval lenient(Interval x) {
  x.is_nan.reset();
  return x;
}

Interval never_below_zero(Interval x, bool is_so = true) {
  x.is_magnitude = is_so;
  return x;
}

Interval magnitude_of(const Interval& x) {
  return never_below_zero(strict(least_magnitude(x), greatest_magnitude(x), x));
}

Interval negated(const Interval& x) {
  return {-x.high, -x.low, x.is_unknown, x.is_nan, x.gap, false, x.ends_tell};
}

// For a function that is monotonic in each operand. Infinities of both signs count as a NaN, since
// one may lie between them, as in [-1, 1] times infinity.
template <class Function>
Interval over_corners(const Interval& a, const Interval& b, Function function) {
  std::vector<Term> corners;
  for (const Term& x : ends_of(a)) {
    for (const Term& y : ends_of(b)) corners.push_back(function(x, y));
  }
  Term low = corners[0];
  Term high = low;
  Term total = low;
  for (const Term& corner : std::span(corners).subspan(1)) {
    low = quick_min(low, corner);
    high = quick_max(high, corner);
    total = total + corner;
  }
  return strict(low, high, a, b, isnan(total));
}

Interval over_corners(Opcode op, const Interval& a, const Interval& b) {
  return over_corners(a, b, [op](Term x, Term y) { return apply(op, {x, y}); });
}

// A sum, with these ends. Only infinities of opposite signs make a NaN.
Interval sum_of(Term low, Term high, const Interval& a, const Interval& b) {
  if (a.is_magnitude && b.is_magnitude) return never_below_zero(strict(low, high, a, b));
  Interval sum = strict(low, high, a, b, isnan(low + high));
  sum.ends_tell = (a.ends_tell || !a.is_unknown) && (b.ends_tell || !b.is_unknown);
  if (sum.ends_tell) sum.is_unknown = isnan(low + high);
  if (a.gap) sum.gap = quick_max(*a.gap - greatest_magnitude(b), 0);
  if (b.gap) sum.gap = quick_max(*b.gap - greatest_magnitude(a), sum.gap.value_or(0));
  return sum;
}

Interval plus(const Interval& a, const Interval& b) {
  return sum_of(a.low + b.low, a.high + b.high, a, b);
}
Interval minus(const Interval& a, const Interval& b) {
  return sum_of(a.low - b.high, a.high - b.low, a, negated(b));
}

Interval product_of(const Interval& a, const Interval& b) {
  if (a.is_magnitude && b.is_magnitude) {
    const Term high = a.high * b.high;
    return never_below_zero(strict(a.low * b.low, high, a, b, !(high < HUGE_VAL)));
  }
  Interval product = over_corners(Opcode::kMul, a, b);
  if (a.gap || b.gap) product.gap = quick_max(least_magnitude(a) * least_magnitude(b), 0);
  return product;
}

Interval square_of(const Interval& x) {
  const Interval size = magnitude_of(x);
  return never_below_zero(strict(size.low * size.low, size.high * size.high, x));
}

Interval quotient_of(const Interval& a, const Interval& b) {
  if (a.is_magnitude && b.is_magnitude) {
    const Term is_ordinary = b.low > 0 && a.high < HUGE_VAL;
    return never_below_zero(strict(a.low / b.high, a.high / b.low, a, b, !is_ordinary));
  }
  Interval quotient = over_corners(Opcode::kDiv, a, b);
  quotient.is_unknown = any_of({quotient.is_unknown, b.low <= 0 && b.high >= 0});
  if (a.gap) quotient.gap = quick_max(*a.gap / greatest_magnitude(b), 0);
  return quotient;
}

Interval multiply_add(Opcode op, const Interval& a, const Interval& b, const Interval& c,
                      bool is_square) {
  const Interval size = magnitude_of(a);
  const auto with = [&](Term addend) {
    const auto fused = [&](Term x, Term y) { return apply(op, {x, y, addend}); };
    return is_square ? strict(fused(size.low, size.low), fused(size.high, size.high), a)
                     : over_corners(a, b, fused);
  };
  const Interval low = with(c.low);
  const Interval high = with(c.high);
  if (is_square && c.is_magnitude) return never_below_zero(strict(low.low, high.high, a, c));
  return strict(low.low, high.high, low, c, any_of({high.is_unknown, isnan(low.low + high.high)}));
}

Term is_zero(const Interval& x) { return unless(x.is_unknown, greatest_magnitude(x) == 0); }

Interval zero_where(Term condition, const Interval& x) {
  return never_below_zero(
      {where(condition, 0, x.low), where(condition, 0, x.high), only_if(!condition, x.is_unknown)},
      x.is_magnitude);
}

// What a condition may be.
struct Truth {
  Term may_hold;
  Term may_fail;
};

Truth compared(Opcode op, const Interval& a, const Interval& b) {
  const Flag is_unknown = any_of({a.is_unknown, b.is_unknown});
  const bool is_equality = op == Opcode::kEqual;
  const Term sometimes =
      is_equality ? a.low <= b.high && b.low <= a.high : apply(op, {a.low, b.high});
  const Term always = is_equality ? a.low == b.high && b.low == a.high : apply(op, {a.high, b.low});
  return {unless(any_of({a.is_nan, b.is_nan}), or_if(is_unknown, sometimes)),
          or_if(is_unknown, !always)};
}

Truth combined(Opcode op, const Truth& a, const Truth& b) {
  if (op == Opcode::kAnd) return {a.may_hold && b.may_hold, a.may_fail || b.may_fail};
  if (op == Opcode::kOr) return {a.may_hold || b.may_hold, a.may_fail && b.may_fail};
  return {(a.may_hold && b.may_fail) || (a.may_fail && b.may_hold),
          (a.may_hold && b.may_hold) || (a.may_fail && b.may_fail)};
}

Interval chosen(const Truth& condition, const Interval& a, const Interval& b) {
  const auto [may_hold, may_fail] = condition;
  return {quick_min(where(may_hold, a.low, HUGE_VAL), where(may_fail, b.low, HUGE_VAL)),
          quick_max(where(may_hold, a.high, -HUGE_VAL), where(may_fail, b.high, -HUGE_VAL)),
          any_of({only_if(may_hold, a.is_unknown), only_if(may_fail, b.is_unknown)}),
          any_of({only_if(!may_fail, a.is_nan), only_if(!may_hold, b.is_nan)}),
          std::nullopt,
          a.is_magnitude && b.is_magnitude};
}

class Bounder {
 public:
  Bounder(const Graph& formula, Graph& to, bool is_double)
      : formula_(formula),
        to_(to),
        slack_(is_double ? 0x1p-47 : 0x1p-18),
        tiny_(is_double ? std::numeric_limits<double>::min() : std::numeric_limits<float>::min()),
        largest_(is_double ? std::numeric_limits<double>::max()
                           : std::numeric_limits<float>::max()),
        most_quick_exponent_(is_double ? 1022 : 126) {}

  void give(Id id, const Interval& x) {
    if (formula_[id].is_condition)
      truths_.emplace(id, Truth{x.high > 0, x.low <= 0});
    else
      numbers_.emplace(id, x);
  }

  void add(Id id) {
    const Node node = formula_[id];
    if (node.is_condition)
      truths_.emplace(id, truth_of(node));
    else
      numbers_.emplace(id, interval_of(node));
  }

  const Interval& at(Id id) const { return numbers_.at(id); }

 private:
  Term constant(double value) const { return {to_, to_.constant(value)}; }
  Term never() const { return constant(0) < 0; }

  Truth truth_of(const Node& node) const {
    const Id a = node.operands[0];
    const Id b = node.operands[1];
    if (node.op == Opcode::kNot) return {truths_.at(a).may_fail, truths_.at(a).may_hold};
    if (node.op >= Opcode::kAnd) return combined(node.op, truths_.at(a), truths_.at(b));
    if (node.op == Opcode::kEqual && a == b)
      return {!at(a).is_nan.value_or(never()), at(a).is_unknown.value_or(never())};
    return compared(node.op, at(a), at(b));
  }

  Interval interval_of(const Node& node) const {
    using enum Opcode;
    const auto [first, second, third, unused, also_unused] = node.operands;
    if (node.op == kConstant) {
      const Term value = constant(node.value());
      return std::isnan(node.value()) ? Interval::stored(value, value)
                                      : never_below_zero({value, value}, node.value() >= 0);
    }
    if (node.op == kWhere) return chosen(truths_.at(first), at(second), at(third));
    if (first == kAbsent) return anything();
    const Interval& a = at(first);
    if (second == kAbsent) return of_one(node.op, a);
    const Interval& b = at(second);
    switch (node.op) {
      case kAdd:
        return plus(a, b);
      case kSub:
        return with_jump(minus(a, b), a, second);
      case kMul:
        return first == second ? square_of(a) : product_of(a, b);
      case kTimes:
        return first == second ? square_of(a)
                               : zero_where(is_zero(a) || is_zero(b), product_of(a, b));
      case kMasked:
        return zero_where(is_zero(b), product_of(a, b));
      case kDiv:
        return quotient_of(a, b);
      case kOver:
        return zero_where(is_zero(a), quotient_of(a, b));
      case kFma:
      case kMulAdd:
        return multiply_add(node.op, a, b, at(third), first == second);
      case kPow:
        return power_of(a, b, formula_[second]);
      default:
        return of_two(node.op, a, b);
    }
  }

  Interval of_two(Opcode op, const Interval& a, const Interval& b) const {
    using enum Opcode;
    switch (op) {
      case kMin:
      case kQuickMin: {
        const Interval least = strict(quick_min(a.low, b.low), quick_min(a.high, b.high), a, b);
        return op == kMin ? least : lenient(least);
      }
      case kMax:
      case kQuickMax: {
        const Interval most = strict(quick_max(a.low, b.low), quick_max(a.high, b.high), a, b);
        return op == kMax ? most : lenient(most);
      }
      case kCopysign:
        return strict(-greatest_magnitude(a), greatest_magnitude(a), a);
      case kHypot: {
        const Interval x = magnitude_of(a);
        const Interval y = magnitude_of(b);
        return lenient(never_negative(strict(hypot(x.low, y.low), hypot(x.high, y.high), a, b)));
      }
      case kAtan2: {
        const Interval angle = widened(over_corners(op, a, b));
        const Term is_right = b.low > 0 && b.high < HUGE_VAL;
        const double half_turn = std::numbers::pi * (1 + slack_);
        return strict(where(is_right, angle.low - tiny_, -half_turn),
                      where(is_right, angle.high + tiny_, half_turn), a, b);
      }
      case kLogAddExp: {
        // What it adds to the larger operand is below 1, and errs by a few ULP of itself.
        const auto f = [op](Term x, Term y) { return apply(op, {x, y}); };
        return widened(strict(f(a.low, b.low) - slack_, f(a.high, b.high) + slack_, a, b));
      }
      case kFloorMod:
        return remainder_of(a, b);
      default:
        return anything();
    }
  }

  Interval of_one(Opcode op, const Interval& x) const {
    using enum Opcode;
    const auto f = [op](Term value) { return apply(op, {value}); };
    switch (op) {
      case kNeg:
        return negated(x);
      case kAbs:
        return magnitude_of(x);
      case kSqrt:
        return never_below_zero(
            strict(f(x.low), f(x.high), x, {}, x.is_magnitude ? Flag() : x.low < 0));
      case kSign:
      case kRint:
      case kFloor:
        return strict(f(x.low), f(x.high), x);
      case kInverseScale:
        return lenient(strict(f(x.high), f(x.low), x));
      case kExp:
      case kExp2:
      case kQuickExp2: {
        // Moving the argument holds for subnormal results too, and keeps the zeros beyond them.
        const double shift = 256 * slack_;
        const Flag is_beyond = op == kQuickExp2 ? x.high > most_quick_exponent_ : Flag();
        const Interval power =
            never_below_zero(strict(f(x.low - shift), f(x.high + shift), x, {}, is_beyond));
        return op == kQuickExp2 ? lenient(power) : power;
      }
      case kExpm1:
      case kTanh:
      case kErf:
      case kSinh:
      case kAsinh:
      case kCbrt:
        return widened(strict(f(x.low), f(x.high), x));
      case kLog:
      case kLog2:
      case kLog1p:
      case kLog10:
      case kAsin:
      case kAcosh:
      case kAtanh:
        return widened(strict(f(x.low), f(x.high), x, {}, isnan(f(x.low)) || isnan(f(x.high))));
      case kAcos:
        return widened(strict(f(x.high), f(x.low), x, {}, greatest_magnitude(x) > 1));
      case kCosh:
        return widened(strict(f(least_magnitude(x)), f(greatest_magnitude(x)), x));
      case kErfc:
        // It is 0 well before 28, in float64 too.
        return never_negative(strict(f(x.high), f(x.low), x), x.low > 28);
      case kTan:
        return widened(strict(f(x.low), f(x.high), x, {}, greatest_magnitude(x) > 1.57));
      case kSin:
      case kCos: {
        // The slope is at most 1.
        const Term middle = (0.5 * x.low) + (0.5 * x.high);
        const Term change = quick_max(x.high - middle, middle - x.low);
        const Term reach = change + ((change + abs(f(middle))) * slack_);
        return strict(quick_max(f(middle) - reach, -1 - slack_),
                      quick_min(f(middle) + reach, 1 + slack_), x, {},
                      !isfinite(greatest_magnitude(x)));
      }
      default:
        return anything();
    }
  }

  Interval anything() const { return {constant(-HUGE_VAL), constant(HUGE_VAL), !never()}; }

  Interval widened(Interval x) const {
    x.low = quick_min(x.low, largest_) * where(x.low > 0, 1 - slack_, 1 + slack_);
    x.high = quick_max(x.high, -largest_) * where(x.high > 0, 1 + slack_, 1 - slack_);
    return x;
  }

  // As `widened`, with room for the few digits of a subnormal result. Where `is_exact`, it is 0.
  Interval never_negative(const Interval& x, const Flag& is_exact = {}) const {
    Interval wide = widened(x);
    wide.low = quick_max(wide.low - tiny_, 0);
    wide.high = wide.high + (is_exact ? where(*is_exact, 0, tiny_) : tiny_);
    return never_below_zero(wide);
  }

  Interval power_of(const Interval& base, const Interval& exponent, const Node& written) const {
    const bool is_whole = written.op == Opcode::kConstant && std::abs(written.value()) < 0x1p24 &&
                          std::rint(written.value()) == written.value();
    const bool is_even = is_whole && std::fmod(written.value(), 2) == 0;
    const Interval size = is_whole ? magnitude_of(base) : base;
    Interval power = lenient(never_negative(over_corners(Opcode::kPow, size, exponent),
                                            size.high == 0 && exponent.low > 0));
    // A base of -0 may give -inf.
    const Term is_positive = base.low > 0 || (base.low >= 0 && exponent.low > 0);
    if (!is_whole) power.is_unknown = any_of({power.is_unknown, !is_positive});
    if (!is_whole || is_even || (base.is_magnitude && written.value() > 0)) return power;
    power.low = where(is_positive, power.low, -power.high);
    power.is_magnitude = false;
    return power;
  }

  // Within one period the remainder rises.
  static Interval remainder_of(const Interval& a, const Interval& b) {
    const Term low = apply(Opcode::kFloorMod, {a.low, b.low});
    const Term high = apply(Opcode::kFloorMod, {a.high, b.low});
    const Term rises = b.low == b.high && a.high - a.low < 0.5 * b.low && low <= high;
    return strict(where(rises, low, 0), where(rises, high, b.high), a, b,
                  !(b.low > 0 && isfinite(greatest_magnitude(a))));
  }

  // `a - period * rint(...)` jumps from one side of 0 to the other where the whole number changes.
  Interval with_jump(Interval difference, const Interval& a, Id subtracted) const {
    const auto is_whole = [&](Id id) {
      return formula_[id].op == Opcode::kRint || formula_[id].op == Opcode::kFloor;
    };
    Id whole = subtracted;
    Id factor = kAbsent;
    if (const Node product = formula_[subtracted]; product.op == Opcode::kMul) {
      whole = product.operands[0];
      factor = product.operands[1];
      if (!is_whole(whole)) std::swap(whole, factor);
    }
    // Nothing is known below a node that was given.
    if (!is_whole(whole) || !numbers_.contains(whole) ||
        (factor != kAbsent && !numbers_.contains(factor)))
      return difference;
    const Interval period = factor != kAbsent ? at(factor) : Interval{constant(1), constant(1)};
    const Interval& turns = at(whole);
    const auto least_with = [&](Term turn) {
      return least_magnitude(minus(a, product_of(period, {turn, turn})));
    };
    difference.gap = where(turns.high - turns.low <= 1,
                           quick_min(least_with(turns.low), least_with(turns.high)), 0);
    return difference;
  }

  const Graph& formula_;
  Graph& to_;
  /// Far above the relative error of any elementary function.
  double slack_;
  double tiny_;
  double largest_;
  double most_quick_exponent_;
  std::unordered_map<Id, Interval> numbers_;
  std::unordered_map<Id, Truth> truths_;
};

}  // namespace

Interval Interval::stored(Term low, Term high) {
  return {low,        high,         low.id() == high.id() ? isnan(low) : isnan(low + high),
          isnan(low), std::nullopt, false,
          true};
}

std::vector<Interval> bound(const Graph& formula, Items<Id> roots,
                            const std::unordered_map<Id, Interval>& given, Graph& to,
                            bool is_double) {
  Bounder bounder(formula, to, is_double);
  for (const Id id : formula.below(roots, [&](Id one) { return given.contains(one); }))
    given.contains(id) ? bounder.give(id, given.at(id)) : bounder.add(id);
  return mapped(roots, [&](Id root) { return bounder.at(root); });
}

}  // namespace lanefold::detail::graph
