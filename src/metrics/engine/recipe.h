// How a built-in metric is written: a formula on two rows, from which all else is derived.
#pragma once

#include "core/message.h"
#include "graph/term.h"
#include "metrics/engine/embeddings.h"
#include "metrics/engine/staged_metric.h"
#include "operator/metric_family.h"

namespace lanefold::detail {

using graph::apply;
using graph::held;
using graph::reduced;
using graph::Term;

/// The two rows of one call, and the values that the metric was made with.
class Pair {
 public:
  Pair(std::string_view op_name, const Points& given, MetricFormula& formula,
       int64_t parameter_count);

  /// The metric's values have a gradient, and its settings do not.
  std::span<const double> values() const {
    return std::span(formula_.numbers[graph::kParameters]).first(parameter_count_);
  }
  double setting(size_t index) const { return formula_.numbers[graph::kFixed].at(index); }

  /// The values as a row. Throws ValueError, which calls them `name`, unless each feature has one.
  Term parameters(std::string_view name) const;
  Term parameter(int64_t index) const;
  /// Run-time numbers. Unlike a new constant, a new value of one compiles no new kernel.
  Term number(double value);
  Term row_of(const std::vector<double>& numbers);
  Term constant(double value) const { return {formula_.graph, formula_.graph.constant(value)}; }
  /// A square matrix, from the start of a list of numbers, times the row.
  Term transformed(graph::Source list, Term row) const;

  /// u - v, with what float64 has taken from 64-bit integers put back.
  Term differences() const { return with_rest(with_rest(u - v, graph::kX1), graph::kX2, -1); }
  /// `row` plus `factor` times what float64 has taken from the integers of u or of v.
  Term with_rest(Term row, graph::Source side, Term factor = 1) const;

  /// Has the formula computed in float64 at every dtype.
  void widen() { formula_.type = DType::kFloat64; }
  bool is_double() const { return formula_.type == DType::kFloat64; }
  /// Lets searches use a tree or a screen.
  void promise(Embedding embedding);
  MetricFormula& formula() { return formula_; }

  const std::string_view op;
  const Points points;
  const int64_t features = points.features;
  const Term u;
  const Term v;

 private:
  MetricFormula& formula_;
  int64_t parameter_count_;
};

struct Recipe {
  std::string_view name;
  Term (*write)(Pair&);
  /// Set for a metric that is made from values. It checks them, and may add to the settings.
  void (*prepare)(std::string_view name, std::span<const double> values,
                  std::vector<double>& settings) = nullptr;
  /// Whether the metric only counts, so that it takes bools and integers and has no slope.
  bool counts = false;
};

/// Recipes enter themselves as the library loads, so no list names them all.
struct ListedRecipe : Recipe {
  explicit ListedRecipe(const Recipe& recipe) : Recipe(recipe), next(std::exchange(latest, this)) {}
  const ListedRecipe* next;
  static inline constinit const ListedRecipe* latest = nullptr;
};

/// With an `order` above 0 it is a derivative of the recipe's metric. Each order doubles the rows
/// and the parameters, with the new half as their tangents.
Metric metric_from(const Recipe& recipe, graph::Numbers numbers, int order);

/// The same for a formula's text, which graph/text.h describes.
Metric metric_from_text(std::string_view text, graph::Numbers numbers, int order);

/// The compiled Euclidean kernel computes this sum, and its root too.
inline Term squared_distance(Term a, Term b) {
  return reduced(Opcode::kSquaredDistance, a, b.id());
}

/// The root, with gradient 0 at 0 however the square came about.
inline Term flat_root(Term square) { return where(square > 0, sqrt(square), held(sqrt(square))); }

}  // namespace lanefold::detail

/// From the fields of a Recipe.
#define LANEFOLD_METRIC(...)                                                  \
  static const ::lanefold::detail::ListedRecipe LANEFOLD_UNIQUE_NAME(kRecipe, \
                                                                     __COUNTER__)({__VA_ARGS__})
