#include "graph/text.h"

#include <charconv>

#include "core/message.h"
#include "graph/derive.h"
#include "graph/term.h"

namespace lanefold::detail::graph {
namespace {

struct Spelling {
  std::string_view name;
  Opcode op;
  /// A letter for each operand: a number, or a condition.
  std::string_view takes;
};

// Names that are no words are printed between their operands.
constexpr Spelling kSpellings[] = {
    {"+", Opcode::kAdd, "nn"},         {"-", Opcode::kSub, "nn"},
    {"*", Opcode::kMul, "nn"},         {"/", Opcode::kDiv, "nn"},
    {"%", Opcode::kFloorMod, "nn"},    {"**", Opcode::kPow, "nn"},
    {"==", Opcode::kEqual, "nn"},      {"<", Opcode::kLess, "nn"},
    {"<=", Opcode::kLessEqual, "nn"},  {"&", Opcode::kAnd, "cc"},
    {"|", Opcode::kOr, "cc"},          {"^", Opcode::kXor, "cc"},
    {"not", Opcode::kNot, "c"},        {"where", Opcode::kWhere, "cnn"},
    {"negative", Opcode::kNeg, "n"},   {"abs", Opcode::kAbs, "n"},
    {"sqrt", Opcode::kSqrt, "n"},      {"sign", Opcode::kSign, "n"},
    {"minimum", Opcode::kMin, "nn"},   {"maximum", Opcode::kMax, "nn"},
    {"rint", Opcode::kRint, "n"},      {"floor", Opcode::kFloor, "n"},
    {"hypot", Opcode::kHypot, "nn"},   {"exp", Opcode::kExp, "n"},
    {"exp2", Opcode::kExp2, "n"},      {"expm1", Opcode::kExpm1, "n"},
    {"log", Opcode::kLog, "n"},        {"log2", Opcode::kLog2, "n"},
    {"log1p", Opcode::kLog1p, "n"},    {"tanh", Opcode::kTanh, "n"},
    {"erf", Opcode::kErf, "n"},        {"sin", Opcode::kSin, "n"},
    {"cos", Opcode::kCos, "n"},        {"tan", Opcode::kTan, "n"},
    {"arcsin", Opcode::kAsin, "n"},    {"arccos", Opcode::kAcos, "n"},
    {"arctan2", Opcode::kAtan2, "nn"}, {"sum", Opcode::kSum, "n"},
    {"max", Opcode::kLargest, "n"},    {"min", Opcode::kSmallest, "n"},
    {"dot", Opcode::kDot, "nn"}};

class Parser {
 public:
  Parser(std::string_view text, bool is_metric) : rest_(text), is_metric_(is_metric) {}

  Parsed parse() && {
    constexpr int64_t kHuge = int64_t{1} << 40;
    if (const std::string_view version = word(); version != "1") {
      fail<ValueError>("formula",
                       "its text is not in format 1, the only one that this release reads");
    }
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
    return std::move(parsed_);
  }

 private:
  static constexpr int64_t kScalar = -1;
  // A simplified node may lose the features that it was written to have.
  struct Entry {
    Id id;
    int64_t length = kScalar;
  };

  static void require(bool holds) {
    if (!holds) fail<ValueError>("formula", "its text is damaged");
  }

  std::string_view word() {
    require(!rest_.empty());
    const std::string_view next = rest_.substr(0, rest_.find(' '));
    rest_.remove_prefix(std::min(next.size() + 1, rest_.size()));
    return next;
  }

  template <class T>
  T read() {
    const std::string_view text = word();
    T value{};
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
    require(error == std::errc() && end == text.end());
    return value;
  }

  int64_t integer(int64_t least, int64_t most) {
    const auto value = read<int64_t>();
    require(value >= least && value <= most);
    return value;
  }

  const Entry& operand(char kind) {
    const Entry& entry = entries_[integer(0, std::ssize(entries_) - 1)];
    require(kind == '?' || graph_[entry.id].is_condition == (kind == 'c'));
    return entry;
  }

  void read_node(std::string_view name) {
    if (name == "constant") {
      entries_.push_back({graph_.constant(read<double>())});
    } else if (name == "x" && !is_metric_) {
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
    } else if (name == "slice" || name == "at") {
      read_slice(name == "slice");
    } else {
      read_operation(name);
    }
  }

  void read_slice(bool keeps_axis) {
    const Entry row = operand('?');
    Span span{integer(0, row.length), 1, 1};
    if (keeps_axis)
      span = {span.start, integer(-row.length - 1, row.length + 1), integer(0, row.length)};
    const double last = static_cast<double>(span.start) +
                        (static_cast<double>(span.step) * static_cast<double>(span.length - 1));
    require(span.step != 0 && (span.length == 0 || (span.start < row.length && last >= 0 &&
                                                    last < static_cast<double>(row.length))));
    entries_.push_back(
        {graph_.slice(row.id, span, keeps_axis), keeps_axis ? span.length : kScalar});
  }

