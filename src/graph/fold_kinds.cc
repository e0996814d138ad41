#include "graph/fold_kinds.h"

#include <limits>

#include "lanefold/detail/core/long_sum.h"
#include "lanefold/detail/expr/reducers.h"

namespace lanefold::detail::graph {
namespace {

struct Compensated {
  Term high;
  Term low;

  Compensated operator*(Term factor) const { return {high * factor, low * factor}; }
  Compensated operator+(const Compensated& other) const {
    const Term sum = high + other.high;
    return {sum, (low + other.low) + rounded_away(high, other.high, sum)};
  }
  Term value() const { return where(isfinite(high), high + low, high); }
};

// The two factors of a term, which are both 0 where it must add nothing.
std::pair<Term, Term> guarded(Term a, Term b, Opcode product, const StepTerms& terms, int column) {
  if (!terms.keeps) return {a, b};
  Term keeps = (*terms.keeps)[column];
  if (product == Opcode::kTimes) keeps = keeps && a != 0;
  if (product != Opcode::kMul) keeps = keeps && b != 0;
  return {where(keeps, a, 0), where(keeps, b, 0)};
}

double largest_float(bool is_double) {
  return is_double ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max();
}

// Infinity, if the sum is NaN, since nothing can change it then.
Term limit_of_sum(Term sum, Term limit, double largest) {
  return where(isnan(sum), HUGE_VAL, quick_min(largest, limit));
}

// The magnitude of a term, written with those of its factors, whose intervals take less work.
Term magnitude_by_factors(Term term) {
  using enum Opcode;
  Graph& graph = term.graph();
  const auto is_factor = [](const Node& node, int operand) {
    const Opcode op = unguarded(node.op);
    const bool is_product = op == kMul || op == kDiv || op == kNeg;
    return node.varies_by_pair() && (is_product || (op == kWhere && operand > 0));
  };
  std::unordered_map<Id, Id> sizes;
  for (const Id id : graph.below({term.id()}, nullptr, is_factor)) {
    Node node = graph[id];
    bool has_factors = false;
    for (int i = 0; i < 3 && node.operands[i] != kAbsent; ++i) {
      if (!is_factor(node, i)) continue;
      node.operands[i] = sizes.at(node.operands[i]);
      has_factors = true;
    }
    sizes[id] = !has_factors      ? graph.apply(kAbs, {id})
                : node.op == kNeg ? node.operands[0]
                                  : graph.like(node, node.operands);
  }
  return {graph, sizes.at(term.id())};
}

// States: the sums, and then the same sums scaled down, which only the careful step computes.
// Totals: the high parts, the low parts, and the units. A unit drops once a block's sum is huge, so
// nothing overflows on the way to a result that fits.
class Sum : public FoldKind {
 public:
  Sum(size_t sums, bool is_double)
      : huge_(is_double ? 0x1p960 : 0x1p96), largest_(largest_float(is_double)) {
    first_limit = 0;
    checked = sums;
    first_state.assign(2 * sums, 0);
    first_total.assign(2 * sums, 0);
    first_total.resize(3 * sums, 1);
  }

  Terms step(FoldWriter& writer, const Terms& state, const StepTerms& terms) const override {
    Terms next = state;
    for (size_t i = 0; i < checked; ++i) {
      const auto& [first, second, product] = terms.summands[i];
      const Several a = writer.of_pairs(first);
      const Several b = second != kAbsent ? writer.of_pairs(second) : a;
      for (int column = 0; column < kColumnsAtOnce; ++column) {
        const auto [x, y] = guarded(a[column], b[column], product, terms, column);
        next[i] = second != kAbsent ? mul_add(x, y, next[i]) : next[i] + x;
        Term& scaled = next[checked + i];
        if (terms.keeps)
          scaled = second != kAbsent ? mul_add(x * kSmallUnit, y, scaled)
                                     : mul_add(x, kSmallUnit, scaled);
      }
    }
    return next;
  }

