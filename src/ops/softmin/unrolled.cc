// softmin as unrolled folds, for p of 1 and 2 on short rows. The backward call folds the pairs once
// along the rows of x1, and once along those of x2.
#include <numbers>

#include "ops/softmin/softmin.h"
#include "ops/softmin/weights.h"

namespace lanefold::detail {
namespace {

using graph::FoldRecipe;
using graph::kColumnSide;
using graph::kRowSide;
using graph::Side;
using graph::Term;

// What the backward call keeps of each row of x1. weights.h describes these.
enum Kept : uint8_t { kReference, kReferenceLow, kShare, kShift, kKept };

// Each row also has a mark, which is infinite if the row needs the rare passes: if its distances
// all overflow, or if a huge incoming gradient lifts weights that underflow.
constexpr double kFarRow = -HUGE_VAL;
constexpr double kLiftedRow = HUGE_VAL;

// One fold over the pairs. With `marks`, far rows are weighed in smaller units.
class Pass {
 public:
  Pass(const Softmin& softmin, Side side_of_x1, const Window& marks = {})
      : softmin_(softmin), side_of_x1_(side_of_x1) {
    const Side side_of_x2 = side_of_x1 == kRowSide ? kColumnSide : kRowSide;
    Dims& shape = arrays_.shape;
    if (side_of_x1 == kColumnSide) std::swap(shape[shape.size() - 1], shape[shape.size() - 2]);
    const Term own = row_of(kRowSide, side_of_x1 == kRowSide ? softmin.x1 : softmin.x2);
    const Term other = row_of(kColumnSide, side_of_x1 == kRowSide ? softmin.x2 : softmin.x1);
    // A squared distance takes the unit twice, and that square may be out of range.
    const int degree = softmin.metric.p == 2 && !softmin.metric.root ? 2 : 1;
    const double small = degree == 1 ? 0x1p-10 : steps_.is_double() ? 0x1p-520 : 0x1p-70;
    const Term unit =
        marks.is_present() ? where(row_of(side_of_x1, marks)[0] == kFarRow, small, 1) : 1;
    measure(own - other, (own * unit) - (other * unit));
    arrays_.numbers = {-std::numbers::log2e / softmin.temperature};
    rate_ = recipe_.add_number();
    for (int i = 0; i < degree && marks.is_present(); ++i)
      rate_ = max(rate_ / unit, steps_.is_double() ? -0x1p900 : -0x1p100);
    if (!softmin.bias.is_present()) return;
    Term bias = row_of(side_of_x2, softmin.bias.transposed())[0];
    for (int i = 0; i < degree; ++i) bias = bias * unit;
    cost_low_ = soft::cost_low(cost_, bias);
    cost_ = either(soft::cost_of(cost_, bias), cost_ - bias);
  }

  void find_results(Script& script, const Window& out) && {
    weigh_by_cost();
    recipe_.results = {{(recipe_.reference() + (log2(recipe_.total_weight()) / rate_)).id()}};
    steps_.fold(script, recipe_, arrays_, {out});
  }

  /// Gives what is kept of each row of x1. `marks` and `grad_x1` may be absent.
  void keep_rows(Script& script, const Window& kept, const Window& marks,
                 const Window& grad_x1) && {
    const Term g = row_of(kRowSide, softmin_.grad)[0];
    weigh_by_cost();
    if (cost_low_) recipe_.key_low = cost_low_->id();
    const Term share = soft::share_of(g, recipe_.total_weight());
    // Shifting small shares too makes most products 0 that would be subnormal, and slow.
    const Term shift = soft::shift_of(share, 0x1p-60, steps_.is_double());
    const Term is_far = g != 0 && recipe_.total_weight() == 0;
    give(kept, {recipe_.reference(), recipe_.reference_low(), share * quick_exp2(-shift), shift});
    give(marks, {where(is_far, kFarRow, where(abs(g) > 0x1p30, kLiftedRow, 0))});
    if (grad_x1.is_present()) {
      add_piece(factor_ * direction_);
      if (inverse_) recipe_.common = inverse_->id();
      give(grad_x1, {times(share, recipe_.sums())});
    }
    steps_.fold(script, recipe_, arrays_, results_);
  }

