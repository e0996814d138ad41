#include "operator/steps/steps.h"

#include "operator/moves.h"
#include "schedule/geometry.h"

namespace lanefold::detail {
namespace {

std::vector<TensorSpec> specs_of(const std::vector<Window>& first,
                                 const std::vector<Window>& rest = {}) {
  std::vector<TensorSpec> specs;
  for (const auto* windows : {&first, &rest}) {
    for (const Window& window : *windows) specs.push_back(window.spec);
  }
  return specs;
}

void add_table(PairFold& fold, graph::Side side, bool is_packed, const TensorSpec& table,
               size_t operand) {
  if (!is_packed) {
    (side == graph::kRowSide ? fold.row_lengths : fold.clouds.lengths) = operand;
    return;
  }
  if (side == graph::kRowSide) fold.clouds.offsets = operand;
  fold.clouds.offset_strides[side] = table.byte_strides.from_end(1);
  fold.clouds.packed = table.shape.from_end(1) - 1;
}

}  // namespace

Window input_window(const Call& call, size_t index, Role role) {
  if (!call.inputs[index]) return {};
  return {call.input(index), role, Window::Memory::kInput, static_cast<int64_t>(index)};
}

Window output_window(const Call& call, size_t index, Role role) {
  if (!call.outputs[index]) return {};
  return {call.output(index), role, Window::Memory::kOutput, static_cast<int64_t>(index)};
}

void Steps::map(Script& script, const MapVariant& variant, std::vector<Window> inputs,
                std::vector<Window> outputs, const Params& params) const {
  Planned step = backend_.map(variant, specs_of(inputs, outputs), params);
  script.add(std::move(step), std::move(inputs), std::move(outputs));
}

void Steps::reduce(Script& script, const ReduceVariant& variant, std::vector<Window> inputs,
                   const Window& output, const Params& params) const {
  const Dims shape = inputs[0].spec.shape;
  AxisSet axes = 0;
  for (int axis = 0; axis < shape.size(); ++axis)
    axes |= repeats_along(output.spec, shape.size() - axis) ? 1U << axis : 0;
  const ReduceGeometry geometry = make_geometry(shape, axes, specs_of(inputs), output.spec);
  script.add(backend_.reduce(variant, geometry, params, nullptr), std::move(inputs), {output});
}

void Steps::fold(Script& script, const graph::FoldRecipe& recipe, const PairArrays& given,
                 const std::vector<Window>& results) const {
  PairFold fold{.code = graph::fold_code(recipe, computed_ == DType::kFloat64),
                .numbers = given.numbers,
                .dtype = dtype_,
                .clouds = {{}, given.shape.from_end(2), given.shape.from_end(1)},
                .exclude_self = given.exclude_self,
                .method = given.method,
                .insists_on_grid = given.insists_on_grid};
  std::vector<Window> inputs = given.windows[graph::kRowSide];
  fold.ends[0] = static_cast<int>(inputs.size());
  std::ranges::copy(given.windows[graph::kColumnSide], std::back_inserter(inputs));
  std::vector<TensorSpec> specs = specs_of(inputs, results);
  fold.ends[1] = static_cast<int>(inputs.size());
  fold.ends[2] = static_cast<int>(specs.size()) - (fold.code->gives_index ? 1 : 0);
  for (const TensorSpec& spec : specs)
    fold.arrays.push_back(
        {spec.dtype, spec.shape.from_end(1), broadcast_stride(spec, 2), broadcast_stride(spec, 1)});
  std::vector<Window> last_operands = results;
  for (const graph::Side side : {graph::kRowSide, graph::kColumnSide}) {
    const Window& table = given.tables[side];
    if (!table.is_present()) continue;
    add_table(fold, side, given.is_packed, table.spec, specs.size());
    specs.push_back(table.spec);
    last_operands.push_back(table);
  }
  for (int back = given.shape.size(); back > 2; --back) {
    Axes<kMaxOperands>::Offsets strides{};
    for (size_t i = 0; i < specs.size(); ++i) strides.at(i) = broadcast_stride(specs[i], back);
    fold.clouds.batch.push(given.shape.from_end(back), strides);
  }
  Planned step = backend_.fold(fold);
  script.show_tiles_of(*step);
  script.add(std::move(step), std::move(inputs), std::move(last_operands));
}

void Steps::fill_skipped(Script& script, const Window& slab, const Pairing& pairing,
                         double value) const {
  if (!pairing.skips_any()) return;
  auto fill = move_over<FillSkipped>(slab);
  fill.is_double = is_double();
  fill.value = value;
  fill.exclude_self = pairing.exclude_self;
  fill.has_clouds = pairing.has_clouds();
  const Window of_rows = script.part(pairing.tables[0]);
  const Window of_columns = script.part(pairing.tables[1]);
  fill.batch = positions_of(script.extents(), script.extents().size() - 2, of_rows, of_columns);
  if (pairing.is_packed) {
    fill.clouds = {
        of_rows.spec.shape.from_end(1) - 1,
        {of_rows.spec.byte_strides.from_end(1), of_columns.spec.byte_strides.from_end(1)}};
  }
  move(script, fill, {slab, of_rows, of_columns});
}

void Steps::convert(Script& script, const Window& from, const Window& to) const {
  const DType target = to.spec.dtype;
  Window source = from;
  const auto step = [&](const MapVariant& variant, bool is_last) {
    const Window next = is_last ? to : script.temporary(variant.types[1].stored, from.spec.shape);
    map(script, variant, {source}, {next});
    source = next;
  };
  if (from.spec.dtype == target) return step(copy()[same_size(target)], true);
  if (from.spec.dtype == DType::kBool) step(truth()[DType::kUInt8], false);
  if (computed_ == DType::kFloat64) return step(to_float64()[source.spec.dtype], true);
  if (kIntegers.contains(source.spec.dtype) && dtype_ != computed_)
    step(to_float32()[source.spec.dtype], false);
  if (source.spec.dtype == DType::kFloat32) {
    const auto narrow = dtype_ == DType::kFloat16 ? to_float16 : to_bfloat16;
    step(narrow()[DType::kFloat32], target == dtype_);
    if (target == dtype_) return;
  }
  step(to_float32()[source.spec.dtype], true);
}

Window Steps::in_float64(Script& script, const Window& window) const {
  const Window wide = script.temporary(DType::kFloat64, window.spec.shape);
  map(script, to_float64()[window.spec.dtype], {window}, {wide});
  return wide;
}

Window Steps::in_dtype(Script& script, const Window& window, DType dtype) const {
  if (window.spec.dtype == dtype) return window;
  const Window converted = script.temporary(dtype, window.spec.shape);
  if (window.spec.count() != 0) convert(script, window, converted);
  return converted;
}

}  // namespace lanefold::detail
