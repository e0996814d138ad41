#include "graph/pair_formula.h"

#include "core/message.h"
#include "graph/derive.h"
#include "graph/text.h"
#include "graph/text_reader.h"

namespace lanefold::detail::graph {
namespace {

// The arrays of one side must fit in a bit mask.
constexpr size_t kMostArrays = 32;

AxisMask axis_of(Side side) { return side == kRowSide ? kRows : kColumns; }

class PairParser : TextReader {
 public:
  PairParser(std::string_view text, const NamedCalls& calls, const Within& within)
      : TextReader(text), calls_(calls), within_(within) {}

  PairFormula parse() && {
    integer(0, 0);
    parameters_ = integer(0, kHuge);
    formula_.numbers = integer(0, kHuge);
    for (std::string_view name = word(); name != "="; name = word()) read_node(name);
    read_results();
    while (!rest_.empty()) read_derivation(word());
    formula_.graph = std::move(graph_);
    return std::move(formula_);
  }

 private:
  // Several results lie side by side.
  void read_results() {
    const int64_t count = integer(1, kHuge);
    formula_.width = 0;
    formula_.is_vector = count > 1;
    for (int64_t i = 0; i < count; ++i) {
      const Entry result = operand('n');
      formula_.is_vector = formula_.is_vector || result.length != kScalar;
      for (const auto& [term, length] : result.segments())
        formula_.pieces.push_back(
            {term, {std::exchange(formula_.width, formula_.width + length), 1, length}});
      require(formula_.width <= kHuge);
    }
    if (read_condition("only", formula_.keeps)) read_condition("implied", formula_.implied);
  }

  // Whether that word comes next.
  bool read_condition(std::string_view name, Id& condition) {
    if (rest_.substr(0, rest_.find(' ')) != name) return false;
    word();
    const Entry entry = operand('c');
    require(entry.length == kScalar);
    condition = entry.id;
    return true;
  }

  // Returns the new array's Source.
  int add_array(Side side, int64_t width) {
    std::vector<int64_t>& widths = formula_.widths[side];
    require(widths.size() < kMostArrays && width <= kHuge);
    widths.push_back(width);
    return PairFormula::source_of(side, widths.size() - 1);
  }

  void read_array(Side side, int64_t width) {
    entries_.push_back(
        {graph_.input(add_array(side, width), axis_of(side) | kFeatures, {0, 1, width}), width});
  }

  void read_node(std::string_view name) {
    if (name == "row" || name == "column") {
      const Side side = name == "row" ? kRowSide : kColumnSide;
      integer(std::ssize(formula_.widths[side]), std::ssize(formula_.widths[side]));
      read_array(side, integer(0, kHuge));
    } else if (name == "parameters") {
      read_array(kRowSide, parameters_);
    } else if (name == "number") {
      entries_.push_back({read_number()});
    } else if (name == "within") {
      read_within();
    } else if (name == "call") {
      read_call();
    } else {
      read_computed(name);
    }
  }

  Id read_number() { return graph_.input(kFixed, 0, {integer(0, formula_.numbers - 1)}); }

  void read_within() {
    const Entry difference = operand('n');
    require(difference.length != kScalar && difference.joined.empty() &&
            graph_[difference.id].has(kFeatures));
    const Term limit(graph_, read_number());
    entries_.push_back({within_({graph_, difference.id}, limit, word()).id()});
  }

  void read_call() {
    NamedCall call;
    for (int64_t left = integer(1, kHuge); left > 0; --left)
      call.description += join(word(), left > 1 ? " " : "");
    for (int64_t left = integer(0, kHuge); left > 0; --left) call.settings.push_back(real());
    for (int64_t left = integer(2, kMostArrays); left > 0; --left) {
      const Entry row = operand('n');
      require(row.length != kScalar && row.joined.empty() && graph_[row.id].op == Opcode::kInput);
      call.rows.emplace_back(graph_, row.id);
      call.lengths.push_back(row.length);
    }
    const Id result = calls_(call).id();
    for (const Id id : graph_.below({result})) {
      const Node node = graph_[id];
      require(node.op != Opcode::kInput || node.payload != kFixed ||
              node.span.start < formula_.numbers);
    }
    entries_.push_back({result});
  }

  void read_derivation(std::string_view name) {
    if (name == "push") return read_push();
    if (name == "pull") return read_pull();
    if (name == "join") return join_arrays();
    require(name == "softness" && !formula_.is_vector);
    const Term term(graph_, formula_.pieces[0].term);
    const Term peak(graph_, graph_.input(add_array(kRowSide, 1), kRows));
    formula_.pieces[0].term = exp(where(term == -HUGE_VAL, term, term - peak)).id();
  }

  void set_terms(const std::vector<Id>& terms) {
    for (size_t i = 0; i < terms.size(); ++i) formula_.pieces[i].term = terms[i];
  }

