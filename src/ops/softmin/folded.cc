#include "ops/softmin/folded.h"

#include <numbers>

#include "lanefold/detail/core/long_sum.h"
#include "metrics/engine/pair_shapes.h"

namespace lanefold::detail {
namespace {

using graph::apply;
using graph::FoldRecipe;
using graph::kColumnSide;
using graph::kRowSide;
using graph::Side;
using graph::Term;

// What the backward call keeps of each row. Its share, which is its incoming gradient over its
// total weight, is kShare * 2^kShift. That power joins a weight's exponent, so that a weight may
// underflow where its product does not.
enum Kept : uint8_t { kReference, kReferenceLow, kShare, kShift, kKept };

// Each row also has a mark, which is infinite if it needs the rare passes. That is so where its
// distances all overflow, and where a huge incoming gradient lifts weights that underflow.
constexpr double kFarRow = -HUGE_VAL;
constexpr double kLiftedRow = HUGE_VAL;

// One pass over the pairs, whose rows may be those of x2. With `marks`, far rows are weighed in
// smaller units.
class Pass {
 public:
  Pass(const Call& call, size_t first, const BoundMetric& metric, Side side_of_x1,
       const Window& marks = {})
      : call_(call), side_of_x1_(side_of_x1) {
    arrays.shape = pair_shape(call, first);
    arrays.exclude_self = call.attribute<bool>("exclude_self");
    const bool is_exchanged = side_of_x1 == kColumnSide;
    if (is_exchanged)
      std::swap(arrays.shape[arrays.shape.size() - 1], arrays.shape[arrays.shape.size() - 2]);
    const Term own = row_of(kRowSide, input(first + (is_exchanged ? 1 : 0)));
    const Term other = row_of(kColumnSide, input(first + (is_exchanged ? 0 : 1)));
    const bool is_double = call.dtype == DType::kFloat64;
    if (marks.is_present()) {
      const bool squares = metric.p == 2 && !metric.root;
      const double small = !squares ? 0x1p-10 : is_double ? 0x1p-520 : 0x1p-70;
      cost_factors_.assign(squares ? 2 : 1,
                           where(row_of(side_of_x1, marks)[0] == kFarRow, small, 1));
    }
    measure(
        own - other,
        marks.is_present() ? (own * cost_factors_[0]) - (other * cost_factors_[0]) : own - other,
        metric);
    if (call.inputs[first + 2]) take_bias(input(first + 2).with_axis(1));
    rate = number(-std::numbers::log2e / call.attribute<double>("temperature"));
    for (const Term& factor_of_cost : cost_factors_)
      rate = max(rate / factor_of_cost, is_double ? -0x1p900 : -0x1p100);
  }

  Side side_of_x1() const { return side_of_x1_; }
  Window input(size_t index) const { return input_window(call_, index, Role::kFixed); }

  Term row_of(Side side, const Window& window) {
    arrays.windows[side].push_back(window);
    return recipe.add_array(side, window.spec.shape.from_end(1));
  }

  Term number(double value) {
    arrays.numbers.push_back(value);
    return recipe.add_number();
  }

  /// `careful`, for which the quick step takes `quick`.
  Term either(Term careful, Term quick) {
    recipe.quick_twins[careful.id()] = quick.in(recipe.graph);
    return careful;
  }

  void weigh_by_cost() {
    recipe.kind = FoldRecipe::Kind::kSoft;
    recipe.key = cost.id();
    recipe.rate = rate.id();
  }

  FoldRecipe recipe;
  PairArrays arrays{};
  Term cost = 0;
  /// With a bias: what rounding took from the cost.
  std::optional<Term> cost_low;
  Term rate = 0;
  /// The distance's gradient for the fold's rows is `direction` times `inverse` times `factor`.
  Term direction = 0;
  std::optional<Term> inverse;
  double factor = 1;

 private:
  // `difference` is `unscaled` in the pass's units.
  void measure(Term unscaled, Term difference, const BoundMetric& metric) {
    if (metric.p == 1) {
      cost = sum(abs(difference));
      direction = sign(unscaled);
      return;
    }
    cost = dot(difference, difference);
    direction = unscaled;
    factor = metric.root ? 1 : 2;
    if (!metric.root) return;
    const Term is_ordinary = cost >= 0x1p-60 && cost <= 0x1p60;
    const Term unit = either(where(is_ordinary, 1, inverse_scale(largest(abs(difference)))), 1);
    direction = difference * unit;
    const Term length =
        either(sqrt(dot(direction, direction)), where(is_ordinary, sqrt(cost), NAN));
    cost = length / unit;
    inverse = 1 / length;
  }