  Terms as_total(FoldWriter& writer, const Terms& state) const override {
    Terms total(3 * checked, writer.constant(0));
    for (size_t i = 0; i < checked; ++i) {
      const Term unit = total[(2 * checked) + i] = where(abs(state[i]) < huge_, 1, kSmallUnit);
      total[i] = where(isfinite(state[i]), state[i] * unit, state[checked + i]);
    }
    return total;
  }

  Terms merge(FoldWriter& /*writer*/, const Terms& earlier, const Terms& later) const override {
    Terms total = earlier;
    for (size_t i = 0; i < checked; ++i) {
      const size_t low = checked + i;
      const size_t unit = low + checked;
      total[unit] = quick_min(earlier[unit], later[unit]);
      const auto in_unit = [&](const Terms& one) {
        return Compensated{one[i], one[low]} * where(one[unit] == total[unit], 1, kSmallUnit);
      };
      const Compensated first = in_unit(earlier);
      const Compensated sum = first + in_unit(later);
      total[i] = sum.high;
      total[low] = sum.low;
    }
    return total;
  }

  Closed close(const Terms& total) const override {
    Closed closed;
    for (size_t i = 0; i < checked; ++i)
      closed.sums.push_back(
          {Compensated{total[i], total[checked + i]}.value(), total[(2 * checked) + i]});
    return closed;
  }

  Terms scores(Graph& unrolled, const StepTerms& terms) const override {
    return mapped(terms.summands, [&](const Summand& summand) {
      const auto [a, b, product] = summand;
      return magnitude_by_factors({unrolled, b != kAbsent ? unrolled.apply(product, {a, b}) : a});
    });
  }

  // No part of a sum is larger than the sum of all the magnitudes.
  Terms limits(const Terms& total, const Allowance& allowance,
               const OfRow& /*of_row*/) const override {
    Terms all;
    for (size_t i = 0; i < checked; ++i)
      all.push_back(
          limit_of_sum(total[i], quick_min(abs(total[i]), largest_) * allowance.share, largest_));
    return all;
  }

 private:
  static constexpr double kSmallUnit = 0x1p-48;
  double huge_;
  double largest_;
};

// States: the key and its place. Totals: the key, its place and its block. Ties go to the earlier
// column, and NaN goes last. For the careful step, columns of one block number may come in any
// order.
class Least : public FoldKind {
 public:
  explicit Least(bool is_double) : largest_(largest_float(is_double)) {
    first_state = {NAN, -1};
    first_total = {NAN, -1, 0};
  }

  Terms step(FoldWriter& writer, const Terms& state, const StepTerms& terms) const override {
    Terms next = state;
    const Several keys = writer.of_pairs(terms.key);
    for (int column = 0; column < kColumnsAtOnce; ++column) {
      Term wins = beats(keys[column], next);
      if (terms.keeps) {
        const Term is_first = ties(keys[column], next[0]) && writer.place(column) < next[1];
        wins = (wins || is_first) && (*terms.keeps)[column];
      }
      if (terms.counts != kAbsent) wins = wins && writer.of_pairs(terms.counts)[column];
      next = {where(wins, keys[column], next[0]), where(wins, writer.place(column), next[1])};
    }
    return next;
  }

  Terms as_total(FoldWriter& writer, const Terms& state) const override {
    return {state[0], state[1], writer.input(FoldCode::kBlock)};
  }

  Terms merge(FoldWriter& /*writer*/, const Terms& earlier, const Terms& later) const override {
    const Term is_first =
        ties(later[0], earlier[0]) && later[1] < earlier[1] && later[2] == earlier[2];
    const Term wins = (beats(later[0], earlier) || is_first) && later[1] >= 0;
    Terms total;
    for (size_t i = 0; i < earlier.size(); ++i) total.push_back(where(wins, later[i], earlier[i]));
    return total;
  }

  Closed close(const Terms& total) const override {
    return {.others = {where(total[1] < 0, HUGE_VAL, total[0]), 0, 0},
            .index = {total[2], total[1]}};
  }

