// softmin as unrolled folds, for p of 1 and 2 on short rows. The backward call folds the pairs once
// along the rows of x1, and once along those of x2.
#include <numbers>

#include "core/message.h"
#include "ops/softmin/softmin.h"
#include "ops/softmin/weights.h"

namespace lanefold::detail {
namespace {

using graph::FoldRecipe;
using graph::kColumnSide;
using graph::kRowSide;
using graph::Side;
using graph::Term;

constexpr int64_t kMostFeatures = 96;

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
    if (side_of_x1 == kColumnSide) arrays_.exchange_sides();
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
    if (cost_low_) {
      excess = (excess + *cost_low_) - kept[kReferenceLow];
      // Intervals would not see how small the low part is.
      const double slack = steps_.is_double() ? 0x1p-50 : 0x1p-21;
      const Term least = min(cost_ * (1 - slack), cost_ * (1 + slack));
      recipe_.bound_twins[excess.id()] = ((least - kept[kReference]) - kept[kReferenceLow]).id();
    }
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
  PairArrays arrays_{softmin_};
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
  if (!why_not_unrolled(softmin.metric, features, softmin.temperature).empty() || features == 0 ||
      fewer == 0 || features > backend.traits().unrolled_features - kKept - 1 ||
      (softmin.has_clouds() && !backend.traits().folds_clouds))
    return false;
  if (softmin.method == SumMethod::kTree) return true;
  // Where steps are cheap, so is making code, and the entries of a batch of tiny sets fill lanes.
  const bool is_cheap = backend.traits().steps_are_cheap;
  const bool fills_lanes = is_cheap ? fewer >= 16 || more <= 16 : fewer >= 32;
  return features <= most_features && fills_lanes &&
         TensorSpec(DType::kBool, softmin.shape).count() >= (is_cheap ? 1 << 13 : 1 << 16) &&
         backend.compiles_formulas();
}

// A gradient of the backward call. A fold cannot sum over the batch, so for an input that is
// broadcast it writes that of each batch entry to kept memory.
class FoldedGradient {
 public:
  FoldedGradient(const Softmin& softmin, const Window& output) : output_(output), folded_(output) {
    if (!output.is_present()) return;
    const Dims all = appended(softmin.shape.without_last(2), std::span(output.spec.shape).last(2));
    if (TensorSpec(DType::kBool, all).count() != output.spec.count()) kept_ = all;
  }

  int64_t kept_values() const { return kept_ ? TensorSpec(DType::kBool, *kept_).count() : 0; }
  void keep(Slabs& slabs, DType dtype) {
    if (kept_) folded_ = slabs.keep(dtype, *kept_, Role::kFixed);
  }
  const Window& folded() const { return folded_; }

  void finish(const Steps& steps, Script& script) const {
    if (!kept_) return;
    const Window total = script.temporary(steps.computed(), output_.spec.shape);
    steps.reduce(script, summed()[steps.computed()], {folded_}, total);
    steps.convert(script, total, output_);
  }

 private:
  Window output_;
  Window folded_;
  std::optional<Dims> kept_;
};

// The folds keep a few values for every row, and some gradients for every batch entry. Much of such
// memory is worth taking only where slabs would take long, and folds may leave pairs out.
bool is_worth_keeping(const Softmin& softmin, int64_t gradient_values) {
  constexpr int64_t kMostRows = int64_t{1} << 19;
  if (softmin.method == SumMethod::kTree) return true;
  if (gradient_values == 0 && softmin.grad.spec.count() <= kMostRows) return true;
  const int64_t points = saturating_add(softmin.x1.spec.count(), softmin.x2.spec.count());
  return softmin.method == SumMethod::kAuto &&
         std::min(softmin.shape.from_end(1), softmin.shape.from_end(2)) >= 1024 &&
         gradient_values / 4 <= std::max(points, int64_t{1} << 22);
}

// Rows of padding meet no column, so with a gradient they would be taken for far rows.
void clear_padding(const Softmin& softmin, Script& script, const Window& grad) {
  const Steps steps(softmin.call);
  steps.convert(script, softmin.grad, grad);
  steps.fill_skipped(script, grad, {.shape = softmin.shape, .tables = {softmin.tables[0]}}, 0);
}

}  // namespace