  /// Gives the gradients of the fold's rows and of their bias, either of which may be absent.
  void find_gradients(Script& script, const Window& kept_rows, const Window& of_points,
                      const Window& of_bias) && {
    const Term kept = row_of(side_of_x1_, kept_rows);
    Term excess = either(above(cost_, kept[kReference]), cost_ - kept[kReference]);
    if (cost_low_) excess = (excess + *cost_low_) - kept[kReferenceLow];
    const Term product = quick_exp2(mul_add(excess, rate_, kept[kShift])) * kept[kShare];
    const Term weight = either(soft::incoming_of(product, cost_, kept[kShare]), product);
    if (of_points.is_present()) add_piece(factor_ * along_direction(weight));
    // A larger bias lowers the result.
    if (of_bias.is_present()) add_piece(-weight);
    recipe_.results = {{recipe_.sums().id(), {0, 1, recipe_.width}}};
    for (const Window& result : {of_points, of_bias}) {
      if (result.is_present()) results_.push_back(result);
    }
    if (!results_.empty()) steps_.fold(script, recipe_, arrays_, results_);
  }

 private:
  Term row_of(Side side, const Window& window) { return arrays_.add(recipe_, side, window); }

  /// Gives `careful`, and has the quick step compute `quick` in its place.
  Term either(Term careful, Term quick) {
    recipe_.quick_twins[careful.id()] = quick.in(recipe_.graph);
    return careful;
  }

  void weigh_by_cost() {
    recipe_.kind = FoldRecipe::Kind::kSoft;
    recipe_.key = cost_.id();
    recipe_.rate = rate_.id();
  }

  // Gives `value` the features after those of the last piece.
  static void append(std::vector<graph::Piece>& list, Term value) {
    const int64_t start = list.empty() ? 0 : list.back().span.start + list.back().span.length;
    list.push_back({value.id(), {start, 1, std::max<int64_t>(value.length(), 1)}});
  }

  void add_piece(Term term) {
    append(recipe_.pieces, term);
    recipe_.width = recipe_.pieces.back().span.start + recipe_.pieces.back().span.length;
  }

  void give(const Window& to, std::initializer_list<Term> values) {
    if (!to.is_present()) return;
    results_.push_back(to);
    for (const Term& value : values) append(recipe_.results, value);
  }

  // `difference` is `unscaled` in the pass's units.
  void measure(Term unscaled, Term difference) {
    const BoundMetric& metric = softmin_.metric;
    cost_ = metric.p == 1 ? sum(abs(difference)) : dot(difference, difference);
    direction_ = metric.p == 1 ? sign(unscaled) : unscaled;
    factor_ = metric.p == 1 || metric.root ? 1 : 2;
    if (!metric.root) return;
    const Term is_ordinary = cost_ >= 0x1p-60 && cost_ <= 0x1p60;
    const Term unit = either(where(is_ordinary, 1, inverse_scale(largest(abs(difference)))), 1);
    direction_ = difference * unit;
    const Term length =
        either(sqrt(dot(direction_, direction_)), where(is_ordinary, sqrt(cost_), NAN));
    cost_ = length / unit;
    inverse_ = 1 / length;
  }

  Term along_direction(Term weight) {
    if (!inverse_) return times(weight, direction_);
    // Only a huge weight overflows when it is divided by the length.
    const Term fits = isfinite(times(weight, *inverse_));
    return times(either(where(fits, times(weight, *inverse_), weight), weight * *inverse_),
                 either(where(fits, direction_, times(direction_, *inverse_)), direction_));
  }

