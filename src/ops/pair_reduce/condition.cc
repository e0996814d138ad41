// The condition under which a pair counts.
#include "core/message.h"
#include "ops/pair_reduce/pair_reduce.h"

namespace lanefold::detail {
namespace {

// The largest sum of squares whose rounded root is within the limit.
template <class T>
double largest_square(T limit) {
  constexpr T kInfinite = std::numeric_limits<T>::infinity();
  T square = limit * limit;
  while (std::sqrt(square) > limit) square = std::nextafter(square, T{0});
  while (square < kInfinite && std::sqrt(std::nextafter(square, kInfinite)) <= limit)
    square = std::nextafter(square, kInfinite);
  return square;
}

// A formula's own squared distance, however it is written, takes the value of the condition's.
void share_squares(graph::FoldRecipe& recipe) {
  using graph::Term;
  graph::Graph& graph = recipe.graph;
  for (const Id id : graph.below({recipe.keeps})) {
    const graph::Node node = graph[id];
    if (node.op != Opcode::kDot || node.operands[0] != node.operands[1]) continue;
    const graph::Node difference = graph[node.operands[0]];
    if (difference.op != Opcode::kSub) continue;
    const Term a(graph, difference.operands[0]);
    const Term b(graph, difference.operands[1]);
    for (const Term& own : {sum((a - b) * (a - b)), sum((b - a) * (b - a)), dot(b - a, b - a)})
      recipe.quick_twins[own.id()] = recipe.careful_twins[own.id()] = id;
    return;
  }
}

}  // namespace

graph::Term is_within(graph::Term difference, std::vector<double>& numbers, int64_t place,
                      DType rounded, bool is_double) {
  graph::Graph& graph = difference.graph();
  const auto number = [&](int64_t at) {
    return graph::Term(graph, graph.input(graph::kFixed, 0, {at}));
  };
  if (!(numbers[place] >= 0))
    fail<ValueError>("pair_reduce", "max_distance must be 0 or more, got ", numbers[place]);
  double limit = largest_kept(numbers[place], rounded);
  // Beside an ordinary limit, squares that leave the range change no answer.
  const double ordinary = is_double ? 0x1p480 : 0x1p40;
  if (limit < 1 / ordinary || (limit > ordinary && limit < HUGE_VAL)) {
    const int most = is_double ? 1022 : 126;
    numbers.push_back(std::ldexp(1.0, -std::clamp(std::ilogb(limit), -most, most)));
    limit *= numbers.back();
    difference = difference * number(std::ssize(numbers) - 1);
  }
  numbers[place] = is_double ? largest_square(limit) : largest_square(static_cast<float>(limit));
  return dot(difference, difference) <= number(place);
}

void apply_condition(graph::FoldRecipe& recipe) {
  using graph::Term;
  using Kind = graph::FoldRecipe::Kind;
  if (recipe.keeps == kAbsent) return;
  graph::Graph& graph = recipe.graph;
  // A least key keeps the bits that it has without a condition.
  if (recipe.kind != Kind::kLeast) share_squares(recipe);
  Term keeps(graph, recipe.keeps);
  if (recipe.implied != kAbsent) {
    keeps = keeps && Term(graph, recipe.implied);
    recipe.quick_twins[keeps.id()] = std::exchange(recipe.keeps, keeps.id());
  }
  for (graph::Piece& piece : recipe.pieces) piece.term = where(keeps, {graph, piece.term}, 0).id();
  if (recipe.kind == Kind::kSoft) recipe.key = where(keeps, {graph, recipe.key}, HUGE_VAL).id();
}

}  // namespace lanefold::detail
