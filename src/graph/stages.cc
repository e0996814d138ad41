#include "graph/stages.h"

#include <functional>
#include <map>

#include "graph/term.h"

namespace lanefold::detail::graph {
namespace {

constexpr AxisMask kAllAxes = kRows | kColumns | kFeatures;
// These leave room for the results, and for a reduction's mask.
constexpr size_t kMostMapInputs = kMaxOperands - 1;
constexpr size_t kMostTermInputs = kMaxStepOperands - kMaxStates - 1;

using Ids = std::vector<Id>;

Ids united(const Ids& a, const Ids& b) {
  Ids both;
  std::ranges::set_union(a, b, std::back_inserter(both));
  return both;
}

// Copies a formula's values, without their surrogates, and notes which stored nodes each one reads.
class Cutter {
 public:
  Staged cut(const Graph& from, Items<Id> results) && {
    std::vector<bool> is_needed(from.size());
    for (const Id result : results) is_needed[result] = true;
    for (Id id = from.size() - 1; id >= 0; --id) {
      for (const Id operand : operands_of(from[id])) {
        is_needed[operand] = is_needed[operand] || is_needed[id];
        if (from[id].op == Opcode::kDerivedAs) break;
      }
    }
    Ids copies(from.size(), kAbsent);
    for (Id id = 0; id < from.size(); ++id) {
      if (is_needed[id]) copies[id] = copy(from, from[id], copies);
    }
    for (const Id result : results) staged_.results.push_back(copies[result]);
    note_new_nodes();
    list_stages();
    return std::move(staged_);
  }

 private:
  Id copy(const Graph& from, Node node, const Ids& copies) {
    int64_t length = 0;
    for (Id& operand : node.operands) {
      if (operand == kAbsent) continue;
      length = std::max(length, from[operand].span.length);
      operand = copies[operand];
    }
    if (node.op == Opcode::kDerivedAs) return node.operands[0];
    if (!node.is_reduction()) return graph_.like(node, node.operands);
    const bool is_gradient = node.op == Opcode::kSum && node.payload != kFeatures &&
                             graph_[node.operands[0]].axes == kAllAxes;
    return is_gradient ? quick_then_careful(node, length) : reduction(node, length);
  }

  // With plain products and quotients for those of the chain rule, wherever the loop computes them.
  Id without_guards(Id term) {
    const auto is_outside = [&](Id id) { return graph_[id].axes != kAllAxes; };
    std::unordered_map<Id, Id> plain = {{kAbsent, kAbsent}};
    for (const Id id : graph_.below({term}, is_outside)) {
      Node node = graph_[id];
      node.op = node.op == Opcode::kTimes  ? Opcode::kMul
                : node.op == Opcode::kOver ? Opcode::kDiv
                                           : node.op;
      for (Id& operand : node.operands) operand = is_outside(id) ? kAbsent : plain[operand];
      plain[id] = is_outside(id) ? id : graph_.like(node, node.operands);
    }
    return plain[term];
  }

