// The soft fold in stages, for softmin and for pair_reduce's logsumexp.
#pragma once

#include "operator/steps/steps.h"

namespace lanefold::detail {

namespace soft {
const ReduceVariants& least_cost();
const ReduceVariants& weight_sum();
const MapVariants& excess_costs();
const MapVariants& merged_rows();
const MapVariants& row_results();
const MapVariants& row_shares();
const MapVariants& incoming();
const MapVariants& exact_incoming();
const MapVariants& choose_far();
}  // namespace soft

/// Costs are multiplied by `scale`. Their rate is `power * rest`, which the compute type may not
/// hold in one number.
struct SoftRate {
  double scale;
  double power;
  double rest;
};

/// The costs of one slab. Both windows are dense, and have the compute type.
struct SlabCosts {
  Window distances;
  Window bias;
};

inline SlabCosts without_bias(const Steps& steps, Script& script, const Window& distances) {
  const Window zeros = script.temporary(steps.computed(), {script.extents().from_end(1)});
  steps.fill(script, zeros, 0);
  return {distances, zeros};
}

/// The references and totals that weights.h describes, for one block of rows.
class SoftSums {
 public:
  /// Make it before the script takes other temporaries. It starts a sweep over every slab.
  /// Rounded costs keep the bound of a result, but the gradients under a bias need `exact_costs`.
  SoftSums(const Steps& steps, Script& script, SoftRate rate, bool exact_costs = false)
      : steps_(steps),
        script_(script),
        params_{Param{rate.scale}, Param{rate.power}, Param{rate.rest}},
        exact_costs_(exact_costs) {
    script.begin(Script::Sweep::kOnce);
    steps.fill(script, reference_, HUGE_VAL);
    steps.fill(script, low_, 0);
    steps.fill(script, total_, 0);
    script.begin(Script::Sweep::kEverySlab);
  }

  void add(SlabCosts costs) const {
    const Arena before = script_.temporaries();
    const Window least = steps_.for_rows(script_);
    const Window low = exact_costs_ ? steps_.for_rows(script_) : low_;
    const Window total = steps_.for_rows(script_);
    Params params = params_;
    const auto find_least = [&](const Window& to) {
      steps_.reduce(script_, soft::least_cost()[steps_.computed()], {costs.distances, costs.bias},
                    to, params);
    };
    find_least(least);
    if (exact_costs_) {
      // A cost's excess over the least has all its digits, and is summed as a distance would be.
      const Window excess = script_.temporary(steps_.computed(), script_.extents());
      map(soft::excess_costs(), {costs.distances, costs.bias, least}, {excess});
      costs = without_bias(steps_, script_, excess);
      params[0] = Param{1};
      find_least(low);
    }
    steps_.reduce(script_, soft::weight_sum()[steps_.computed()],
                  {costs.distances, costs.bias, exact_costs_ ? low : least}, total, params);
    map(soft::merged_rows(), {reference_, low_, total_, least, low, total},
        {reference_, low_, total_});
    script_.free_temporaries_since(before);
  }

  /// Ends the sweep, and gives each row's soft minimum.
  Window finish() const {
    script_.begin(Script::Sweep::kOnce);
    map(soft::row_results(), {reference_, total_}, {reference_});
    return reference_;
  }

  /// Once all slabs are added: writes the gradient of each distance to `to`, from the gradient `g`
  /// of each row. A far row, which has no finite cost, gets 0, or NaN with `spoils_far_rows`.
  void weigh(const SlabCosts& costs, const Window& g, const Window& to,
             bool spoils_far_rows) const {
    const Window share = steps_.for_rows(script_);
    const Window shift = steps_.for_rows(script_);
    const double huge = steps_.is_double() ? 1e300 : 1e30;
    steps_.map(script_, soft::row_shares()[steps_.computed()], {total_, g}, {share, shift},
               {Param{spoils_far_rows ? huge : 0}});
    if (exact_costs_)
      map(soft::exact_incoming(), {costs.distances, costs.bias, reference_, low_, share, shift},
          {to});
    else
      map(soft::incoming(), {costs.distances, reference_, share, shift}, {to});
  }

  void replace_far_rows(const Window& plane, const Window& replacement) const {
    map(soft::choose_far(), {reference_, replacement, plane}, {plane});
  }

 private:
  void map(const MapVariants& kernels, std::vector<Window> from, std::vector<Window> to) const {
    steps_.map(script_, kernels[steps_.computed()], std::move(from), std::move(to), params_);
  }

  const Steps& steps_;
  Script& script_;
  Params params_;
  bool exact_costs_;
  Window reference_ = steps_.for_rows(script_);
  /// What rounding took from the reference.
  Window low_ = steps_.for_rows(script_);
  Window total_ = steps_.for_rows(script_);
};

}  // namespace lanefold::detail