  const Softmin& softmin_;
  Side side_of_x1_;
  Steps steps_{softmin_.call};
  FoldRecipe recipe_;
  PairArrays arrays_{{}, {}, softmin_.shape, softmin_.exclude_self};
  std::vector<Window> results_;
  Term cost_ = 0;
  /// Set with a bias.
  std::optional<Term> cost_low_;
  Term rate_ = 0;
  /// The distance's gradient for the fold's rows is `direction_` times `inverse_` times `factor_`.
  Term direction_ = 0;
  std::optional<Term> inverse_;
  double factor_ = 1;
};

// A small call would not repay generating code, and a few rows would not fill the SIMD lanes. Past
// `most_features` the register tiles of the staged fold are faster, since they load less.
bool is_worth_unrolling(const Softmin& softmin, int64_t most_features) {
  const Backend& backend = *softmin.call.backend;
  const auto [fewer, more] = std::minmax({softmin.shape.from_end(1), softmin.shape.from_end(2)});
  const int64_t features = softmin.x1.spec.shape.from_end(1);
  // Where steps are cheap, so is making code, and the entries of a batch of tiny sets fill lanes.
  const bool is_cheap = backend.traits().steps_are_cheap;
  const bool fills_lanes = is_cheap ? fewer >= 16 || more <= 16 : fewer >= 32;
  return (softmin.metric.p == 1 || softmin.metric.p == 2) && features > 0 &&
         features <= std::min(backend.traits().unrolled_features - kKept - 1, most_features) &&
         fills_lanes &&
         TensorSpec(DType::kBool, softmin.shape).count() >= (is_cheap ? 1 << 13 : 1 << 16) &&
         softmin.temperature >= 0x1p-60 && softmin.temperature <= 0x1p60 &&
         backend.compiles_formulas();
}

}  // namespace

Planned unrolled_softmin(const Softmin& softmin) {
  if (!is_worth_unrolling(softmin, 96)) return nullptr;
  const Window out = output_window(softmin.call, 0, Role::kFixed).with_axis(1);
  return plan_slabs(softmin.metric.name, softmin.shape, softmin.shape,
                    [&](Script& script) { Pass(softmin, kRowSide).find_results(script, out); });
}

Planned unrolled_softmin_backward(const Softmin& softmin) {
  // A fold cannot sum a gradient over the batch, and these folds keep a few values for every row.
  constexpr int64_t kMostRows = int64_t{1} << 19;
  const auto entries = [](const Window& input) {
    return TensorSpec(DType::kBool, input.spec.shape.without_last(2)).count();
  };
  const auto is_broadcast = [&](const Window& input) {
    return input.is_present() && entries(input) != entries(softmin.grad);
  };
  if (!is_worth_unrolling(softmin, 48) || softmin.grad.spec.count() > kMostRows ||
      is_broadcast(softmin.x1) || is_broadcast(softmin.x2) || is_broadcast(softmin.bias))
    return nullptr;

  const Steps steps(softmin.call);
  auto whole = std::make_unique<Slabs>(softmin.metric.name, softmin.shape);
  const Dims& shape = softmin.grad.spec.shape;
  const Window marks = whole->keep(steps.computed(), shape, Role::kFixed);
  const Window kept =
      whole->keep(steps.computed(), appended(shape.without_last(1), {kKept}), Role::kFixed);
  const Window probe = whole->keep(steps.computed(), {}, Role::kFixed);
  const Window of_x1 = output_window(softmin.call, 0, Role::kFixed);
  const Window of_x2 = output_window(softmin.call, 1, Role::kFixed);
  const Window of_bias = output_window(softmin.call, 2, Role::kFixed).with_axis(1);
  whole->once([&](Script& script) {
    Pass(softmin, kRowSide).keep_rows(script, kept, marks, of_x1);
    Pass(softmin, kColumnSide).find_gradients(script, kept, of_x2, of_bias);
    steps.reduce(script, summed()[steps.computed()], {marks}, probe);
  });
  whole->rarely(steps.guard(When::kNotFinite), probe);
  whole->once([&](Script& script) {
    Pass(softmin, kRowSide, marks).keep_rows(script, kept, {}, {});
    Pass(softmin, kColumnSide, marks).find_gradients(script, kept, of_x2, of_bias);
    Pass(softmin, kRowSide, marks).find_gradients(script, kept, of_x1, {});
  });
  return whole;
}

}  // namespace lanefold::detail
