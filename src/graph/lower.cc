#include "graph/lower.h"

#include <cmath>

#include "core/threads/run_context.h"
#include "graph/whole_power.h"

namespace lanefold::detail::graph {
namespace {

class Lister {
 public:
  explicit Lister(const Graph& graph) : graph_(graph) {}

  void place(Id id, Id at) { placed_[id] = at; }

  /// `rewrite` may change each instruction.
  template <class Rewrite>
  Id list(Id root, Code& code, Rewrite rewrite) {
    for (std::vector<Id> path = {root}; !placed_.contains(root);) {
      note_work(0, 0);
      Node node = graph_[path.back()];
      const auto* const next =
          std::ranges::find_if(node.operands, [&](Id id) { return !placed_.contains(id); });
      if (next != node.operands.end()) {
        path.push_back(*next);
        continue;
      }
      for (Id& operand : node.operands) operand = placed_[operand];
      placed_[path.back()] = code.add(rewrite(node));
      path.pop_back();
    }
    return placed_[root];
  }

  /// Lists nodes in the graph's order, except that a leaf comes just before its first use.
  template <class Rewrite>
  void list_as_written(Items<Id> roots, Code& code, Rewrite rewrite) {
    for (const Id id : graph_.below(roots, [&](Id one) { return placed_.contains(one); })) {
      if (graph_[id].operands[0] != kAbsent) list(id, code, rewrite);
    }
  }