  void read_operation(std::string_view name) {
    const auto* const found = std::ranges::find(kSpellings, name, &Spelling::name);
    require(found != std::end(kSpellings));
    std::vector<Id> ids;
    int64_t length = kScalar;
    for (const char kind : found->takes) {
      const Entry& entry = operand(kind);
      require(entry.length == kScalar || length == kScalar || entry.length == length);
      length = std::max(length, entry.length);
      ids.push_back(entry.id);
    }
    if (found->op < Opcode::kSum) {
      entries_.push_back({graph_.apply(found->op, ids), length});
      return;
    }
    require(length != kScalar);
    ids.push_back(kAbsent);
    entries_.push_back({graph_.reduce(found->op, kFeatures, ids[0], length, ids[1])});
  }

  Id tensor(int64_t index) { return graph_.input(kX1 + static_cast<int>(index), kRows); }
  Id new_tensor() {
    require(parsed_.inputs < int64_t{2} * kMaxOperands);
    return tensor(parsed_.inputs++);
  }
  std::vector<int> chosen_of(int64_t count) {
    const int64_t mask = integer(1, (int64_t{1} << count) - 1);
    std::vector<int> chosen;
    for (int i = 0; i < count; ++i) {
      if (((mask >> i) & 1) != 0) chosen.push_back(i);
    }
    return chosen;
  }

  void read_derivation(std::string_view name) {
    require(!is_metric_);
    std::vector<Id>& results = parsed_.results;
    if (name == "push") {
      std::unordered_map<Id, Id> tangents;
      for (const int input : chosen_of(parsed_.inputs)) tangents[tensor(input)] = new_tensor();
      results = push(graph_, results,
                     [&](Id id) { return tangents.contains(id) ? tangents[id] : kAbsent; });
    } else if (name == "pull") {
      read_pull();
    } else if (name == "keep") {
      const std::vector<Id> all = std::exchange(results, {});
      for (const int result : chosen_of(std::ssize(all))) results.push_back(all[result]);
    } else {
      require(name == "softness" || name == "ties");
      const Term term(graph_, results[0]);
      const Term reduced = held({graph_, new_tensor()});
      const Term wins = term == reduced || isnan(term);
      results = {(name == "ties" ? derived_as(where(wins, 1, 0), where(wins, term, 0))
                                 : exp(where(term == -HUGE_VAL, term, term - reduced)))
                     .id()};
    }
  }

  void read_pull() {
    std::vector<Adjoint> roots;
    const std::vector<int> given = chosen_of(std::ssize(parsed_.results));
    const std::vector<int> wanted = chosen_of(parsed_.inputs);
    roots.reserve(given.size());
    for (const int result : given) roots.push_back({parsed_.results[result], new_tensor()});
    const auto place_of = [&](int source) {
      return std::ranges::find(wanted, source - kX1) - wanted.begin();
    };
    parsed_.results.assign(wanted.size(), graph_.constant(0));
    const auto is_wanted = [&](int source) { return place_of(source) < std::ssize(wanted); };
    for (const auto& [input, gradient] : pull(graph_, roots, is_wanted))
      parsed_.results[place_of(static_cast<int>(graph_[input].payload))] = gradient;
  }

  std::string_view rest_;
  bool is_metric_;
  Parsed parsed_;
  Graph& graph_ = parsed_.graph;
  std::vector<Entry> entries_;
};

std::string input_text(const Node& node, const Numbers& numbers, bool is_metric) {
  const auto& [start, step, length] = node.span;
  if (node.payload == kFixed) return join(numbers[kFixed].at(start));
  if (!is_metric) return join("x", node.payload - kX1);
  const std::string_view name = node.payload == kParameters ? "captured"
                                : node.payload == kX1       ? "u"
                                                            : "v";
  if (!node.has(kFeatures)) return join(name, "[", start, "]");
  const int64_t stop = start + (step * length);
  return join(name, "[", start, ":", stop < 0 ? "" : join(stop), step == 1 ? "" : join(":", step),
              "]");
}

}  // namespace

Parsed parse(std::string_view text, bool is_metric) { return Parser(text, is_metric).parse(); }

std::string to_text(const Formula& formula, const Numbers& numbers, bool is_metric) {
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
      text = node.op == Opcode::kInput ? input_text(node, numbers, is_metric) : join(node.value());
      continue;
    }
    const auto* const found = std::ranges::find(kSpellings, node.op, &Spelling::op);
    const std::string_view name = found != std::end(kSpellings) ? found->name : "*";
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
