#include "core/tensor/overlap.h"

#include <algorithm>
#include <cstdlib>

#include "core/arithmetic.h"

namespace lanefold::detail {
namespace {

// The addresses [begin, end) that hold a tensor, leaving out the axes whose stride is a multiple
// of `period`. A period of 0 leaves out none.
struct Span {
  int64_t begin;
  int64_t end;
};

Span span_of(const void* data, const TensorSpec& spec, int64_t period) {
  const auto first = static_cast<int64_t>(reinterpret_cast<uintptr_t>(data));
  Span span{first, first + size_of(spec.dtype)};
  for (int axis = 0; axis < spec.rank(); ++axis) {
    const int64_t stride = spec.byte_strides[axis];
    if (spec.shape[axis] == 1 || (period != 0 && stride % period == 0)) continue;
    (stride < 0 ? span.begin : span.end) += stride * (spec.shape[axis] - 1);
  }
  return span;
}

}  // namespace

bool may_overlap(const void* a, const TensorSpec& a_spec, const void* b, const TensorSpec& b_spec) {
  const Span a_all = span_of(a, a_spec, 0);
  const Span b_all = span_of(b, b_spec, 0);
  if (a_all.end <= b_all.begin || b_all.end <= a_all.begin) return false;
  if (a_spec.count() == 0 || b_spec.count() == 0) return false;
  // Different columns of one matrix interleave: modulo the row stride they never meet.
  return std::none_of(a_spec.byte_strides.begin(), a_spec.byte_strides.end(), [&](int64_t stride) {
    if (stride == 0 || stride == INT64_MIN) return false;
    const int64_t period = std::abs(stride);
    const Span a_part = span_of(a, a_spec, period);
    const Span b_part = span_of(b, b_spec, period);
    int64_t gap = (b_part.begin - a_part.begin) % period;
    if (gap < 0) gap += period;
    return a_part.end - a_part.begin <= gap && b_part.end - b_part.begin <= period - gap;
  });
}

bool may_overlap_itself(const TensorSpec& spec) {
  if (spec.count() == 0) return false;
  // Each stride must clear all that the smaller strides reach.
  for (int axis = 0; axis < spec.rank(); ++axis) {
    if (spec.shape[axis] == 1) continue;
    const int64_t stride = std::abs(spec.byte_strides[axis]);
    int64_t reach = size_of(spec.dtype);
    for (int other = 0; other < spec.rank(); ++other) {
      if (other == axis || spec.shape[other] == 1) continue;
      const int64_t smaller = std::abs(spec.byte_strides[other]);
      if (smaller <= stride) reach += smaller * (spec.shape[other] - 1);
    }
    if (stride < reach) return true;
  }
  return false;
}

}  // namespace lanefold::detail