  // Even the worst key beats no key. But without a condition a row has one from the first two
  // columns, and a later NaN can never win.
  Terms scores(Graph& unrolled, const StepTerms& terms) const override {
    const Term key(unrolled, terms.key);
    const Term score = where(isnan(key), terms.counts != kAbsent ? -largest_ : -HUGE_VAL,
                             where(key == HUGE_VAL, -largest_, max(-key, -largest_ / 2)));
    return {terms.counts != kAbsent ? where({unrolled, terms.counts}, score, -HUGE_VAL) : score};
  }

  // A little below the winner's score, if an equal key may be of an earlier column.
  Terms limits(const Terms& total, const Allowance& allowance,
               const OfRow& /*of_row*/) const override {
    const Term score = quick_min(largest_, -total[0]);
    const Term below =
        (abs(score) * (largest_ > std::numeric_limits<float>::max() ? 0x1p-50 : 0x1p-21)) +
        (1 / largest_);
    return {where(total[1] <= allowance.earliest, max(score, -largest_), score - below)};
  }

 private:
  static Term ties(Term a, Term b) { return a == b || (isnan(a) && isnan(b)); }
  static Term beats(Term key, const Terms& best) {
    return (!(best[0] <= key) && !isnan(key)) || best[1] < 0;
  }

  double largest_;
};

// States: the total weight, the sums, the reference and its low part. Totals: the states, and then
// the low parts of the total weight and the sums.
class Soft : public FoldKind {
 public:
  Soft(size_t sums, Id rate, bool is_double) : rate_(rate), is_double_(is_double) {
    checked = sums + 1;
    first_state.assign(checked, 0);
    // The reference starts at the largest float: an infinite key less infinity would be NaN.
    first_state.insert(first_state.end(), {largest_float(is_double), 0});
    first_total = first_state;
    first_total.resize(first_state.size() + checked, 0);
  }

  Terms step(FoldWriter& writer, const Terms& state, const StepTerms& terms) const override {
    Terms next = state;
    const Several weights = weigh(writer, next, terms);
    const Term rescale = next[0];
    Several factors = weights;
    next[0] = state[0] * rescale;
    for (const Term& weight : weights) next[0] = next[0] + weight;
    for (int column = 0; column < kColumnsAtOnce && terms.common != kAbsent; ++column) {
      factors[column] = apply(terms.keeps ? Opcode::kTimes : Opcode::kMul,
                              {weights[column], writer.of_pairs(terms.common)[column]});
    }
    for (size_t i = 1; i < checked; ++i) {
      const Several values = writer.of_pairs(terms.summands[i - 1].a);
      next[i] = state[i] * rescale;
      for (int column = 0; column < kColumnsAtOnce; ++column) {
        const auto [x, y] = guarded(factors[column], values[column], Opcode::kTimes, terms, column);
        next[i] = mul_add(x, y, next[i]);
      }
    }
    return next;
  }

  Terms as_total(FoldWriter& writer, const Terms& state) const override {
    Terms total = state;
    total.resize(first_total.size(), writer.constant(0));
    return total;
  }

  // The reference moves only to a key of over twice its weight, since each move rounds the total.
  Terms merge(FoldWriter& writer, const Terms& earlier, const Terms& later) const override {
    const size_t low = checked + 1;
    const Term rise = ((above(later[checked], earlier[checked]) + later[low]) - earlier[low]) *
                      writer.of_row(rate_);
    const auto merged = soft_merge(rise, 1, graph::quick_exp2);
    Terms total = earlier;
    for (size_t i = 0; i < checked; ++i) {
      const Compensated sum = merged.sum(Compensated{earlier[i], earlier[low + 1 + i]},
                                         Compensated{later[i], later[low + 1 + i]});
      total[i] = sum.high;
      total[low + 1 + i] = sum.low;
    }
    for (const size_t i : {checked, low}) total[i] = merged.reference(earlier[i], later[i]);
    return total;
  }

