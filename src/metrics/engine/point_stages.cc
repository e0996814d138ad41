// Stages that each point goes through alone, such as those that make a row a unit vector. They do
// little arithmetic, so a block of points goes through all of them while it is in one core's cache.
#include "metrics/engine/stage_steps.h"

namespace lanefold::detail {

using graph::kColumns;
using graph::kFeatures;
using graph::kRows;

graph::AxisMask StageSteps::points_of(const graph::Stage& stage) const {
  const graph::Node node = graph_[stage.outputs[0]];
  const graph::AxisMask side = node.axes & ~kFeatures;
  const bool is_alone = node.is_reduction() ? node.payload == kFeatures &&
                                                  node.operands[graph::kWhereNeeded] == kAbsent
                                            : node.is_elementwise();
  return is_alone && (side == kRows || side == kColumns) ? side : 0;
}

void StageSteps::add_for_points(std::span<const graph::Stage* const> stages, graph::AxisMask side) {
  // By whether the stages write them.
  std::array<std::vector<Id>, 2> operands;
  Dims batch;
  bool are_alike = true;
  for (const graph::Stage* stage : stages) {
    const Dims own = batch_of(*stage);
    are_alike = are_alike && (stage == stages[0] || own == batch);
    batch = own;
    for (const Id id : stage->inputs) {
      if (std::ranges::count(operands[0], id) + std::ranges::count(operands[1], id) == 0)
        operands[0].push_back(id);
    }
    for (const Id id : stage->outputs) {
      output(id, batch);
      operands[1].push_back(id);
    }
  }
  // As [..., points, features], whichever side the points are on.
  const auto window_of = [&](Id id) { return value(id).view(side | kFeatures); };
  int64_t point_bytes = 0;
  for (const std::vector<Id>& ids : operands) {
    for (const Id id : ids)
      point_bytes +=
          graph_[id].axes & side ? window_of(id).spec.shape.from_end(1) * size_of(type_) : 0;
  }
  const Dims shape = appended(batch, {window_of(operands[1][0]).spec.shape.from_end(2), 1});
  // Fewer points would leave the lanes of a contraction idle.
  constexpr int64_t kFewest = 32;
  const int64_t most = std::max(
      round_down(traits().core_bytes / std::max<int64_t>(point_bytes, 1), kFewest), kFewest);
  if (traits().core_bytes == 0 || stages.size() == 1 || !are_alike ||
      std::max(operands[0].size(), operands[1].size()) > kMaxStepOperands ||
      TensorSpec(type_, shape).count() < 2 * most) {
    for (const graph::Stage* stage : stages) add(*stage);
    return;
  }
  const auto write = [&](const Backend& backend, Script& script) {
    StageSteps inner({*this, backend}, script, staged_, numbers_, type_, {});
    for (const auto memory : {Window::Memory::kInput, Window::Memory::kOutput}) {
      int64_t place = 0;
      for (const Id id : operands[memory == Window::Memory::kOutput ? 1 : 0]) {
        const Window whole{window_of(id).spec, Role::kRowPoints, memory, place++};
        inner.values_[id] = Placed::of(script.part(whole), side | kFeatures);
      }
    }
    for (const graph::Stage* stage : stages) inner.add(*stage);
  };
  script_.add(backend_.side_by_side({}, shape, choose_slab(shape, {most, 2 * most, 1}), write),
              graph::mapped(operands[0], window_of), graph::mapped(operands[1], window_of));
}

}  // namespace lanefold::detail
