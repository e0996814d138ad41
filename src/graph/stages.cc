#include "graph/stages.h"

#include <functional>
#include <map>

#include "core/message.h"
#include "core/threads/run_context.h"
#include "graph/term.h"

namespace lanefold::detail::graph {
namespace {

constexpr AxisMask kAllAxes = kRows | kColumns | kFeatures;
// These leave room for the results, and for a reduction's mask.
constexpr size_t kMostMapInputs = kMaxOperands - 1;
constexpr size_t kMostTermInputs = kMaxStepOperands - kMaxStates - 1;

// Kernels repeat what they do not store, so together they can be far longer than their formula.
// Beyond its steps, each takes about as long to plan as kStepsPerKernel.
constexpr int64_t kMostSteps = 1'000'000;
constexpr int64_t kStepsPerKernel = 50;

using Ids = std::vector<Id>;

Ids united(const Ids& a, const Ids& b) {
  Ids both;
  std::ranges::set_union(a, b, std::back_inserter(both));
  return both;
}

// Keeps one read more than a term may have, which is enough to tell that it has too many.
Ids capped(Ids reads) {
  reads.resize(std::min(reads.size(), kMostTermInputs + 1));
  return reads;
}

// Copies a formula's values, without their surrogates, and notes which stored nodes each one reads.
class Cutter {
 public:
  explicit Cutter(bool joins_sides) : joins_sides_(joins_sides) {}

  Staged cut(const Graph& from, Items<Id> results) && {
    const auto gives_value = [](const Node& node, int operand) {
      return node.op != Opcode::kDerivedAs || operand == 0;
    };
    Ids copies(from.size(), kAbsent);
    for (const Id id : from.below(results, nullptr, gives_value))
      copies[id] = copy(from, from[id], copies);
    for (const Id result : results) staged_.results.push_back(copies[result]);
    note_new_nodes();
    list_stages();
    return std::move(staged_);
  }

 private:
  Id copy(const Graph& from, Node node, const Ids& copies) {
    const int64_t length = from.longest_of(operands_of(node));
    node.operands = replaced_operands(node, [&](Id id) { return copies[id]; });
    if (node.op == Opcode::kDerivedAs) return node.operands[0];
    if (!node.is_reduction()) return graph_.like(node, node.operands);
    const bool is_gradient = node.op == Opcode::kSum && node.payload != kFeatures &&
                             graph_[node.operands[0]].axes == kAllAxes;
    if (!is_gradient) return reduction(node, length);
    const Id tuned = as_euclidean_slope(graph_, node);
    return tuned != kAbsent ? tuned : quick_then_careful(node, length);
  }

  // The term with plain products and quotients in place of the guarded ones of the chain rule,
  // wherever the inner loop computes them.
  Id without_guards(Id term) {
    const auto is_known = [&](Id id) { return graph_[id].axes != kAllAxes || plain_.contains(id); };
    const auto plain = [&](Id id) { return plain_.contains(id) ? plain_[id] : id; };
    for (const Id id : graph_.below({term}, is_known)) {
      if (is_known(id)) continue;
      Node node = graph_[id];
      node.op = unguarded(node.op);
      plain_[id] = graph_.like(node, replaced_operands(node, plain));
    }
    return plain(term);
  }