  void read_push() {
    std::unordered_map<uint64_t, int> tangents;
    for (const Side side : {kRowSide, kColumnSide}) {
      for (const int array : chosen_of(std::ssize(formula_.widths[side]), 0))
        tangents[PairFormula::source_of(side, array)] =
            add_array(side, formula_.widths[side][array]);
    }
    set_terms(push(graph_, formula_.terms(), [&](Id id) {
      const Node input = graph_[id];
      const auto found = tangents.find(input.payload);
      return found != tangents.end() ? graph_.input(found->second, input.axes, input.span)
                                     : kAbsent;
    }));
  }

  // The gradients of some arrays of one side lie side by side in the result.
  void read_pull() {
    const auto side = static_cast<Side>(integer(0, 1));
    std::unordered_map<uint64_t, int64_t> starts;
    int64_t width = 0;
    for (const int array : chosen_of(std::ssize(formula_.widths[side])))
      starts[PairFormula::source_of(side, array)] =
          std::exchange(width, width + formula_.widths[side][array]);
    const int incoming = add_array(kRowSide, formula_.width);
    std::vector<Adjoint> roots;
    for (const auto& [term, span] : std::exchange(formula_.pieces, {})) {
      const bool is_row = graph_[term].has(kFeatures) || span.length != 1;
      if (span.length != 0)
        roots.push_back({term, graph_.input(incoming, is_row ? kRows | kFeatures : kRows, span)});
    }
    const auto is_wanted = [&](int source) { return starts.contains(source); };
    for (const auto& [id, gradient] : pull(graph_, roots, is_wanted, kFeatures)) {
      const Node input = graph_[id];
      formula_.pieces.push_back({gradient,
                                 {starts[input.payload] + input.span.start, input.span.step,
                                  input.has(kFeatures) ? input.span.length : 1}});
    }
    formula_.width = width;
    formula_.is_vector = true;
    if (side == kColumnSide) exchange_sides();
  }

  // `moved` changes an input that reads an array.
  template <class Moved>
  void move_inputs(Moved moved) {
    const Graph from = std::exchange(graph_, {});
    const auto replace = [&](Id id) {
      Node node = from[id];
      if (node.op != Opcode::kInput) return kAbsent;
      if (node.payload != kFixed) moved(node);
      return graph_.input(static_cast<int>(node.payload), node.axes, node.span);
    };
    set_terms(graph_.copy(from, formula_.terms(), replace));
    for (Id* const condition : {&formula_.keeps, &formula_.implied}) {
      if (*condition != kAbsent) *condition = graph_.copy(from, {*condition}, replace)[0];
    }
  }

  void exchange_sides() {
    move_inputs([](Node& input) {
      const Side other = PairFormula::side_of(input) == kRowSide ? kColumnSide : kRowSide;
      input.payload = PairFormula::source_of(other, PairFormula::array_of(input));
      input.axes ^= kRows | kColumns;
    });
    std::swap(formula_.widths[kRowSide], formula_.widths[kColumnSide]);
  }

  void join_arrays() {
    move_inputs([&](Node& input) {
      const Side side = PairFormula::side_of(input);
      input.span.start += formula_.features(side, PairFormula::array_of(input));
      input.payload = PairFormula::source_of(side, 0);
    });
    for (const Side side : {kRowSide, kColumnSide})
      formula_.widths[side] = {formula_.features(side)};
  }

  const NamedCalls& calls_;
  const Within& within_;
  PairFormula formula_;
  int64_t parameters_ = 0;
};

}  // namespace

Term PairFormula::add_array(Side side, int64_t features) {
  widths[side].push_back(features);
  return {graph, graph.input(source_of(side, widths[side].size() - 1), axis_of(side) | kFeatures,
                             {0, 1, features})};
}

PairFormula parse_pairs(std::string_view text, const NamedCalls& calls, const Within& within) {
  PairFormula formula = PairParser(text, calls, within).parse();
  TextReader::require(!formula.widths[kRowSide].empty() && !formula.widths[kColumnSide].empty());
  return formula;
}

std::string to_text(const PairFormula& formula, const std::vector<double>& numbers) {
  Formula shown{formula.graph, formula.terms()};
  const bool has_condition = formula.keeps != kAbsent && !shown.results.empty();
  if (has_condition) shown.results.push_back(formula.keeps);
  std::string text = to_text(shown, [&](const Node& input) {
    if (input.payload == kFixed) return join(numbers.at(input.span.start));
    const bool is_row = PairFormula::side_of(input) == kRowSide;
    return part_text(join(is_row ? "row" : "column", PairFormula::array_of(input)), input);
  });
  if (!has_condition) return text;
  // The condition is the last result, so it follows the last comma outside brackets.
  size_t comma = text.size();
  for (int depth = 0; text[--comma] != ',' || depth != 0;)
    depth += text[comma] == ')' ? 1 : text[comma] == '(' ? -1 : 0;
  return text.replace(comma, 1, " if");
}

}  // namespace lanefold::detail::graph
