#include "operator/steps/totals.h"

#include <cmath>

#include "lanefold/core/pair_operand.h"
#include "operator/moves.h"

namespace lanefold::detail {
namespace {

struct Storage {
  Gradient gradient;
  Total total;
  /// The sum of all its values, which is not finite if any of them is not.
  Window probe;
};

Total keep_total(const SlabSteps& steps, Slabs& slabs, const Gradient& gradient) {
  const Window& output = gradient.output;
  const auto plane = [&] { return slabs.keep(steps.computed(), output.spec.shape, output.role); };
  if (gradient.dense) return {plane(), plane()};
  if (output.spec.dtype == steps.computed()) return {output, plane()};
  // A correction needs the range of float32, but few digits.
  Window low = output;
  low.spec.dtype = DType::kBFloat16;
  return {plane(), low};
}

bool has_short_low(const Total& total) { return total.low.spec.dtype != total.high.spec.dtype; }

void clear(const SlabSteps& steps, Script& script, const Total& total) {
  for (const Window& part : {total.high, total.low})
    steps.map(script, zero_variant(same_size(part.spec.dtype)), {part}, {part});
}

void reopen(const SlabSteps& steps, Script& script, const Total& total) {
  const auto variant = has_short_low(total) ? reopen_short_low_variant : reopen_variant;
  steps.map(script, variant(steps.computed()), {total.high}, {total.high, total.low});
}

// The result stays in the high part too.
void close(const SlabSteps& steps, Script& script, const Storage& storage, bool scaled_down) {
  const auto& [high, low] = storage.total;
  const auto variant =
      has_short_low(storage.total) ? corrected_short_low_variant : corrected_variant;
  steps.map(script, variant(steps.computed()), {high, low}, {high},
            {Param{storage.gradient.factor / (scaled_down ? kRetryScale : 1)}});
  if (high.memory != Window::Memory::kOutput) steps.convert(script, high, storage.gradient.output);
}

bool is_finite(const Window& probe, const SlabPosition& at) {
  return probe.spec.dtype == DType::kFloat64 ? std::isfinite(read_at<double>(at[probe]))
                                             : std::isfinite(read_at<float>(at[probe]));
}

}  // namespace

void add_to(const SlabSteps& steps, Script& script, const std::optional<Total>& total,
            Window part) {
  if (!total) return;
  const DType computed = steps.computed();
  const Window high = script.part(total->high);
  const Window low = script.part(total->low);
  if (part.spec.count() != high.spec.count()) {
    const Window sum = script.temporary(computed, high.spec.shape);
    steps.reduce(script, plain_sum_variant(computed), {part}, sum);
    part = sum;
  }
  const auto variant = has_short_low(*total) ? add_short_low_variant : add_compensated_variant;
  steps.map(script, variant(computed), {high, low, part}, {high, low});
}

void sum_over_slabs(const SlabSteps& steps, Slabs& slabs, const std::vector<Gradient>& gradients,
                    const Dims& slab, const std::function<void(Script&, const Totals&)>& add_parts,
                    bool above_diagonal) {
  std::vector<Storage> needed;
  Totals totals;
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i].output.is_present()) continue;
    needed.push_back({gradients[i], keep_total(steps, slabs, gradients[i]),
                      slabs.keep(steps.computed(), {}, Window::Role::kFixed)});
    totals.of.at(i) = needed.back().total;
  }
  const auto sum = [&](auto start) {
    slabs.once([&](Script& script) {
      for (const Storage& storage : needed) start(steps, script, storage.total);
    });
    slabs.each(slab, [&](Script& script) { add_parts(script, totals); }, above_diagonal);
    slabs.once([&](Script& script) {
      for (const Storage& storage : needed) close(steps, script, storage, totals.scaled_down);
    });
  };
  sum(clear);

  // The host cannot see a device's values without waiting for them.
  if (steps.on_gpu()) return;
  slabs.once([&](Script& script) {
    for (const Storage& storage : needed)
      steps.reduce(script, plain_sum_variant(steps.computed()), {storage.total.high},
                   storage.probe);
  });
  slabs.stop_if([needed](const SlabPosition& at) {
    return std::all_of(needed.begin(), needed.end(),
                       [&](const Storage& storage) { return is_finite(storage.probe, at); });
  });
  totals.scaled_down = true;
  sum(reopen);
}

}  // namespace lanefold::detail
