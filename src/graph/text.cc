#include "graph/text.h"

#include "core/message.h"
#include "graph/derive.h"
#include "graph/term.h"
#include "graph/text_reader.h"

namespace lanefold::detail::graph {
namespace {

class Parser : TextReader {
 public:
  Parser(std::string_view text, bool is_metric) : TextReader(text), is_metric_(is_metric) {}

  Parsed parse() && {
    parsed_.inputs = integer(0, is_metric_ ? kHuge : kMaxOperands - 1);
    for (int64_t& count : parsed_.numbers) count = integer(0, kHuge);
    for (std::string_view name = word(); name != "="; name = word()) read_node(name);
    parsed_.results.resize(integer(1, is_metric_ ? 1 : kMaxOperands));
    for (Id& result : parsed_.results) {
      const Entry& entry = operand('n');
      require(entry.length == kScalar);
      result = entry.id;
    }
    while (!rest_.empty()) read_derivation(word());
    parsed_.graph = std::move(graph_);
    return std::move(parsed_);
  }

 private:
  void read_node(std::string_view name) {
    if (name == "x" && !is_metric_) {
      entries_.push_back({tensor(integer(0, parsed_.inputs - 1))});
    } else if ((name == "u" || name == "v") && is_metric_) {
      const Id row =
          graph_.input(name == "u" ? kX1 : kX2, kFeatures | (name == "u" ? kRows : kColumns),
                       {0, 1, parsed_.inputs});
      entries_.push_back({row, parsed_.inputs});
    } else if (name == "number") {
      entries_.push_back({graph_.input(kFixed, 0, {integer(0, parsed_.numbers[kFixed] - 1)})});
    } else if (name == "parameters" && is_metric_) {
      const int64_t length = parsed_.numbers[kParameters];
      entries_.push_back({graph_.input(kParameters, kFeatures, {0, 1, length}), length});
    } else {
      read_computed(name);
    }
  }

  Id tensor(int64_t index) { return graph_.input(kX1 + static_cast<int>(index), kRows); }
  Id new_tensor() {
    require(parsed_.inputs < int64_t{2} * kMaxOperands);
    return tensor(parsed_.inputs++);
  }
  void read_derivation(std::string_view name) {
    parsed_.is_wide = name == "wide";
    require(is_metric_ == parsed_.is_wide);
    if (is_metric_) return;
    std::vector<Id>& results = parsed_.results;
    if (name == "push") {
      std::unordered_map<Id, Id> tangents;
      for (const int input : chosen_of(parsed_.inputs)) tangents[tensor(input)] = new_tensor();
      results = push(graph_, results,
                     [&](Id id) { return tangents.contains(id) ? tangents[id] : kAbsent; });
    } else if (name == "pull") {
      read_pull();
    } else if (name == "keep") {
      results = mapped(chosen_of(std::ssize(results)), [&](int kept) { return results[kept]; });
    } else {
      require(name == "softness" || name == "ties");
      const Term term(graph_, results[0]);
      const Term reduced(graph_, new_tensor());
      const Term wins = term == reduced || isnan(term);
      results = {(name == "ties" ? derived_as(where(wins, 1, 0), where(wins, term, 0))
                                 : exp(where(term == -HUGE_VAL, term, term - reduced)))
                     .id()};
    }
  }

  void read_pull() {
    const std::vector<int> given = chosen_of(std::ssize(parsed_.results));
    const std::vector<int> wanted = chosen_of(parsed_.inputs);
    const auto roots =
        mapped(given, [&](int result) { return Adjoint{parsed_.results[result], new_tensor()}; });
    const auto place_of = [&](int source) {
      return std::ranges::find(wanted, source - kX1) - wanted.begin();
    };
    parsed_.results.assign(wanted.size(), graph_.constant(0));
    const auto is_wanted = [&](int source) { return place_of(source) < std::ssize(wanted); };
    for (const auto& [input, gradient] : pull(graph_, roots, is_wanted))
      parsed_.results[place_of(static_cast<int>(graph_[input].payload))] = gradient;
  }

  bool is_metric_;
  Parsed parsed_;
};

}  // namespace

Parsed parse(std::string_view text, bool is_metric) { return Parser(text, is_metric).parse(); }

std::string to_text(const Formula& formula, const Numbers& numbers, bool is_metric) {
  return to_text(formula, [&](const Node& node) {
    if (node.payload == kFixed) return join(numbers[kFixed].at(node.span.start));
    if (!is_metric) return join("x", node.payload - kX1);
    if (node.payload == kParameters) return part_text("captured", node);
    return part_text(node.payload == kX1 ? "u" : "v", node);
  });
}

std::string part_text(std::string_view name, const Node& input) {
  const auto& [start, step, length] = input.span;
  if (!input.has(kFeatures)) return join(name, "[", start, "]");
  const int64_t stop = start + (step * length);
  return join(name, "[", start, ":", stop < 0 ? "" : join(stop), step == 1 ? "" : join(":", step),
              "]");
}

std::string to_text(const Formula& formula, const std::function<std::string(const Node&)>& input) {
  constexpr size_t kLongestLine = 60;
  const Graph& graph = formula.graph;
  const std::vector<Id> nodes = graph.below(formula.results);
  std::unordered_map<Id, int> uses;
  for (const Id id : nodes) {
    for (const Id operand : operands_of(graph[id])) ++uses[operand];
  }
  std::string lines;
  int named = 0;
  std::unordered_map<Id, std::string> texts;
  std::unordered_map<Id, bool> needs_brackets;
  for (const Id id : nodes) {
    const Node node = graph[id];
    std::string& text = texts[id];
    if (node.op <= Opcode::kConstant) {
      text = node.op == Opcode::kInput ? input(node) : join(node.value());
      continue;
    }
    const std::string_view name = spelling_of(node.op);
    const bool is_infix = name[0] < 'a' || name[0] > 'z';
    for (const Id operand : operands_of(node)) {
      if (!text.empty()) text += is_infix ? join(" ", name, " ") : ", ";
      text += is_infix && needs_brackets[operand] ? join("(", texts[operand], ")") : texts[operand];
    }
    if (!is_infix) text = join(name, "(", text, ")");
    needs_brackets[id] = is_infix;
    if (uses[id] > 1 || (uses[id] == 1 && text.size() > kLongestLine)) {
      lines += join("t", named, " = ", text, "; ");
      text = join("t", named++);
      needs_brackets[id] = false;
    }
  }
  for (size_t i = 0; i < formula.results.size(); ++i)
    lines += join(i == 0 ? "" : ", ", texts[formula.results[i]]);
  return lines;
}

}  // namespace lanefold::detail::graph