  Closed close(const Terms& total) const override {
    const auto value = [&](size_t i) {
      return Compensated{total[i], total[checked + 2 + i]}.value();
    };
    Closed closed{.others = {total[checked], total[checked + 1], value(0)}};
    for (size_t i = 1; i < checked; ++i) closed.sums.push_back({value(i), 1});
    return closed;
  }

  // Scores and limits are logarithms, in the units of the key, so no temperature overflows them.
  Terms scores(Graph& unrolled, const StepTerms& terms) const override {
    const Term of_weight = -Term(unrolled, terms.key);
    Terms all = {of_weight};
    for (const Summand& summand : terms.summands) {
      Term value(unrolled, summand.a);
      if (terms.common != kAbsent) value = times(value, {unrolled, terms.common});
      const Term size = max(abs(value), is_double_ ? std::numeric_limits<double>::min()
                                                   : std::numeric_limits<float>::min());
      all.push_back(where(value == 0 || of_weight == -HUGE_VAL, -HUGE_VAL,
                          of_weight - (log2(size) / Term(unrolled, rate_))));
    }
    return all;
  }

  // A sum of 0 counts as half the least subnormal. The slack covers the low parts of the keys.
  Terms limits(const Terms& total, const Allowance& allowance, const OfRow& of_row) const override {
    const Term reference = total[checked];
    Terms all;
    for (size_t i = 0; i < checked; ++i) {
      const Term size = max(log2(abs(total[i])), is_double_ ? -1075 : -150);
      const Term excess =
          (min(size, is_double_ ? 1024 : 128) + log2(allowance.share)) / of_row(rate_);
      const Term slack = (abs(reference) + abs(excess)) * (is_double_ ? 0x1p-49 : 0x1p-20);
      all.push_back(
          limit_of_sum(total[i], -((reference + excess) + slack), largest_float(is_double_)));
    }
    return all;
  }

 private:
  // Gives the columns' weights. It puts the new reference in `state`, and in `state[0]` the factor
  // that rescales the sums so far.
  Several weigh(FoldWriter& writer, Terms& state, const StepTerms& terms) const {
    Several keys = writer.of_pairs(terms.key);
    for (int column = 0; column < kColumnsAtOnce && terms.keeps; ++column)
      keys[column] = where((*terms.keeps)[column], keys[column], HUGE_VAL);
    // The old reference is weighed as one more key.
    keys.push_back(state[checked]);
    const auto least_of = [](const Several& all) {
      const Term first = quick_min(all[0], all[1]);
      return quick_min(quick_min(first, quick_min(all[2], all[3])), all[4]);
    };
    static_assert(kColumnsAtOnce == 4);
    const Term reference = state[checked] = least_of(keys);
    for (Term& key : keys) key = terms.keeps ? above(key, reference) : key - reference;
    if (terms.key_low != kAbsent) {
      Several lows = writer.of_pairs(terms.key_low);
      lows.push_back(state[checked + 1]);
      for (size_t i = 0; i < keys.size(); ++i) keys[i] = keys[i] + lows[i];
      const Term low = state[checked + 1] = least_of(keys);
      for (Term& key : keys) key = key - low;
    }
    const Term rate = writer.of_row(rate_);
    for (Term& key : keys) key = key * rate;
    for (Term& key : keys) key = quick_exp2(key);
    state[0] = keys.back();
    keys.pop_back();
    return keys;
  }

  Id rate_;
  bool is_double_;
};

}  // namespace

std::unique_ptr<FoldKind> fold_kind(const FoldRecipe& recipe, size_t sums, Id rate,
                                    bool is_double) {
  if (recipe.kind == FoldRecipe::Kind::kSum) return std::make_unique<Sum>(sums, is_double);
  if (recipe.kind == FoldRecipe::Kind::kLeast) return std::make_unique<Least>(is_double);
  return std::make_unique<Soft>(sums, rate, is_double);
}

}  // namespace lanefold::detail::graph