  // Letting a factor of 0 win would take most of a gradient's time, and changes only sums that are
  // otherwise NaN. So only the NaN sums are done again, with guards. Both ways round alike.
  Id quick_then_careful(const Node& model, int64_t length) {
    const Term term(graph_, model.operands[0]);
    const bool is_negated = graph_[term.id()].op == Opcode::kNeg;
    const Node product = graph_[is_negated ? graph_[term.id()].operands[0] : term.id()];
    Node quick = model;
    Node careful = model;
    quick.operands[0] = without_guards(term.id());
    if (quick == model) return reduction(model, length);
    if (product.op == Opcode::kTimes || product.op == Opcode::kMasked) {
      const Term a(graph_, product.operands[0]);
      const Term b(graph_, product.operands[1]);
      const Term is_zero = product.op == Opcode::kTimes ? a == 0 || b == 0 : b == 0;
      quick.op = careful.op = Opcode::kDot;
      quick.operands = {without_guards(a.id()), without_guards(b.id()), kAbsent, kAbsent, kAbsent};
      careful.operands = {where(is_zero, 0, a).id(), where(is_zero, 0, b).id(), kAbsent, kAbsent,
                          kAbsent};
    }
    const Term first(graph_, reduction(quick, length));
    careful.operands[kWhereNeeded] = isnan(first).id();
    const Term total = where(isnan(first), {graph_, reduction(careful, length)}, first);
    return (is_negated && quick.op == Opcode::kDot ? 0 - total : total).id();
  }

  // A sum of too many different things becomes a sum of sums, as long as that yields one that fits.
  Id reduction(const Node& model, int64_t length) {
    const auto axis = static_cast<Axis>(model.payload);
    std::map<Id, Id, std::greater<>> sums = {{model.operands[0], kAbsent}};
    for (auto& [term, sum] : sums) {
      sum = graph_.reduce(model.op, axis, term, length, model.operands[1],
                          model.operands[kWhereNeeded]);
      note_new_nodes();
      if (reads_[sum].size() <= kMostTermInputs || model.op != Opcode::kSum ||
          graph_[term].op != Opcode::kAdd ||
          std::ranges::all_of(operands_of(graph_[term]), [&](Id part) {
            return fewer_reads({part, part}).size() > kMostTermInputs;
          }))
        continue;
      sum = kAbsent;
      for (const Id part : operands_of(graph_[term])) sums.try_emplace(part, kAbsent);
    }
    for (auto place = sums.rbegin(); place != sums.rend(); ++place) {
      const auto parts = graph_[place->first].operands;
      if (place->second == kAbsent)
        place->second = graph_.apply(Opcode::kAdd, {sums[parts[0]], sums[parts[1]]});
    }
    return sums.begin()->second;
  }

  // Whether reading the node from memory would cost as much as computing it again.
  bool is_light(Id id) const {
    const Node node = graph_[id];
    const Opcode op = node.op;
    const bool is_simple =
        op == Opcode::kNeg || op == Opcode::kAbs || op == Opcode::kNot || is_comparison(op);
    return is_simple && std::ranges::all_of(operands_of(node), [&](Id operand) {
             return !graph_[operand].reads_memory || is_stored_[operand] ||
                    ((op == Opcode::kNot || graph_[operand].op == Opcode::kNeg) &&
                     is_light(operand));
           });
  }

  // The stored nodes that a kernel over the axes `domain` reads to get the value of `id`.
  Ids reads_for(Id id, AxisMask domain) {
    if (!graph_[id].reads_memory) return {};
    if (graph_[id].axes != domain && !is_light(id)) is_stored_[id] = true;
    return is_stored_[id] ? Ids{id} : reads_[id];
  }

  // For a term that would read too many stored values, and so computes more of them in its loop.
  Ids fewer_reads(const Ids& factors) const {
    Ids reads;
    for (const std::vector<Ids>& known : fewer_reads_) {
      reads = capped(united(known[factors[0]], known[factors[1]]));
      if (reads.size() <= kMostTermInputs) break;
    }
    return reads;
  }

  Ids fewer_reads_of(Id id, bool stores_numbers) const {
    const Node node = graph_[id];
    const bool must_be_read =
        node.op == Opcode::kInput || !node.is_elementwise() || is_euclidean(graph_, id);
    if (!node.reads_memory) return {};
    if (must_be_read || (stores_numbers && !node.has(kFeatures))) return {id};
    Ids reads;
    for (const Id operand : operands_of(node))
      reads = capped(united(reads, fewer_reads_[stores_numbers ? 0 : 1][operand]));
    return reads;
  }