  void take_bias(const Window& window) {
    Term bias = row_of(side_of_x1_ == kRowSide ? kColumnSide : kRowSide, window)[0];
    for (const Term& factor_of_cost : cost_factors_) bias = bias * factor_of_cost;
    const Term distance = cost;
    cost = either(where(bias == -HUGE_VAL, HUGE_VAL, distance - bias), distance - bias);
    cost_low = where(isfinite(cost), rounded_away(distance, -bias, cost), 0);
  }

  const Call& call_;
  Side side_of_x1_;
  /// Their product, which may be out of range, takes a cost to the pass's units.
  std::vector<Term> cost_factors_;
};

// Small calls would not repay making the code, nor few rows fill the lanes. Past `most_features`
// the tiles of the slabs are faster, since they load less.
bool suits_fold(const Call& call, size_t first, const BoundMetric& metric, int64_t most_features) {
  const Dims shape = pair_shape(call, first);
  const int64_t features = call.input(first).shape.from_end(1);
  const double temperature = call.attribute<double>("temperature");
  // Where a step is a launch, making the code is a compilation.
  const bool is_cheap = call.backend->traits().steps_are_cheap;
  // Where steps are cheap, the entries of a batch of tiny sets fill the lanes.
  const bool fills_lanes = std::min(shape.from_end(1), shape.from_end(2)) >= (is_cheap ? 16 : 32) ||
                           (is_cheap && std::max(shape.from_end(1), shape.from_end(2)) <= 16);
  return (metric.p == 1 || metric.p == 2) && features > 0 &&
         features <=
             std::min(call.backend->traits().unrolled_features - kKept - 1, most_features) &&
         fills_lanes && TensorSpec(call.dtype, shape).count() >= (is_cheap ? 1 << 13 : 1 << 16) &&
         temperature >= 0x1p-60 && temperature <= 0x1p60 && call.backend->compiles_formulas();
}

// Gives what is kept of each row, its mark, and perhaps its gradient.
void plan_rows(Pass& pass, bool needs_gradient) {
  FoldRecipe& recipe = pass.recipe;
  const Term g = pass.row_of(kRowSide, pass.input(0).with_axis(1))[0];
  pass.weigh_by_cost();
  if (pass.cost_low) recipe.key_low = pass.cost_low->id();
  const Term is_empty = recipe.total_weight() == 0;
  const Term share = where(g == 0 || is_empty, 0, g / recipe.total_weight());
  const Term unit = where(isnan(share), 1, inverse_scale(min(max(abs(share), 0x1p-60), 0x1p120)));
  const Term mark = where(g != 0 && is_empty, kFarRow, where(abs(g) > 0x1p30, kLiftedRow, 0));
  const Term kept[] = {recipe.reference(), recipe.reference_low(), share * unit,
                       -apply(Opcode::kRint, {apply(Opcode::kLog2, {unit})}), mark};
  for (int i = 0; i <= kKept; ++i) recipe.results.push_back({kept[i].id(), {i, 1, 1}});
  if (!needs_gradient) return;
  recipe.width = pass.direction.length();
  recipe.pieces = {{(pass.factor * pass.direction).id(), {0, 1, recipe.width}}};
  if (pass.inverse) recipe.common = pass.inverse->id();
  recipe.results.push_back({times(share, recipe.sums()).id(), {kKept + 1, 1, recipe.width}});
}

// Gives the gradients of the fold's rows, from what was kept of the rows of x1.
void plan_gradients(Pass& pass, const Window& rows, bool needs_points, bool needs_bias) {
  FoldRecipe& recipe = pass.recipe;
  const Term kept = pass.row_of(pass.side_of_x1(), rows);
  const Term reference = kept[kReference];
  Term excess =
      pass.either(where(pass.cost == reference, 0, pass.cost - reference), pass.cost - reference);
  if (pass.cost_low) excess = (excess + *pass.cost_low) - kept[kReferenceLow];
  const Term power = quick_exp2(mul_add(excess, pass.rate, kept[kShift]));
  const Term weight = pass.either(where(pass.cost == HUGE_VAL, 0, masked(power, kept[kShare])),
                                  power * kept[kShare]);
  recipe.width = 0;
  if (needs_points) {
    Term first = weight;
    Term second = pass.direction;
    if (pass.inverse) {
      // Only a huge weight overflows when it is divided by the length.
      const Term fits = isfinite(times(weight, *pass.inverse));
      first =
          pass.either(where(fits, times(weight, *pass.inverse), weight), weight * *pass.inverse);
      second = pass.either(where(fits, second, times(second, *pass.inverse)), second);
    }
    recipe.width = pass.direction.length();
    recipe.pieces.push_back({(pass.factor * times(first, second)).id(), {0, 1, recipe.width}});
  }
  // A larger bias lowers the result.
  if (needs_bias) recipe.pieces.push_back({(-weight).id(), {recipe.width++, 1, 1}});
  recipe.results = {{recipe.sums().id(), {0, 1, recipe.width}}};
}

// A fold gives each batch entry its own gradients, and keeps a few values for every row.
bool suits_backward_fold(const Call& call) {
  constexpr int64_t kMostRows = int64_t{1} << 19;
  const int64_t batch = TensorSpec(call.dtype, call.input(0).shape.without_last(1)).count();
  for (size_t i = 1; i < call.inputs.size(); ++i) {
    const int core = static_cast<int>(call.schema->inputs[i].core.size());
    if (call.inputs[i] &&
        TensorSpec(call.dtype, call.input(i).shape.without_last(core)).count() != batch)
      return false;
  }
  return call.input(0).count() <= kMostRows;
}

}  // namespace

Planned folded_softmin(const Call& call, const BoundMetric& metric) {
  if (!suits_fold(call, 0, metric, 96)) return nullptr;
  Pass pass(call, 0, metric, kRowSide);
  pass.weigh_by_cost();
  const Term temperature = pass.number(call.attribute<double>("temperature"));
  pass.recipe.results = {
      {(pass.recipe.reference() - (temperature * log(pass.recipe.total_weight()))).id()}};
  auto whole = std::make_unique<Slabs>(metric.name, pass.arrays.shape);
  whole->once([&](Script& script) {
    Steps(call).fold(script, pass.recipe, pass.arrays,
                     {output_window(call, 0, Role::kFixed).with_axis(1)});
  });
  return whole;
}

Planned folded_softmin_backward(const Call& call, const BoundMetric& metric) {
  if (!suits_fold(call, 1, metric, 48) || !suits_backward_fold(call)) return nullptr;
  const Steps steps(call);
  auto whole = std::make_unique<Slabs>(metric.name, pair_shape(call, 1));
  const auto for_each_row = [&](int64_t values) {
    Dims shape = call.input(0).shape;
    shape.push_back(values);
    return whole->keep(steps.computed(), shape, Role::kFixed);
  };
  const Window probe = whole->keep(steps.computed(), {}, Role::kFixed);
  const Window kept = for_each_row(kKept);
  const Window marks = for_each_row(1);
  const Window grad_x1 = output_window(call, 0, Role::kFixed);
  const auto add_columns = [&](Script& script, const Window& known_marks) {
    std::vector<Window> results;
    if (call.outputs[1]) results.push_back(output_window(call, 1, Role::kFixed));
    if (call.outputs[2]) results.push_back(output_window(call, 2, Role::kFixed).with_axis(1));
    Pass columns(call, 1, metric, kColumnSide, known_marks);
    plan_gradients(columns, kept, call.outputs[1].has_value(), call.outputs[2].has_value());
    if (!results.empty()) steps.fold(script, columns.recipe, columns.arrays, results);
  };
  whole->once([&](Script& script) {
    std::vector<Window> results = {kept, marks};
    if (grad_x1.is_present()) results.push_back(grad_x1);
    Pass rows(call, 1, metric, kRowSide);
    plan_rows(rows, grad_x1.is_present());
    steps.fold(script, rows.recipe, rows.arrays, results);
    add_columns(script, {});
    steps.reduce(script, summed()[steps.computed()], {marks}, probe);
  });
  whole->rarely(steps.guard(When::kNotFinite), probe);
  whole->once([&](Script& script) {
    Pass rows(call, 1, metric, kRowSide, marks);
    plan_rows(rows, false);
    rows.recipe.results.resize(kKept);
    steps.fold(script, rows.recipe, rows.arrays, {kept});
    add_columns(script, marks);
    if (!grad_x1.is_present()) return;
    Pass own(call, 1, metric, kRowSide, marks);
    plan_gradients(own, kept, true, false);
    steps.fold(script, own.recipe, own.arrays, {grad_x1});
  });
  return whole;
}

}  // namespace lanefold::detail
