#include "formula_support.h"

#include <numeric>
#include <random>

namespace lanefold::test {
namespace {

std::byte* element(const Tensor& tensor, size_t index) {
  return static_cast<std::byte*>(tensor.data) + (index * size_of(tensor.spec.dtype));
}

uint64_t word_at(const Tensor& tensor, size_t index, int size) {
  uint64_t word = 0;
  std::memcpy(&word, static_cast<const std::byte*>(tensor.data) + (index * size), size);
  return word;
}

DType part_of(DType dtype) {
  if (dtype == DType::kComplex32) return DType::kFloat16;
  if (dtype == DType::kComplex64) return DType::kFloat32;
  return dtype == DType::kComplex128 ? DType::kFloat64 : dtype;
}

// The index of the first element that differs, or -1.
int64_t first_difference(const Tensor& a, const Tensor& b) {
  const DType part = part_of(a.spec.dtype);
  const int size = size_of(part);
  const int parts = size_of(a.spec.dtype) / size;
  const int64_t count = a.spec.count() * parts;
  if (count == 0 || std::memcmp(a.data, b.data, count * size) == 0) return -1;
  const uint64_t magnitude = ~uint64_t{0} >> (65 - (8 * size));
  const uint64_t infinity =
      kFloats.contains(part) ? magnitude >> fraction_bits(part) << fraction_bits(part) : magnitude;
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t x = word_at(a, i, size);
    const uint64_t y = word_at(b, i, size);
    if (x != y && ((x & magnitude) <= infinity || (y & magnitude) <= infinity)) return i / parts;
  }
  return -1;
}

std::string hex(const Tensor& tensor, int64_t index) {
  std::string text = " 0x";
  for (int i = size_of(tensor.spec.dtype) - 1; i >= 0; --i) {
    const int byte = static_cast<int>(element(tensor, index)[i]);
    text += {"0123456789abcdef"[byte / 16], "0123456789abcdef"[byte % 16]};
  }
  return text;
}

template <class T>
std::vector<T> float_probes() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values = {Limits::quiet_NaN()};
  for (const T value : {T{0}, Limits::denorm_min(), Limits::min(), T(0.1), T{0.5}, T{1},
                        1 + Limits::epsilon(), T{2}, T{3}, Limits::max(), Limits::infinity()}) {
    values.insert(values.end(), {value, -value});
  }
  return values;
}

}  // namespace

Tensor tensor_of(DType dtype, const void* values, const Dims& shape) {
  Tensor tensor(dtype, shape);
  if (tensor.spec.count() != 0)
    std::memcpy(tensor.data, values, tensor.spec.count() * size_of(dtype));
  return tensor;
}

testing::AssertionResult gives(const Operator& op, const std::vector<Tensor>& inputs,
                               const std::vector<Tensor>& expected, Items<Attribute> attributes) {
  for (const Machine& machine : every_machine()) {
    const std::vector<Tensor> outputs = run_operator(op, inputs, attributes, machine);
    if (outputs.size() != expected.size())
      return testing::AssertionFailure() << "there are " << outputs.size() << " outputs";
    for (size_t k = 0; k < outputs.size(); ++k) {
      const TensorSpec& spec = outputs[k].spec;
      auto failure = testing::AssertionFailure();
      failure << op.schema().name << " of " << name_of(inputs[0].spec.dtype) << " on "
              << describe(machine) << ": output " << k;
      if (spec != expected[k].spec)
        return failure << " is " << name_of(spec.dtype) << " " << to_string(spec.shape);
      const int64_t index = first_difference(outputs[k], expected[k]);
      if (index < 0) continue;
      failure << " at " << index << " is" << hex(outputs[k], index) << ", not"
              << hex(expected[k], index) << "; inputs:";
      for (const Tensor& input : inputs) {
        if (input.spec.shape == spec.shape) failure << hex(input, index);
      }
      return failure;
    }
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult follows(const Operator& op, const std::vector<Tensor>& inputs,
                                 const std::function<Row(size_t)>& reference,
                                 Items<Attribute> attributes) {
  std::vector<Tensor> expected;
  std::vector<size_t> sizes;
  for (const Scalar& value : reference(0)) {
    expected.emplace_back(value.dtype, inputs[0].spec.shape);
    sizes.push_back(size_of(value.dtype));
  }
  for (int64_t i = 0; i < inputs[0].spec.shape[0]; ++i) {
    const Row row = reference(i);
    for (size_t k = 0; k < row.size(); ++k)
      std::memcpy(static_cast<std::byte*>(expected[k].data) + (i * sizes[k]), row[k].bytes,
                  sizes[k]);
  }
  return gives(op, inputs, expected, attributes);
}

Tensor probes(DType dtype, int random) {
  std::vector<uint64_t> words;
  if (dtype == DType::kFloat32) {
    for (const float value : float_probes<float>()) words.push_back(std::bit_cast<uint32_t>(value));
  } else if (dtype == DType::kFloat64) {
    for (const double value : float_probes<double>())
      words.push_back(std::bit_cast<uint64_t>(value));
  } else {
    const uint64_t width = uint64_t{8} * size_of(dtype);
    const uint64_t top = uint64_t{1} << (width - 1);
    words = {0, 1, 2, 3, 9, width - 1, width, width + 1, top - 1, top, top + 1, ~1ULL, ~0ULL};
  }
  std::mt19937_64 draw(size_of(dtype));
  for (int i = 0; i < random; ++i) words.push_back(draw());
  Tensor tensor(dtype, {static_cast<int64_t>(words.size())});
  for (size_t i = 0; i < words.size(); ++i)
    std::memcpy(element(tensor, i), &words[i], size_of(dtype));
  return tensor;
}

std::vector<Tensor> tuples_of(const Tensor& values, int count) {
  const int64_t size = values.spec.count();
  const auto total = static_cast<int64_t>(std::pow(size, count));
  const int bytes = size_of(values.spec.dtype);
  std::vector<Tensor> columns;
  for (int64_t run = 1; run < total; run *= size) {
    const Tensor& column = columns.emplace_back(values.spec.dtype, Dims{total});
    for (int64_t i = 0; i < total; ++i)
      std::memcpy(element(column, i), element(values, i / run % size), bytes);
  }
  return columns;
}

Tensor every_pattern(DType dtype) {
  std::vector<uint16_t> patterns(65536);
  std::iota(patterns.begin(), patterns.end(), 0);
  return tensor_of(dtype, patterns.data(), {65536});
}

uint16_t nearest_bits(DType dtype, long double value) {
  const int fraction = fraction_bits(dtype);
  const int bias = dtype == DType::kFloat16 ? 15 : 127;
  const int infinity = ((2 * bias) + 1) << fraction;
  const int sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isnan(value)) return 0x7FFF;
  if (std::isinf(value)) return sign | infinity;
  const int exponent = value == 0 ? 1 - bias : std::max(std::ilogb(value), 1 - bias);
  // The leading digit, and any carry out of the rounding, add to the exponent's field.
  const auto digits = static_cast<int>(std::rint(std::ldexp(std::abs(value), fraction - exponent)));
  return sign | std::min(((exponent + bias - 1) << fraction) + digits, infinity);
}

}  // namespace lanefold::test
