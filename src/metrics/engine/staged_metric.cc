#include "metrics/engine/staged_metric.h"

namespace lanefold::detail {
namespace {

using graph::kColumns;
using graph::kFeatures;
using graph::kRows;

constexpr int kSources[] = {graph::kX1, graph::kX2, graph::kParameters};
constexpr graph::AxisMask kAxes[] = {kRows | kFeatures, kColumns | kFeatures, kFeatures};

size_t side_of(int source) { return std::ranges::find(kSources, source) - kSources; }

// Sums start at 0. A fused product of two different factors can still underflow to -0.
bool is_never_minus_zero(const graph::Graph& graph, Id id) {
  while (graph[id].op == Opcode::kDerivedAs) id = graph[id].operands[0];
  const graph::Node node = graph[id];
  return node.op == Opcode::kSum || graph::is_euclidean(graph, id) ||
         (node.op == Opcode::kDot && node.operands[0] == node.operands[1]);
}

}  // namespace

StagedMetric::StagedMetric(std::shared_ptr<const MetricFormula> formula, std::array<bool, 3> needed,
                           bool joins_sides)
    : formula_(std::move(formula)), needed_(needed) {
  graph::Graph graph = formula_->graph;
  const Id distance = formula_->distance;
  std::vector<Id> results;
  if (needed == std::array<bool, 3>{}) {
    // Adding 0 turns -0 into 0, so that equal distances have equal bits, by which searches order
    // them.
    results = {is_never_minus_zero(graph, distance)
                   ? distance
                   : graph.apply(Opcode::kAdd, {distance, graph.constant(0)})};
  } else {
    const auto is_wanted = [&](int source) {
      return side_of(source) < needed.size() && needed[side_of(source)];
    };
    const graph::Adjoint start{distance, graph.input(graph::kIncoming, kRows | kColumns)};
    for (const auto& [id, gradient] : graph::pull(graph, {start}, is_wanted)) {
      const graph::Node leaf = graph[id];
      shares_[side_of(static_cast<int>(leaf.payload & ~graph::kTransposed))].push_back(
          {leaf, results.size()});
      results.push_back(gradient);
      if (leaf.op == Opcode::kTransform) results.push_back(leaf.operands[0]);
    }
  }
  staged_ = graph::cut_into_stages(graph, results, joins_sides);
}

int64_t StagedMetric::pair_bytes() const {
  const int64_t planes = staged_.total([](const graph::Node& node) {
    return graph::is_part(node) ? node.span.length + 1 : node.varies_by_pair();
  });
  // A stage that sums both sides keeps a partial sum over each block of rows.
  int64_t partials = 0;
  for (const graph::Stage& stage : staged_.stages) {
    int64_t features = 0;
    bool sums_columns = false;
    for (const Id id : stage.outputs) {
      const graph::Node node = staged_.graph[id];
      if (!node.is_reduction() || node.op == Opcode::kSquaredDistanceSlope) continue;
      features += node.payload == kRows ? node.span.length : 0;
      sums_columns |= node.payload == kColumns;
    }
    if (sums_columns) partials = std::max(partials, ceil_div(features, kSumBlock));
  }
  return (planes + partials) * size_of(formula_->type);
}

int64_t StagedMetric::feature_bytes() const {
  const auto is_plane = [](const graph::Node& node) {
    return node.has(kFeatures) && !graph::is_part(node) && node.op != Opcode::kPackBits;
  };
  const int64_t planes = staged_.total(is_plane) + (formula_->keeps_integers ? 4 : 0);
  // Half of the planes are for each side.
  return std::max<int64_t>(ceil_div(planes, int64_t{2}), 1) * size_of(formula_->type);
}

bool StagedMetric::transforms() const {
  return staged_.total([](const graph::Node& node) { return node.op == Opcode::kTransform; }) != 0;
}

StageSteps StagedMetric::stages_on(const Steps& steps, Script& script, const Window& x1,
                                   const Window& x2, const Window& incoming) const {
  std::vector<Window> all = {x1, x2, {}, {}};
  for (const int side : {0, 1}) {
    const TensorSpec& spec = all[side].spec;
    if (!formula_->keeps_integers || !has_rest(spec.dtype)) continue;
    all[side + 2] = script.temporary(DType::kFloat64, spec.shape);
    steps.map(script, rest_beyond_float64()[spec.dtype], {all[side]}, {all[side + 2]});
  }
  return {steps, script, staged_, formula_->numbers, formula_->type, std::move(all), incoming};
}

std::array<Window, 3> StagedMetric::gradients(const Steps& steps, Script& script,
                                              const Window& incoming, const Window& x1,
                                              const Window& x2) const {
  const DType type = formula_->type;
  StageSteps stages = stages_on(steps, script, x1, x2, incoming);
  std::array<Window, 3> totals;
  std::array<bool, 3> is_done{};
  for (size_t side = 0; side < totals.size(); ++side) {
    if (!needed_[side]) continue;
    Dims shape = {1, std::ssize(formula_->numbers[graph::kParameters])};
    if (side < 2)
      shape = appended(incoming.spec.shape.without_last(2),
                       std::span((side == 0 ? x1 : x2).spec.shape).last(2));
    totals[side] = script.temporary(type, shape);
    const std::vector<Share>& shares = shares_[side];
    is_done[side] = side < 2 && shares.size() == 1 &&
                    shares[0].leaf.span == graph::Span{0, 1, shape.from_end(1)} &&
                    stages.aim(shares[0].result, totals[side], kAxes[side]);
  }
  stages.run();

  for (size_t side = 0; side < totals.size(); ++side) {
    if (!needed_[side]) continue;
    if (!is_done[side]) steps.map(script, filled()[type], {totals[side]}, {totals[side]});
    for (const auto& [leaf, result] : is_done[side] ? std::vector<Share>{} : shares_[side]) {
      graph::Span span = leaf.span;
      Window share = stages.result(result).view(kAxes[side]);
      if (leaf.op == Opcode::kTransform) {
        span.length *= span.length;
        share = stages.outer_products(stages.result(result), stages.result(result + 1), leaf.axes);
      } else if (side == 2 && share.spec.rank() > 2 && share.spec.count() != 0) {
        const Window each =
            std::exchange(share, script.temporary(type, {1, share.spec.shape.from_end(1)}));
        steps.reduce(script, summed()[type], {each}, share);
      }
      const Window part = StageSteps::Placed::of(totals[side], kAxes[side])
                              .part(span, leaf.has(kFeatures))
                              .view(kAxes[side]);
      steps.map(script, added()[type], {part, share}, {part});
    }
    totals[side] = stages.narrowed(totals[side]);
  }
  return totals;
}

}  // namespace lanefold::detail