std::string why_not_unrolled(const BoundMetric& metric, int64_t features, double temperature) {
  if (metric.p != 1 && metric.p != 2) return "it needs a p-norm with p of 1 or 2";
  if (features > kMostFeatures)
    return join("it takes at most ", kMostFeatures, " features, got ", features);
  if (temperature < 0x1p-60 || temperature > 0x1p60)
    return join("it needs a temperature from 2^-60 to 2^60, got ", temperature);
  return {};
}

Planned unrolled_softmin(const Softmin& softmin) {
  if (!is_worth_unrolling(softmin, kMostFeatures)) return nullptr;
  const Window out = output_window(softmin.call, 0, Role::kFixed).with_axis(1);
  return plan_slabs(softmin.metric.name, softmin.shape, softmin.shape,
                    [&](Script& script) { Pass(softmin, kRowSide).find_results(script, out); });
}

Planned unrolled_softmin_backward(const Softmin& softmin) {
  if (!is_worth_unrolling(softmin, kMostFeatures / 2)) return nullptr;
  std::array gradients = {
      FoldedGradient(softmin, output_window(softmin.call, 0, Role::kFixed)),
      FoldedGradient(softmin, output_window(softmin.call, 1, Role::kFixed)),
      FoldedGradient(softmin, output_window(softmin.call, 2, Role::kFixed).with_axis(1))};
  int64_t kept_values = 0;
  for (const FoldedGradient& one : gradients)
    kept_values = saturating_add(kept_values, one.kept_values());
  if (!is_worth_keeping(softmin, kept_values)) return nullptr;

  const Steps steps(softmin.call);
  auto whole = std::make_unique<Slabs>(softmin.metric.name, softmin.shape);
  const Dims& shape = softmin.grad.spec.shape;
  const Window marks = whole->keep(steps.computed(), shape, Role::kFixed);
  const Window kept =
      whole->keep(steps.computed(), appended(shape.without_last(1), {kKept}), Role::kFixed);
  const Window probe = whole->keep(steps.computed(), {}, Role::kFixed);
  for (FoldedGradient& gradient : gradients) gradient.keep(*whole, steps.computed());
  const Window& of_x1 = gradients[0].folded();
  const Window& of_x2 = gradients[1].folded();
  const Window& of_bias = gradients[2].folded();
  Softmin cleared = softmin;
  const bool has_padding = !softmin.is_packed && softmin.tables[0].is_present();
  if (has_padding) cleared.grad = whole->keep(steps.computed(), shape, Role::kFixed);
  whole->once([&](Script& script) {
    if (has_padding) clear_padding(softmin, script, cleared.grad);
    Pass(cleared, kRowSide).keep_rows(script, kept, marks, of_x1);
    Pass(cleared, kColumnSide).find_gradients(script, kept, of_x2, of_bias);
    for (const FoldedGradient& gradient : gradients) gradient.finish(steps, script);
    steps.reduce(script, summed()[steps.computed()], {marks}, probe);
  });
  whole->rarely(steps.guard(When::kNotFinite), probe);
  whole->once([&](Script& script) {
    Pass(cleared, kRowSide, marks).keep_rows(script, kept, {}, {});
    Pass(cleared, kColumnSide, marks).find_gradients(script, kept, of_x2, of_bias);
    Pass(cleared, kRowSide, marks).find_gradients(script, kept, of_x1, {});
    for (const FoldedGradient& gradient : gradients) gradient.finish(steps, script);
  });
  return whole;
}

}  // namespace lanefold::detail
