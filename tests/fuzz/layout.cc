#include "layout.h"

#include <cmath>
#include <numeric>

namespace lanefold::fuzz {

void draw_strides(Choices& choices, Operand& operand, bool may_overlap) {
  if (choices.one_in(3)) return;
  const Shape& shape = operand.shape;
  std::vector<size_t> order(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  if (choices.one_in(2)) {
    for (size_t& axis : order) std::swap(axis, choices.among(order));
  }
  // One axis may step by gigabytes, for the sake of offsets that need 64 bits.
  const size_t distant = choices.one_in(32) ? choices.below(4) : shape.size();
  const bool empty = count_of(shape) == 0;
  Shape& strides = operand.strides.emplace(shape.size());
  Real step = 1;
  for (const size_t axis : order) {
    if (choices.one_in(6)) step = choices.one_in(2) ? step * 2 : step + choices.between(1, 9);
    if (axis == distant && shape[axis] <= 3) step += 0x1p31L;
    strides[axis] = static_cast<int64_t>(std::min<Real>(step, INT64_MAX));
    step *= std::max<int64_t>(shape[axis], 1);
    if (may_overlap && choices.one_in(8)) strides[axis] = choices.pick({0, 0, 1, 2, 3});
    if (choices.one_in(5)) strides[axis] = -strides[axis];
    if ((empty || shape[axis] == 1) && choices.one_in(4)) strides[axis] = choices.any_integer();
  }
}

Real reach_of(const Operand& operand) {
  if (count_of(operand.shape) == 0) return 0;
  if (!operand.strides) return count_of(operand.shape) - 1;
  Real reach = 0;
  for (size_t axis = 0; axis < operand.shape.size(); ++axis)
    reach += std::abs(static_cast<Real>((*operand.strides)[axis])) * (operand.shape[axis] - 1);
  return reach;
}

std::vector<int64_t> offsets_of(const Operand& operand) {
  std::vector<int64_t> offsets(static_cast<size_t>(count_of(operand.shape)));
  if (offsets.empty()) return offsets;
  int64_t known = 1;
  for (size_t axis = operand.shape.size(); axis-- > 0;) {
    const int64_t stride = operand.strides ? (*operand.strides)[axis] : known;
    const int64_t end = known * operand.shape[axis];
    for (int64_t i = known; i < end; ++i) offsets[i] = offsets[i - known] + stride;
    known = end;
  }
  return offsets;
}

bool is_nested(const Operand& operand) {
  if (!operand.strides || count_of(operand.shape) == 0) return true;
  std::vector<std::pair<Real, int64_t>> axes;
  for (size_t axis = 0; axis < operand.shape.size(); ++axis) {
    if (operand.shape[axis] > 1)
      axes.emplace_back(std::abs(static_cast<Real>((*operand.strides)[axis])), operand.shape[axis]);
  }
  std::ranges::sort(axes);
  Real reach = 0;
  for (const auto& [stride, extent] : axes) {
    if (stride <= reach) return false;
    reach += stride * (extent - 1);
  }
  return true;
}

}  // namespace lanefold::fuzz