  // Letting a factor of 0 win would take most of a gradient's time, and changes only sums that are
  // otherwise NaN. So just those are done again. Both ways round alike.
  Id quick_then_careful(const Node& model, int64_t length) {
    const Term term(graph_, model.operands[0]);
    const bool is_negated = graph_[term.id()].op == Opcode::kNeg;
    const Node product = graph_[is_negated ? graph_[term.id()].operands[0] : term.id()];
    Node quick = model;
    Node careful = model;
    quick.operands[0] = without_guards(term.id());
    if (quick == model) return reduction(model, length);
    if (product.op == Opcode::kTimes) {
      const Term a(graph_, product.operands[0]);
      const Term b(graph_, product.operands[1]);
      const Term is_zero = a == 0 || b == 0;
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

  // A sum of too many different things becomes a sum of sums.
  Id reduction(const Node& model, int64_t length) {
    const auto axis = static_cast<Axis>(model.payload);
    std::map<Id, Id, std::greater<>> sums = {{model.operands[0], kAbsent}};
    for (auto& [term, sum] : sums) {
      sum = graph_.reduce(model.op, axis, term, length, model.operands[1],
                          model.operands[kWhereNeeded]);
      note_new_nodes();
      if (reads_[sum].size() <= kMostTermInputs || model.op != Opcode::kSum ||
          graph_[term].op != Opcode::kAdd)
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

  // Reading it would cost as much as computing it.
  bool is_light(Id id) const {
    const Node node = graph_[id];
    const Opcode op = node.op;
    const bool is_simple = op == Opcode::kNeg || op == Opcode::kAbs || op == Opcode::kNot ||
                           (op >= Opcode::kEqual && op <= Opcode::kLessEqual);
    return is_simple && std::ranges::all_of(operands_of(node), [&](Id operand) {
             return !graph_[operand].reads_memory || is_stored_[operand] ||
                    (op == Opcode::kNot && is_light(operand));
           });
  }

  // What a kernel over the axes `domain` reads to have this value.
  Ids reads_for(Id id, AxisMask domain) {
    if (!graph_[id].reads_memory) return {};
    if (graph_[id].axes != domain && !is_light(id)) is_stored_[id] = true;
    return is_stored_[id] ? Ids{id} : reads_[id];
  }

  // For a term that would read too many stored values, and so computes more of them in its loop.
  Ids fewer_reads(const Node& reduction) const {
    const Ids terms = {reduction.operands[0],
                       reduction.operands[reduction.op == Opcode::kDot ? 1 : 0]};
    Ids reads;
    for (const bool stores_numbers : {true, false}) {
      const auto is_read = [&](Id id) {
        const Node node = graph_[id];
        const bool must_be =
            node.op == Opcode::kInput || !node.is_elementwise() || is_euclidean(graph_, id);
        return node.reads_memory && (must_be || (stores_numbers && !node.has(kFeatures)));
      };
      reads = graph_.below(terms, is_read);
      std::erase_if(reads, std::not_fn(is_read));
      if (reads.size() <= kMostTermInputs) break;
    }
    return reads;
  }

  Ids reads_of(Id id) {
    const Node node = graph_[id];
    if (node.op == Opcode::kInput) return {};
    if (is_euclidean(graph_, id) && node.op == Opcode::kSqrt) return reads_[node.operands[0]];
    const auto operands = operands_of(node);
    if (is_euclidean(graph_, id) || node.op >= Opcode::kTransform)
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
      if (domain == kAllAxes) {
        if (node.is_reduction() && reads.size() > kMostTermInputs) return fewer_reads(node);
        reads.resize(std::min(reads.size(), kMostTermInputs + 1));  // That is enough to tell.
        return reads;
      }
      if (reads.size() <= kMostMapInputs) return reads;
      is_stored_[widest.second] = true;
    }
  }

  void note_new_nodes() {
    for (Id id = static_cast<Id>(reads_.size()); id < graph_.size(); ++id) {
      const Node node = graph_[id];
      reads_.push_back(reads_of(id));
      is_stored_.push_back(node.op == Opcode::kInput
                               ? node.reads_memory
                               : !node.is_elementwise() || is_euclidean(graph_, id));
    }
  }

  Id mask_of(Id id) const {
    return graph_[id].is_reduction() ? graph_[id].operands[kWhereNeeded] : kAbsent;
  }

  // Reductions that read the same values in the same loop share one.
  bool joins(Stage& stage, Id id) const {
    const Node node = graph_[id];
    const Node first = graph_[stage.outputs[0]];
    const auto is_plain = [](const Node& one) {
      return one.is_reduction() && one.op != Opcode::kSquaredDistance;
    };
    const auto length_of = [&](const Node& one) {
      return std::max(graph_[one.operands[0]].span.length,
                      one.op == Opcode::kDot ? graph_[one.operands[1]].span.length : 0);
    };
    if (!is_plain(node) || !is_plain(first) || node.axes != first.axes ||
        node.payload != first.payload || length_of(node) != length_of(first) ||
        mask_of(id) != mask_of(stage.outputs[0]))
      return false;
    Ids both = united(stage.inputs, reads_[id]);
    if (stage.outputs.size() == kMaxStates || both.size() > kMostTermInputs ||
        both.size() == stage.inputs.size() + reads_[id].size())
      return false;
    stage.inputs = std::move(both);
    stage.outputs.push_back(id);
    return true;
  }

  std::vector<Stage> parts_of(Id reduction) const {
    const Ids& inputs = reads_[reduction];
    if (inputs.size() <= kMostTermInputs) return {};
    const auto is_input = [&](Id id) { return std::ranges::binary_search(inputs, id); };
    const Node node = graph_[reduction];
    Ids factors = {node.operands[0]};
    if (node.op == Opcode::kDot && node.operands[1] != factors[0])
      factors.push_back(node.operands[1]);
    std::vector<Stage> parts;
    std::unordered_map<Id, Ids> reads;
    const auto store = [&](Id id) { parts.push_back({std::exchange(reads[id], {id}), {id}}); };
    for (const Id id : graph_.below(factors, is_input)) {
      const auto operands = operands_of(graph_[id]);
      Ids& own = reads[id] = is_input(id) ? Ids{id} : Ids{};
      while (!is_input(id)) {
        own.clear();
        for (const Id operand : operands) own = united(own, reads[operand]);
        if (own.size() <= kMostMapInputs) break;
        store(*std::ranges::max_element(operands, {}, [&](Id one) { return reads[one].size(); }));
      }
    }
    std::ranges::for_each(factors, store);
    return parts;
  }

  void list_stages() {
    const auto needs = [&](Id id) {
      return mask_of(id) == kAbsent ? reads_[id] : united(reads_[id], {mask_of(id)});
    };
    std::vector<bool> is_needed(graph_.size());
    for (const Id result : staged_.results) is_needed[result] = true;
    for (Id id = graph_.size() - 1; id >= 0; --id) {
      for (const Id input : is_needed[id] ? needs(id) : Ids{}) is_needed[input] = true;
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
        stages.push_back({reads_[id], {id}, parts_of(id)});
    }
    for (auto& [level, stages] : by_level)
      std::ranges::move(stages, std::back_inserter(staged_.stages));
  }

  Staged staged_;
  Graph& graph_ = staged_.graph;
  std::vector<Ids> reads_;
  std::vector<bool> is_stored_;
};

}  // namespace

bool is_euclidean(const Graph& graph, Id id) {
  const Node node = graph[id];
  return graph[node.op == Opcode::kSqrt ? node.operands[0] : id].op == Opcode::kSquaredDistance;
}

int64_t values_in_parts(const Graph& graph, const Stage& stage) {
  int64_t features = 1;
  for (const Id id : stage.inputs) features = std::max(features, graph[id].span.length);
  return std::ssize(stage.parts) * features;
}

Staged cut_into_stages(const Graph& graph, Items<Id> results) {
  return Cutter().cut(graph, results);
}

}  // namespace lanefold::detail::graph
