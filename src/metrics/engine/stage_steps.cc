#include "metrics/engine/stage_steps.h"

#include <map>

#include "core/threads/run_context.h"
#include "metrics/minkowski/minkowski.h"

namespace lanefold::detail {
namespace {

using graph::kColumns;
using graph::kFeatures;
using graph::kRows;
using Placed = StageSteps::Placed;

// The places of the axes in a Placed.
enum : uint8_t { kRowAxis, kColumnAxis, kFeatureAxis };

// The two axes that a window over `axes` shows. One that it lacks has length 1.
std::array<int, 2> shown(graph::AxisMask axes) {
  if ((axes & kFeatures) == 0) return {kRowAxis, kColumnAxis};
  return {(axes & kColumns) != 0 ? kColumnAxis : kRowAxis, kFeatureAxis};
}

// The axes that are the rows, the columns and the depth of a reduction's contraction.
std::array<int, 3> contracted_axes(const graph::Node& reduction) {
  if (reduction.payload == kFeatures) return {kRowAxis, kColumnAxis, kFeatureAxis};
  if (reduction.payload == kColumns) return {kRowAxis, kFeatureAxis, kColumnAxis};
  return {kColumnAxis, kFeatureAxis, kRowAxis};
}

// The same memory, with one of the three axes moved to the end of the batch axes.
Placed with_batch_axis(Placed placed, int axis) {
  placed.batch.spec.shape.push_back(std::exchange(placed.extents[axis], 1));
  placed.batch.spec.byte_strides.push_back(std::exchange(placed.strides[axis], 0));
  return placed;
}

Window along_all_axes(Placed placed) {
  for (const int axis : {kRowAxis, kColumnAxis, kFeatureAxis})
    placed = with_batch_axis(placed, axis);
  return placed.batch;
}

graph::AxisMask axes_of_source(int source) {
  if (source == graph::kIncoming) return kRows | kColumns;
  return kFeatures | (source >= graph::kX2 && (source - graph::kX2) % 2 == 0 ? kColumns : kRows);
}

template <class T>
std::vector<std::byte> bytes_as(const std::vector<double>& numbers) {
  const std::vector<T> values(numbers.begin(), numbers.end());
  const auto bytes = std::as_bytes(std::span(values));
  return {bytes.begin(), bytes.end()};
}

}  // namespace

Placed Placed::of(const Window& window, graph::AxisMask axes) {
  Placed placed{window};
  placed.batch.spec.shape = window.spec.shape.without_last(2);
  placed.batch.spec.byte_strides = window.spec.byte_strides.without_last(2);
  for (const int i : {0, 1}) {
    placed.extents[shown(axes)[i]] = window.spec.shape.from_end(2 - i);
    placed.strides[shown(axes)[i]] = broadcast_stride(window.spec, 2 - i);
  }
  return placed;
}

Window Placed::view(graph::AxisMask axes) const {
  const auto [first, second] = shown(axes);
  Window window = batch;
  window.spec.shape = appended(batch.spec.shape, {extents[first], extents[second]});
  window.spec.byte_strides = appended(batch.spec.byte_strides, {strides[first], strides[second]});
  return window;
}

Placed Placed::part(const graph::Span& span, bool keeps_axis) const {
  Placed placed = *this;
  placed.batch.offset += span.start * strides[kFeatureAxis];
  placed.extents[kFeatureAxis] = keeps_axis ? span.length : 1;
  placed.strides[kFeatureAxis] *= keeps_axis && span.length > 1 ? span.step : 0;
  return placed;
}

const Placed& StageSteps::source(int index) {
  if (const auto found = sources_.find(index); found != sources_.end()) return found->second;
  Window window;
  if (index < graph::kIncoming) {
    const std::vector<double>& list = numbers_[index];
    window = script_.constants().add(
        type_, type_ == DType::kFloat64 ? bytes_as<double>(list) : bytes_as<float>(list),
        [&](std::vector<std::byte> bytes) { return backend_.constants(std::move(bytes)); });
  } else {
    window = index == graph::kIncoming ? incoming_ : given_[index - graph::kX1];
    const bool is_direct = type_ == DType::kFloat64 && kIntegers.contains(window.spec.dtype);
    if (window.spec.dtype != type_ && !is_direct) window = widened(script_, window);
    if (window.spec.dtype != type_) window = in_float64(script_, window);
  }
  return sources_[index] = Placed::of(window, axes_of_source(index));
}

const Placed& StageSteps::value(Id id) {
  if (const auto found = values_.find(id); found != values_.end()) return found->second;
  const graph::Node input = graph_[id];
  const Placed& whole = source(static_cast<int>(input.payload));
  return values_[id] = input.payload == graph::kIncoming
                           ? whole
                           : whole.part(input.span, input.has(kFeatures));
}

Window StageSteps::narrowed(const Window& window) const {
  if (type_ == computed_) return window;
  const Window narrow = script_.temporary(computed_, window.spec.shape);
  map(script_, to_float32()[type_], {window}, {narrow});
  return narrow;
}

bool StageSteps::aim(size_t index, const Window& window, graph::AxisMask axes) {
  const Id id = staged_.results[index];
  const graph::Node node = graph_[id];
  if (window.spec.dtype != type_ || node.axes != axes || node.op == Opcode::kInput ||
      node.op >= Opcode::kTransform)
    return false;
  return values_.try_emplace(id, Placed::of(window, axes)).second;
}

Dims StageSteps::batch_of(const graph::Stage& stage) {
  const graph::Node first = graph_[stage.outputs[0]];
  if (first.op == Opcode::kPackBits)
    return given_[graph_[stage.inputs[0]].payload - graph::kX1].spec.shape.without_last(2);
  Dims batch;
  const auto widen = [&](Id id) {
    batch = broadcast_shapes(batch, value(id).batch.spec.shape).value();
  };
  std::ranges::for_each(stage.inputs, widen);
  if (first.is_reduction() && first.operands[graph::kWhereNeeded] != kAbsent)
    widen(first.operands[graph::kWhereNeeded]);
  for (const Id id : stage.outputs) {
    if (values_.contains(id)) widen(id);
  }
  return batch;
}

const Placed& StageSteps::output(Id id, const Dims& batch) {
  if (values_.contains(id)) return values_[id];
  const graph::Node node = graph_[id];
  const std::array<int64_t, 3> extents = {node.has(kRows) ? given_[0].spec.shape.from_end(2) : 1,
                                          node.has(kColumns) ? given_[1].spec.shape.from_end(2) : 1,
                                          node.has(kFeatures) ? node.span.length : 1};
  if (graph::is_part(node)) {
    Placed placed{script_.temporary(type_, appended(batch, extents)), extents};
    TensorSpec& spec = placed.batch.spec;
    for (int axis = 0; axis < 3; ++axis) placed.strides.at(axis) = broadcast_stride(spec, 3 - axis);
    spec.shape = batch;
    spec.byte_strides = spec.byte_strides.without_last(3);
    return values_[id] = placed;
  }
  const auto [first, second] = shown(node.axes);
  return values_[id] = Placed::of(
             script_.temporary(type_, appended(batch, {extents[first], extents[second]})),
             node.axes);
}

void StageSteps::add(const graph::Stage& stage) {
  const Dims batch = batch_of(stage);
  for (const Id id : stage.outputs) output(id, batch);
  const graph::Node node = graph_[stage.outputs[0]];
  const Placed& to = value(stage.outputs[0]);
  if (to.extents[kFeatureAxis] == 0) return;
  if (graph::is_euclidean(graph_, stage.outputs[0]))
    add_euclidean(stage, to);
  else if (node.op == Opcode::kSquaredDistanceSlope)
    add_euclidean_slopes(stage, batch);
  else if (node.is_elementwise())
    add_map(stage, to);
  else if (node.is_reduction())
    add_reductions(stage, batch);
  else if (node.op == Opcode::kTransform)
    add_transform(stage, to);
  else
    add_packing(stage, to);
}

void StageSteps::run() {
  // The stages of one side's points wait for each other, until another stage may need them.
  std::map<graph::AxisMask, std::vector<const graph::Stage*>> waiting;
  const auto add_waiting = [&] {
    for (const auto& [side, stages] : std::exchange(waiting, {})) add_for_points(stages, side);
  };
  for (const graph::Stage& stage : staged_.stages) {
    if (const graph::AxisMask side = points_of(stage); side != 0) {
      waiting[side].push_back(&stage);
      continue;
    }
    const auto varies_by_point = [&](Id id) { return (graph_[id].axes & ~kFeatures) != 0; };
    if (std::ranges::any_of(stage.inputs, varies_by_point) || varies_by_point(stage.outputs[0]))
      add_waiting();
    add(stage);
  }
  add_waiting();
  if (counts_pairs_) return;
  const int64_t pairs = TensorSpec(type_, script_.extents()).count();
  script_.add(planned({.summary = {}, .pairs = pairs},
                      [pairs](const RunArgs&) { note_work(pairs, pairs); }),
              {}, {});
}

void StageSteps::run_into(const Window& to, graph::AxisMask axes) {
  const bool is_direct = aim(0, to, axes);
  run();
  if (!is_direct) convert(script_, narrowed(result(0).view(axes)), to);
}

void StageSteps::add_map(const graph::Stage& stage, const Placed& to) {
  const graph::Node node = graph_[stage.outputs[0]];
  const auto view = [&](const Placed& placed) {
    return graph::is_part(node) ? along_all_axes(placed) : placed.view(node.axes);
  };
  std::vector<Window> inputs = graph::mapped(stage.inputs, [&](Id id) { return view(value(id)); });
  // A map needs an input. This one never reads it, so the output stands in.
  if (inputs.empty()) inputs.push_back(view(to));
  const graph::Kernel kernel = graph::extract(
      graph_, stage.inputs.empty() ? std::vector{kAbsent} : stage.inputs, stage.outputs, numbers_);
  map(script_, backend_.map_variant(kernel, type_), std::move(inputs), {view(to)}, kernel.params);
}

// `axes` says which of the operands' axes are the contraction's rows, columns and depth.
void StageSteps::contract(Contraction form, const std::array<int, 3>& axes,
                          const std::vector<Placed>& operands) const {
  const Placed& last = operands[form.inputs()];
  form.dtype = type_;
  form.rows = last.extents[axes[0]];
  form.columns = last.extents[axes[1]];
  for (int back = last.batch.spec.rank(); back > 0; --back) {
    Axes<kMaxStepOperands>::Offsets strides{};
    for (size_t i = 0; i < operands.size(); ++i)
      strides[i] = broadcast_stride(operands[i].batch.spec, back);
    form.batch.push(last.batch.spec.shape.from_end(back), strides);
  }
  std::array<std::vector<Window>, 2> windows;
  form.depth = 1;
  for (int i = 0; i < std::ssize(operands); ++i) {
    const auto& [window, extents, strides] = operands[i];
    if (extents[axes[2]] != 1) form.depth = extents[axes[2]];
    form.strides[i] = {strides[axes[0]], strides[axes[1]], strides[axes[2]]};
    windows[i < form.inputs() ? 0 : 1].push_back(window);
  }
  script_.add(backend_.contract(form), std::move(windows[0]), std::move(windows[1]));
}

void StageSteps::add_reductions(const graph::Stage& stage, const Dims& batch) {
  std::vector<Id> sums = stage.outputs;
  // Beside sums over the columns, those over the rows come last.
  const auto over_rows =
      std::ranges::stable_partition(sums, [&](Id id) { return graph_[id].payload != kRows; });
  const graph::Node first = graph_[sums[0]];
  const std::array<int, 3> axes = contracted_axes(first);
  Contraction form;
  form.row_sums = first.payload != kRows ? static_cast<int>(over_rows.size()) : 0;
  std::vector<Id> inputs = stage.inputs;
  std::vector<Placed> operands;
  const bool reads_parts =
      std::ranges::any_of(inputs, [&](Id id) { return graph::is_part(graph_[id]); });
  // A point's own number, such as its scale, is then not packed again for each feature.
  const bool is_of_points = points_of(stage) != 0;
  for (const Id id : inputs) {
    const auto has = [&](int axis) { return ((graph_[id].axes >> axes[axis]) & 1) != 0; };
    form.roles.push_back(reads_parts                                       ? Contraction::kRow
                         : (has(0) && has(1)) || (is_of_points && !has(2)) ? Contraction::kCell
                         : has(1)                                          ? Contraction::kColumn
                                                                           : Contraction::kRow);
    operands.push_back(value(id));
  }
  if (const Id mask = first.operands[graph::kWhereNeeded]; mask != kAbsent) {
    form.is_masked = true;
    form.roles.push_back(Contraction::kCell);
    inputs.push_back(kAbsent);
    operands.push_back(value(mask));
  }
  for (const Id id : sums) {
    form.reductions.push_back(graph_[id].op);
    operands.push_back(output(id, batch));
  }
  // A contraction's input lacks one of its axes, so with parts the columns join the batch.
  for (Placed& operand : operands)
    operand = reads_parts ? with_batch_axis(operand, axes[1]) : operand;
  form.step = graph::extract_step(graph_, inputs, sums, numbers_);
  contract(std::move(form), axes, operands);
}

void StageSteps::add_euclidean(const graph::Stage& stage, const Placed& to) {
  const size_t of_rows = graph_[stage.inputs[0]].has(kColumns) ? 1 : 0;
  const Window rows = value(stage.inputs[of_rows]).view(kRows | kFeatures);
  const Window columns = value(stage.inputs[1 - of_rows]).view(kColumns | kFeatures);
  const Window matrix = to.view(kRows | kColumns);
  const Opcode last = graph_[stage.outputs[0]].op;
  const BoundMetric norm = last == Opcode::kMin ? half_squared_chord(type_)
                                                : p_norm({}, 2, last == Opcode::kSqrt, type_);
  script_.add(backend_.distances(
                  norm, make_geometry({&rows.spec, &columns.spec, &matrix.spec}, type_), type_),
              {rows, columns}, {matrix});
  counts_pairs_ = true;
}

void StageSteps::add_euclidean_slopes(const graph::Stage& stage, const Dims& batch) {
  // Each batch entry needs a gradient of its own, even of points that all entries share.
  const auto in_each_entry = [&](Id id) {
    Window window = value(id).view(graph_[id].axes);
    const Dims shape = appended(batch, std::span(window.spec.shape).last(2));
    Dims strides;
    for (int back = shape.size(); back > 0; --back)
      strides.push_back(broadcast_stride(window.spec, back));
    window.spec.shape = shape;
    window.spec.byte_strides = strides;
    return window;
  };
  const Window rows = in_each_entry(stage.inputs[0]);
  const Window columns = in_each_entry(stage.inputs[1]);
  const Window weights = in_each_entry(stage.inputs[2]);
  PairSpecs specs{&rows.spec, &columns.spec, &weights.spec};
  std::array<Window, 2> gradients;
  for (const Id id : stage.outputs) {
    const int side = graph_[id].has(kRows) ? 0 : 1;
    gradients[side] = in_each_entry(id);
    specs[kRowGradient + side] = &gradients[side].spec;
  }
  script_.add(backend_.gradients(p_norm({}, 2, false, type_), specs, false),
              {weights, rows, columns, {}}, {gradients[0], gradients[1]});
  counts_pairs_ = true;
}

// `left` is [rows, features] and `right` is [columns, features].
void StageSteps::multiply_matrices(const Placed& left, const Placed& right,
                                   const Placed& product) const {
  graph::Graph graph;
  const std::array factors = {graph.input(graph::kX1, kRows | kFeatures),
                              graph.input(graph::kX2, kColumns | kFeatures)};
  contract({.step = graph::extract_step(graph, factors,
                                        {graph.apply(Opcode::kDot, factors, kFeatures)}, {}),
            .roles = {Contraction::kRow, Contraction::kColumn},
            .reductions = {Opcode::kDot}},
           {kRowAxis, kColumnAxis, kFeatureAxis}, {left, right, product});
}

void StageSteps::add_transform(const graph::Stage& stage, const Placed& to) {
  const graph::Node node = graph_[stage.outputs[0]];
  const int64_t side = node.span.length;
  Window matrix = source(static_cast<int>(node.payload & ~graph::kTransposed))
                      .part(node.span, false)
                      .batch.reshaped({side, side});
  if ((node.payload & graph::kTransposed) != 0) matrix = matrix.transposed();
  multiply_matrices(Placed::of(value(stage.inputs[0]).view(node.axes), kRows | kFeatures),
                    Placed::of(matrix, kColumns | kFeatures),
                    Placed::of(to.view(node.axes), kRows | kColumns));
}

Window StageSteps::outer_products(const Placed& left, const Placed& right,
                                  graph::AxisMask axes) const {
  const Dims shape =
      broadcast_shapes(left.view(axes).spec.shape, right.view(axes).spec.shape).value();
  const int64_t side = shape.from_end(1);
  const auto by_feature = [&](const Placed& factor) {
    const Window dense = script_.temporary(type_, shape);
    convert(script_, factor.view(axes), dense);
    return dense.reshaped({dense.spec.count() / side, side}).transposed();
  };
  const Window product = script_.temporary(type_, {side, side});
  const Placed first = Placed::of(by_feature(left), kRows | kFeatures);
  multiply_matrices(first, Placed::of(by_feature(right), kColumns | kFeatures),
                    Placed::of(product, kRows | kColumns));
  return product.reshaped({1, side * side});
}

void StageSteps::add_packing(const graph::Stage& stage, const Placed& to) {
  const graph::Node node = graph_[stage.outputs[0]];
  const graph::Node row = graph_[stage.inputs[0]];
  Window points = given_[row.payload - graph::kX1];
  const TensorSpec& spec = points.spec;
  const int bits = 8 * size_of(spec.dtype);
  PackBits move{};
  move.is_packed = node.payload != 0;
  move.bytes = bits / 8;
  move.mask = ~uint64_t{0} >> (64 - bits + (kFloats.contains(spec.dtype) ? 1 : 0));
  Window strides = points;
  strides.steps = spec.byte_strides;
  move.starts = positions_of(spec.shape, spec.rank() - 1, strides, strides);
  move.features = row.span.length;
  move.feature_stride = spec.byte_strides.from_end(1);
  move.rows = spec.count() / spec.shape.from_end(1);
  Steps::move(script_, move, {points, to.batch});
}

}  // namespace lanefold::detail
