#include "operator/steps/totals.h"

#include "operator/moves.h"

namespace lanefold::detail {
namespace {

struct Storage {
  size_t place;
  Gradient gradient;
  Total total;
};

Total keep_total(const Steps& steps, Slabs& slabs, const Gradient& gradient) {
  const Window& output = gradient.output;
  const auto plane = [&] { return slabs.keep(steps.computed(), output.spec.shape, output.role); };
  if (gradient.dense) return {plane(), plane()};
  if (output.spec.dtype == steps.computed()) return {output, plane()};
  // A 16-bit output holds the low part meanwhile, which needs float32's range but few digits.
  Window low = output;
  low.spec.dtype = DType::kBFloat16;
  return {plane(), low};
}

void clear(const Steps& steps, Script& script, const Total& total) {
  for (const Window& part : {total.high, total.low})
    steps.map(script, zero()[same_size(part.spec.dtype)], {part}, {part});
}

void reopen(const Steps& steps, Script& script, const Total& total) {
  steps.map(script, total_reopened()[total.low.spec.dtype], {total.low, total.high},
            {total.high, total.low});
}

// The result stays in the high part too.
void close(const Steps& steps, Script& script, const Storage& storage, bool scaled_down) {
  const auto& [high, low] = storage.total;
  steps.map(script, total_closed()[low.spec.dtype], {low, high}, {high},
            {Param{storage.gradient.factor / (scaled_down ? kRetryScale : 1)}});
  if (high.memory != Window::Memory::kOutput) steps.convert(script, high, storage.gradient.output);
}

}  // namespace

void add_to(const Steps& steps, Script& script, const std::optional<Total>& total, Window part) {
  if (!total) return;
  const DType computed = steps.computed();
  const Window high = script.part(total->high);
  if (!total->low.is_present()) return steps.convert(script, part, high);
  const Window low = script.part(total->low);
  if (part.spec.count() != high.spec.count()) {
    const Window sum = script.temporary(computed, high.spec.shape);
    steps.reduce(script, summed()[computed], {part}, sum);
    part = sum;
  }
  steps.map(script, total_plus()[low.spec.dtype], {low, high, part}, {high, low});
}

Planned sum_over_slabs(const Steps& steps, std::string_view name, const Dims& shape,
                       const Dims& slab, const std::vector<Gradient>& gradients,
                       const AddParts& add_parts, bool above_diagonal) {
  auto slabs = std::make_unique<Slabs>(name, shape);
  std::vector<Storage> needed;
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (gradients[i].output.is_present())
      needed.push_back({i, gradients[i], keep_total(steps, *slabs, gradients[i])});
  }
  // The sum of all the totals' values, which is not finite if any of them is not.
  const Window probe = slabs->keep(steps.computed(), {}, Role::kFixed);
  const auto sum = [&](bool is_retry) {
    Totals totals{.scaled_down = is_retry};
    std::vector<Storage> added;
    for (const Storage& storage : needed) {
      const bool is_written = !is_retry && storage.gradient.has_one_part &&
                              storage.total.high.memory == Window::Memory::kOutput;
      totals.of.at(storage.place) = is_written ? Total{storage.total.high, {}} : storage.total;
      if (!is_written) added.push_back(storage);
    }
    slabs->once([&](Script& script) {
      for (const Storage& storage : added)
        (is_retry ? reopen : clear)(steps, script, storage.total);
    });
    slabs->each(slab, [&](Script& script) { add_parts(script, totals); }, above_diagonal);
    slabs->once([&](Script& script) {
      for (const Storage& storage : added) close(steps, script, storage, is_retry);
    });
  };
  sum(false);

  if (needed.empty()) return slabs;
  slabs->once([&](Script& script) {
    const Window part = script.temporary(steps.computed(), {});
    for (const Storage& storage : needed) {
      const bool is_first = &storage == needed.data();
      steps.reduce(script, summed()[steps.computed()], {storage.total.high},
                   is_first ? probe : part);
      if (!is_first) steps.map(script, added()[steps.computed()], {probe, part}, {probe});
    }
  });
  slabs->rarely(steps.guard(When::kOverflowed), probe);
  sum(true);
  return slabs;
}

}  // namespace lanefold::detail
