// Compares operators with scalar references, on every machine.
#pragma once

#include <bit>
#include <cmath>
#include <cstring>
#include <functional>

#include "operators/operators.h"
#include "support.h"

namespace lanefold::test {

Tensor tensor_of(DType dtype, const void* values, const Dims& shape);
template <class T>
Tensor tensor_of(const std::vector<T>& values) {
  return tensor_of(kDTypeOf<T>, values.data(), {static_cast<int64_t>(values.size())});
}

/// Equal dtypes, shapes and bits, except that any NaN stands for any other.
testing::AssertionResult gives(const Operator& op, const std::vector<Tensor>& inputs,
                               const std::vector<Tensor>& expected,
                               Items<Attribute> attributes = {});

/// A value of any dtype.
struct Scalar {
  template <class T>
  Scalar(T value) : dtype(kDTypeOf<T>) {
    std::memcpy(bytes, &value, sizeof value);
  }
  DType dtype;
  std::byte bytes[16];
};
/// One element of each output.
using Row = std::vector<Scalar>;

/// As `gives`, with the outputs of one-dimensional inputs stated index by index.
testing::AssertionResult follows(const Operator& op, const std::vector<Tensor>& inputs,
                                 const std::function<Row(size_t)>& reference,
                                 Items<Attribute> attributes = {});

template <class T>
T at(const Tensor& tensor, size_t index) {
  return static_cast<const T*>(tensor.data)[index];
}

/// Zeros, ends of ranges, infinities, NaN and ordinary values, and then `random` bit patterns.
Tensor probes(DType dtype, int random);
/// `count` tensors that together hold every tuple of the values.
std::vector<Tensor> tuples_of(const Tensor& values, int count);
/// All 65,536 values of a 16-bit dtype.
Tensor every_pattern(DType dtype);

/// The bits of the nearest value of a 16-bit float dtype, ties to even.
uint16_t nearest_bits(DType dtype, long double value);
template <class Half>
Half nearest(long double value) {
  return {nearest_bits(kDTypeOf<Half>, value)};
}

}  // namespace lanefold::test