  // With `stores_parts`, values along all three axes are stored like any others.
  Ids reads_of(Id id, bool stores_parts = false) {
    const Node node = graph_[id];
    if (node.op == Opcode::kInput) return {};
    const Id squares = squared_distance_in(graph_, id);
    const auto operands = operands_of(squares != kAbsent ? graph_[squares] : node);
    if (squares != kAbsent || node.op == Opcode::kSquaredDistanceSlope ||
        node.op >= Opcode::kTransform)
      return {operands.begin(), operands.end()};
    const AxisMask domain = node.axes | (node.is_reduction() ? node.payload : 0);
    for (;;) {
      Ids reads;
      std::pair<size_t, Id> widest;
      for (int i = 0; i < (node.is_reduction() ? kWhereNeeded : std::ssize(node.operands)); ++i) {
        if (node.operands[i] == kAbsent) continue;
        const Ids own = reads_for(node.operands[i], domain);
        widest = std::max(widest, {own.size(), node.operands[i]});
        reads = united(reads, own);
      }
      if (domain == kAllAxes && !stores_parts)
        return node.is_reduction() && reads.size() > kMostTermInputs ? fewer_reads(factors_of(node))
                                                                     : capped(reads);
      if (reads.size() <= kMostMapInputs) return reads;
      is_stored_[widest.second] = true;
    }
  }

  void note_new_nodes() {
    for (Id id = static_cast<Id>(reads_.size()); id < graph_.size(); ++id) {
      const Node node = graph_[id];
      fewer_reads_[0].push_back(fewer_reads_of(id, true));
      fewer_reads_[1].push_back(fewer_reads_of(id, false));
      reads_.push_back(reads_of(id));
      is_stored_.push_back(node.op == Opcode::kInput
                               ? node.reads_memory
                               : !node.is_elementwise() || is_euclidean(graph_, id));
    }
  }

  Id mask_of(Id id) const {
    return graph_[id].is_reduction() ? graph_[id].operands[kWhereNeeded] : kAbsent;
  }

  bool share_terms(const Node& one, const Node& other) const {
    const auto computed_in_loop = [&](const Node& reduction) {
      const auto is_outside = [&](Id id) { return !is_part(graph_[id]); };
      Ids ids = graph_.below(factors_of(reduction), is_outside);
      std::erase_if(ids, is_outside);
      return ids;
    };
    const Ids a = computed_in_loop(one);
    const Ids b = computed_in_loop(other);
    return united(a, b).size() < a.size() + b.size();
  }

  // Reductions that read the same values in the same loop share one.
  bool joins(Stage& stage, Id id) const {
    const Node node = graph_[id];
    const Node first = graph_[stage.outputs[0]];
    if (node.op == Opcode::kSquaredDistanceSlope && first.op == node.op &&
        first.operands == node.operands) {
      stage.outputs.push_back(id);
      return true;
    }
    const auto is_plain = [](const Node& one) {
      return one.is_reduction() && one.op != Opcode::kSquaredDistance &&
             one.op != Opcode::kSquaredDistanceSlope;
    };
    // Both sides are summed at once with the features in the lanes, which must fill them.
    const auto is_wide_side = [&](const Node& one) {
      return joins_sides_ && one.axes == (kAllAxes & ~one.payload) && one.span.length >= 24 &&
             one.operands[kWhereNeeded] == kAbsent;
    };
    const bool is_alike = (node.axes == first.axes && node.payload == first.payload) ||
                          (is_wide_side(node) && is_wide_side(first) && share_terms(node, first));
    const auto length_of = [&](const Node& one) { return graph_.longest_of(factors_of(one)); };
    if (!is_plain(node) || !is_plain(first) || !is_alike || length_of(node) != length_of(first) ||
        mask_of(id) != mask_of(stage.outputs[0]))
      return false;
    Ids both = united(stage.inputs, reads_[id]);
    if (std::ranges::any_of(both, [&](Id input) { return is_part(graph_[input]); })) return false;
    if (stage.outputs.size() == kMaxStates || both.size() > kMostTermInputs ||
        both.size() == stage.inputs.size() + reads_[id].size())
      return false;
    stage.inputs = std::move(both);
    stage.outputs.push_back(id);
    return true;
  }

