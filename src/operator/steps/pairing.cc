#include "operator/steps/pairing.h"

#include "core/message.h"
#include "operator/checks.h"
#include "operator/steps/steps.h"

namespace lanefold::detail {
namespace {

// In the order of SumMethod.
constexpr std::string_view kSumMethods[] = {"auto", "brute", "tree", "grid"};

}  // namespace

void Pairing::exchange_sides() {
  std::swap(shape[shape.size() - 1], shape[shape.size() - 2]);
  std::swap(tables[0], tables[1]);
}

SumMethod sum_method_of(const Call& call) {
  return static_cast<SumMethod>(checked_choice(call, "method", kSumMethods));
}

void refuse_method(const Call& call, std::string_view reason) {
  fail<ValueError>(call.name, "the method ", kSumMethods[static_cast<int>(sum_method_of(call))],
                   " cannot serve this call: ", reason, "; use auto or brute");
}

Pairing pairing_of(const Call& call, const Dims& shape) {
  const size_t lengths = first_table(call);
  const size_t offsets = lengths + CloudTables::kOffsets1;
  Pairing pairing{.shape = shape,
                  .exclude_self = call.attribute<bool>("exclude_self"),
                  .method = sum_method_of(call),
                  .is_packed = call.inputs[offsets].has_value()};
  call.backend->require_method(pairing.method);
  for (size_t side = 0; side < 2; ++side) {
    const Window table =
        input_window(call, (pairing.is_packed ? offsets : lengths) + side, Role::kRowPoints);
    pairing.tables[side] = (pairing.is_packed ? table : table.with_axis(1)).with_axis(2);
  }
  return pairing;
}

Planned over_clouds(const Call& call, const Dims& shape, Planned plan,
                    std::array<std::string_view, 2> sides) {
  Outline outline{plan->summary(), plan->workspace_bytes(), plan->pairs()};
  if (outline.summary.method.empty()) outline.summary.method = "brute";
  const size_t first = first_table(call);
  CloudTables tables{shape, {}, sides};
  std::ranges::copy(std::span(call.inputs).subspan(first, CloudTables::kCount),
                    tables.specs.begin());
  const auto* const slabs = dynamic_cast<const Slabs*>(plan.get());
  return planned(std::move(outline),
                 [plan = std::move(plan), slabs, tables, first, op = std::string(call.name),
                  backend = call.backend](const RunArgs& args) {
                   if (!tables.are_given()) return plan->run(args);
                   CloudTables::Data given{};
                   for (size_t i = 0; i < given.size(); ++i)
                     given[i] = tables.specs[i] ? bytes_of(args.inputs[first + i]) : nullptr;
                   const HostTables clouds(op, tables, *backend, given, args.options);
                   if (slabs == nullptr) return plan->run(args);
                   slabs->run(args, [&](const Dims& origin, const Dims& extents) {
                     return clouds.meet_in(origin, extents);
                   });
                 });
}

}  // namespace lanefold::detail
