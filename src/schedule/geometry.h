// From tensors to the merged axes that a schedule walks, on any back end.
#pragma once

#include <span>

#include "lanefold/detail/core/items.h"
#include "lanefold/detail/core/limits.h"
#include "lanefold/detail/core/tensor.h"
#include "schedule/pair_geometry.h"

namespace lanefold::detail {

// The index spaces of the map and reduce schedules. Operands are the inputs and then the outputs.
using OperandAxes = Axes<kMaxOperands>;
using OperandOffsets = OperandAxes::Offsets;
using OperandPointers = std::array<std::byte*, kMaxOperands>;

struct ReduceGeometry {
  OperandAxes kept;
  OperandAxes reduced;
};

inline Dims appended(Dims dims, Items<int64_t> more) {
  for (const int64_t value : more) dims.push_back(value);
  return dims;
}

/// By NumPy's rule. Empty if the shapes do not broadcast.
inline std::optional<Dims> broadcast_shapes(const Dims& a, const Dims& b) {
  Dims result = a.size() >= b.size() ? a : b;
  const Dims& shorter = a.size() >= b.size() ? b : a;
  for (int back = 1; back <= shorter.size(); ++back) {
    int64_t& extent = result[result.size() - back];
    const int64_t other = shorter.from_end(back);
    if (extent == 1) extent = other;
    if (other != 1 && other != extent) return std::nullopt;
  }
  return result;
}

/// Whether a tensor repeats along the axis `back` places from the end of a broadcast shape.
inline bool repeats_along(const TensorSpec& spec, int back) {
  return back > spec.rank() || spec.shape.from_end(back) == 1;
}

inline int64_t broadcast_stride(const TensorSpec& spec, int back) {
  return repeats_along(spec, back) ? 0 : spec.byte_strides.from_end(back);
}

/// One bit for each axis of a shape.
using AxisSet = uint32_t;

/// The `chosen` axes of `shape`, to which the tensors broadcast. They are ordered by the strides of
/// the tensors from `first_ranked` on, so that the innermost axis is the nearest in memory.
OperandAxes merged_axes(const Dims& shape, AxisSet chosen, std::span<const TensorSpec> tensors,
                        size_t first_ranked);

/// `output` has the reduced axes, at length 1.
ReduceGeometry make_geometry(const Dims& shape, AxisSet reduced, std::span<const TensorSpec> inputs,
                             const TensorSpec& output);

/// Null where a call has no such tensor. x1, x2 and the pair data are always there.
using PairSpecs = std::array<const TensorSpec*, kPairOperands>;

/// The inputs are converted to `dtype`, which is that of x1 unless given.
PairGeometry make_geometry(const PairSpecs& specs, std::optional<DType> dtype = {});

/// Sets `geometry.dtype`, and notes the inputs that have another.
void set_dtypes(PairGeometry& geometry, DType dtype, const PairSpecs& inputs);

/// The dtype of a backward call, which has at least one gradient.
inline DType gradient_dtype(const PairSpecs& specs) {
  return specs[specs[kRowGradient] != nullptr ? kRowGradient : kColumnGradient]->dtype;
}

/// Whether a matrix of the distances would take more than `spare_bytes` beyond what the incoming
/// gradient does in the compute type. That happens where it is broadcast.
bool distances_outgrow_gradient(const PairSpecs& specs, int64_t spare_bytes);

/// The dense matrix of a backward call's distances, in the compute type.
inline TensorSpec distance_matrix(const PairSpecs& specs) {
  return {compute_dtype(gradient_dtype(specs)), specs[kPairData]->shape};
}

/// A reduction of one input, as the distances from its kept positions to one point.
PairGeometry against_origin(const ReduceGeometry& geometry, DType dtype);

}  // namespace lanefold::detail