  // Has the reduction read its factors from memory. All reductions share the parts.
  void cut_into_parts(Id reduction, std::vector<bool>& is_cut) {
    const Ids factors = factors_of(graph_[reduction]);
    const auto is_known = [&](Id id) { return !is_part(graph_[id]) || is_cut[id]; };
    for (const Id id : graph_.below(factors, is_known)) {
      if (!is_known(id)) reads_[id] = reads_of(id, true);
      is_cut[id] = true;
    }
    for (const Id factor : factors)
      is_stored_[factor] = is_stored_[factor] || is_part(graph_[factor]);
    reads_[reduction] = reads_of(reduction, true);
  }

  void count_steps(Id id) {
    const auto is_input = [&](Id one) { return std::ranges::binary_search(reads_[id], one); };
    const Ids roots = graph_[id].is_reduction() ? factors_of(graph_[id]) : Ids{id};
    const int64_t steps = kStepsPerKernel + std::ssize(graph_.below(roots, is_input));
    note_work(0, 64 * steps);
    steps_ += steps;
    if (steps_ > kMostSteps)
      fail<ValueError>("formula", "its kernels would have more than ", kMostSteps,
                       " steps; write it with fewer rounds of sums and slices");
  }

  void list_stages() {
    const auto needs = [&](Id id) {
      return mask_of(id) == kAbsent ? reads_[id] : united(reads_[id], {mask_of(id)});
    };
    std::vector<bool> is_needed(graph_.size());
    for (const Id result : staged_.results) is_needed[result] = true;
    std::vector<bool> is_cut(graph_.size());
    for (Id id = graph_.size() - 1; id >= 0; --id) {
      if (!is_needed[id]) continue;
      if (graph_[id].is_reduction() && reads_[id].size() > kMostTermInputs)
        cut_into_parts(id, is_cut);
      count_steps(id);
      for (const Id input : needs(id)) is_needed[input] = true;
    }
    std::vector<size_t> levels(graph_.size());
    std::map<size_t, std::vector<Stage>> by_level;
    for (Id id = 0; id < graph_.size(); ++id) {
      if (!is_needed[id] || (graph_[id].op == Opcode::kInput && graph_[id].reads_memory)) continue;
      for (const Id input : needs(id)) levels[id] = std::max(levels[id], levels[input]);
      std::vector<Stage>& stages = by_level[++levels[id]];
      // Looking at the latest few keeps the time linear.
      const auto first = stages.end() - std::min<ptrdiff_t>(std::ssize(stages), 8);
      if (std::none_of(first, stages.end(), [&](Stage& stage) { return joins(stage, id); }))
        stages.push_back({reads_[id], {id}});
    }
    for (auto& [level, stages] : by_level)
      std::ranges::move(stages, std::back_inserter(staged_.stages));
  }

  bool joins_sides_;
  Staged staged_;
  Graph& graph_ = staged_.graph;
  std::vector<Ids> reads_;
  /// Two alternatives to `reads_`: if only nodes without features are stored, and if only those
  /// are stored that must be.
  std::array<std::vector<Ids>, 2> fewer_reads_;
  std::vector<bool> is_stored_;
  std::unordered_map<Id, Id> plain_;
  int64_t steps_ = 0;
};

}  // namespace

Staged cut_into_stages(const Graph& graph, Items<Id> results, bool joins_sides) {
  return Cutter(joins_sides).cut(graph, results);
}

}  // namespace lanefold::detail::graph