 private:
  const Graph& graph_;
  std::unordered_map<Id, Id> placed_ = {{kAbsent, kAbsent}};
};

Instruction constant(double value) {
  return {.op = Opcode::kConstant, .payload = std::bit_cast<uint64_t>(value)};
}

}  // namespace

Kernel extract(const Graph& graph, Items<Id> inputs, Items<Id> results, const Numbers& numbers,
               Order order) {
  Kernel kernel{.code = {}, .inputs = static_cast<int>(inputs.size())};
  Code& code = kernel.code;
  Lister lister(graph);
  for (size_t i = 0; i < inputs.size(); ++i) {
    Id id = code.add({.op = Opcode::kInput, .payload = i});
    if (inputs[i] == kAbsent) continue;
    if (graph[inputs[i]].is_condition)
      id = code.add({Opcode::kLess, {code.add(constant(0)), id, kAbsent, kAbsent, kAbsent}});
    lister.place(inputs[i], id);
  }
  const auto with_params = [&](const Node& node) -> Instruction {
    if (node.op != Opcode::kInput) return node;
    const double value = numbers.at(node.payload).at(node.span.start);
    if (kernel.param_count == kMaxKernelParams) return constant(value);
    kernel.params[kernel.param_count].real = value;
    return {.op = Opcode::kParam, .payload = static_cast<uint64_t>(kernel.param_count++)};
  };
  if (order == Order::kAsWritten) lister.list_as_written(results, code, with_params);
  for (const Id result : results) {
    Id id = lister.list(result, code, with_params);
    if (graph[result].is_condition) {
      const Id one = code.add(constant(1));
      id = code.add({Opcode::kWhere, {id, one, code.add(constant(0)), kAbsent, kAbsent}});
    }
    code.results.push_back(id);
  }
  return kernel;
}

Kernel kernel_giving(Items<double> values) {
  Graph graph;
  return extract(graph, {}, mapped(values, [&](double one) { return graph.constant(one); }), {});
}

Kernel extract_step(const Graph& graph, Items<Id> inputs, Items<Id> reductions,
                    const Numbers& numbers) {
  std::vector<Id> factors;
  for (const Id id : reductions)
    std::ranges::copy(factors_of(graph[id]), std::back_inserter(factors));
  Kernel kernel = extract(graph, inputs, factors, numbers);
  Code& code = kernel.code;
  factors = std::exchange(code.results, {});
  for (size_t i = 0; i < reductions.size(); ++i) {
    const Opcode op = graph[reductions[i]].op;
    const Id sum = code.add({.op = Opcode::kInput, .payload = inputs.size() + i});
    const Id term = factors[2 * i];
    const auto add = [&](Opcode step, Id a, Id b, Id c = kAbsent) {
      return code.add({step, {a, b, c, kAbsent, kAbsent}});
    };
    if (op == Opcode::kDot) {
      code.results.push_back(add(Opcode::kMulAdd, term, factors[(2 * i) + 1], sum));
    } else if (op == Opcode::kLargest && code.instructions[term].op == Opcode::kAbs) {
      // Magnitudes have no -0 to order, so each step waits for only two instructions of the last.
      code.results.push_back(add(Opcode::kWhere, add(Opcode::kEqual, term, term),
                                 add(Opcode::kQuickMax, term, sum), term));
    } else {
      code.results.push_back(add(merge_of(op), sum, term));
    }
  }
  return kernel;
}

Opcode merge_of(Opcode reduction) {
  if (reduction == Opcode::kLargest) return Opcode::kMax;
  if (reduction == Opcode::kSmallest) return Opcode::kMin;
  return reduction == Opcode::kIntegerSum ? Opcode::kIntegerAdd : Opcode::kAdd;
}

double initial_of(Opcode reduction) {
  return reduction == Opcode::kLargest ? -HUGE_VAL : reduction == Opcode::kSmallest ? HUGE_VAL : 0;
}

Code lower(const Code& code, bool is_double, Order order, Opcode kept) {
  Graph graph;
  std::vector<Id> placed;
  placed.reserve(code.instructions.size());
  const auto placed_operands = [&](size_t id) {
    return replaced_operands(code.instructions[id], [&](Id operand) { return placed[operand]; });
  };
  while (placed.size() < code.instructions.size()) {
    const size_t first = placed.size();
    const Instruction& instruction = code.instructions[first];
    if (instruction.op < Opcode::kMin || instruction.op == kept) {
      placed.push_back(graph.like({instruction}, placed_operands(first)));
      continue;
    }
    if (const auto operands = placed_operands(first);
        instruction.op == Opcode::kPow && graph[operands[1]].op == Opcode::kConstant) {
      if (const auto power = whole_power({graph, operands[0]}, graph[operands[1]].value())) {
        placed.push_back(power->id());
        continue;
      }
    }
    // A function is a long chain, so two neighbouring calls of it are interleaved. More would
    // spill.
    std::vector<std::array<Id, 5>> calls = {placed_operands(first)};
    for (size_t id = first + 1;
         order == Order::kAsWritten && id < code.instructions.size() && calls.size() < 2; ++id) {
      if (code.instructions[id].op != instruction.op ||
          std::cmp_greater_equal(std::ranges::max(code.instructions[id].operands), first))
        break;
      calls.push_back(placed_operands(id));
    }
    const std::vector<Items<Id>> inputs(calls.begin(), calls.end());
    for (const std::vector<Id>& results :
         graph.splice_each(primitives_of(instruction.op, is_double), inputs))
      placed.push_back(results[0]);
  }
  const auto with_bits = [&](const Node& node) -> Instruction {
    if (node.op != Opcode::kConstant) return node;
    return {.op = Opcode::kBits,
            .payload = is_double ? node.payload
                                 : std::bit_cast<uint32_t>(static_cast<float>(node.value()))};
  };
  Code lowered;
  Lister lister(graph);
  for (const Id result : code.results) lowered.results.push_back(placed[result]);
  if (order == Order::kAsWritten) lister.list_as_written(lowered.results, lowered, with_bits);
  for (Id& result : lowered.results) result = lister.list(result, lowered, with_bits);
  return lowered;
}

std::vector<bool> conditions_in(const Code& code) {
  std::vector<bool> found;
  for (const Instruction& instruction : code.instructions) {
    const Opcode op = instruction.op;
    found.push_back(is_comparison(op) ||
                    (op >= Opcode::kAnd && op <= Opcode::kNot && found[instruction.operands[0]]));
  }
  return found;
}

std::string key_of(const Code& code) {
  std::string key;
  add_to_key(key, code.instructions.size());
  for (const auto& [op, operands, payload] : code.instructions)
    add_to_key(key, op, operands, payload);
  add_to_key(key, code.results.size());
  for (const Id result : code.results) add_to_key(key, result);
  return key;
}

}  // namespace lanefold::detail::graph
