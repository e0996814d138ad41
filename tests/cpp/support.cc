#include "support.h"

#include <cmath>
#include <cstring>
#include <random>

namespace lanefold::test {
namespace {

// All ones is a NaN in every float format.
constexpr int kPoison = 0xFF;

size_t byte_count(const Tensor& tensor) { return tensor.spec.count() * size_of(tensor.spec.dtype); }

int sign_bit(DType dtype) { return (8 * size_of(dtype)) - 1; }
int exponent_bias(DType dtype) { return (1 << (sign_bit(dtype) - fraction_bits(dtype) - 1)) - 1; }

Tensor poisoned(DType dtype, const Dims& shape) {
  Tensor tensor(dtype, shape);
  std::memset(tensor.data, kPoison, byte_count(tensor));
  return tensor;
}

// Ordinary magnitudes lie in [1/8, 2), and one value in eight is exactly 1.
Tensor random_tensor(DType dtype, const Dims& shape, uint64_t seed, Magnitude magnitude) {
  Tensor tensor(dtype, shape);
  std::mt19937_64 random(seed);
  const int fraction = fraction_bits(dtype);
  const int sign = sign_bit(dtype);
  const auto bias = static_cast<uint64_t>(exponent_bias(dtype));
  const size_t size = size_of(dtype);
  // Four spare bits make room for the difference of values whose exponents differ.
  const uint64_t mask = (uint64_t{1} << fraction) - (size == 2 ? 1 : 16);
  auto* const bytes = static_cast<std::byte*>(tensor.data);
  for (size_t offset = 0, end = byte_count(tensor); offset < end; offset += size) {
    const uint64_t draw = random();
    uint64_t bits = (draw & mask) | (draw >> 63 << sign);
    if (magnitude == Magnitude::kOrdinary) {
      bits |= (bias - ((draw >> 60) & 3)) << fraction;
      if (((draw >> 56) & 7) == 0) bits = bias << fraction;
    }
    std::memcpy(bytes + offset, &bits, size);
  }
  return tensor;
}

}  // namespace

Dims Problem::pairs() const {
  Dims shape;
  for (int back = std::max(x1.size(), x2.size()); back > 2; --back) {
    shape.push_back(std::max(back <= x1.size() ? x1.from_end(back) : 1,
                             back <= x2.size() ? x2.from_end(back) : 1));
  }
  shape.push_back(x1.from_end(2));
  shape.push_back(x2.from_end(2));
  return shape;
}

Plan Problem::forward(const Machine& machine) const {
  return ops::cdist().plan({TensorSpec(dtype, x1), TensorSpec(dtype, x2)},
                           {{"p", p}, {"root", root}}, {}, machine);
}

Plan Problem::backward(const Machine& machine) const {
  return ops::cdist_backward().plan(
      {TensorSpec(dtype, pairs()), TensorSpec(dtype, x1), TensorSpec(dtype, x2)},
      {{"p", p}, {"root", root}}, {}, machine);
}

std::ostream& operator<<(std::ostream& out, const Problem& problem) {
  return out << name_of(problem.dtype) << " " << to_string(problem.x1) << " against "
             << to_string(problem.x2) << ", p=" << problem.p << (problem.root ? "" : ", no root");
}

std::string describe(const Machine& machine) {
  return (testing::Message() << name_of(machine.target) << ", " << machine.threads
                             << " threads, caches of " << machine.l1_bytes << " and "
                             << machine.l2_bytes)
      .GetString();
}

std::vector<Problem> parallel_problems() {
  return {{{301, 37}, {277, 37}},         // square
          {{700, 3}, {600, 3}},           // few features
          {{1, 150}, {3001, 150}},        // one row against many
          {{3001, 150}, {1, 150}},        // many against one
          {{3000, 2, 5}, {3000, 3, 5}},   // tiny batches
          {{20, 1, 9, 33}, {30, 7, 33}},  // both inputs broadcast
          {{21, 2500}, {35, 2500}},       // features in several chunks
          {{1, 200001}, {1, 200001}}};    // one long row
}

Machine with_threads(int threads) {
  Machine machine = this_machine();
  machine.threads = threads;
  return machine;
}

namespace {

#ifdef LANEFOLD_EMULATED
constexpr bool kEmulated = true;
#else
constexpr bool kEmulated = false;
#endif

// The emulator's device memory is the host's.
Tensor copy_on(Device device, const Tensor& tensor) {
  if (tensor.spec.device == device) return tensor;
  Tensor copy(tensor.spec.dtype, tensor.spec.shape, device);
  std::memcpy(copy.data, tensor.data, tensor.spec.count() * size_of(tensor.spec.dtype));
  return copy;
}

}  // namespace

std::vector<Machine> every_machine() {
  if (kEmulated) return {Machine{.gpu = Gpu{.multiprocessors = 2}}};
  std::vector<Machine> machines;
  for (const CpuTarget target : supported_cpu_targets()) {
    machines.push_back(this_machine());
    machines.back().target = target;
  }
  return machines;
}

std::vector<Tensor> run_operator(const Operator& op, const std::vector<Tensor>& inputs,
                                 Items<Attribute> attributes, const Machine& machine) {
  std::vector<Tensor> moved;
  std::vector<OptionalSpec> specs;
  std::vector<const void*> sources;
  const Device device = kEmulated ? Device::cuda() : Device{};
  for (const Tensor& input : inputs) {
    specs.emplace_back(input.spec.on(device));
    sources.push_back(moved.emplace_back(copy_on(device, input)).data);
  }
  const Plan plan = op.plan(specs, attributes, {}, machine);
  sources.resize(plan.inputs().size());
  std::vector<Tensor> outputs;
  std::vector<void*> targets;
  for (const OptionalSpec& spec : plan.outputs()) {
    if (spec) outputs.push_back(copy_on(device, poisoned(spec->dtype, spec->shape)));
    targets.push_back(spec ? outputs.back().data : nullptr);
  }
  const size_t bytes = plan.workspace_bytes();
  const Tensor workspace = copy_on(device, poisoned(DType::kUInt8, {static_cast<int64_t>(bytes)}));
  plan.run(sources, targets, {static_cast<std::byte*>(workspace.data), bytes});
  for (Tensor& output : outputs) output = copy_on({}, output);
  return outputs;
}

Inputs::Inputs(const Problem& problem, uint64_t seed, Magnitude points)
    : x1(random_tensor(problem.dtype, problem.x1, 3 * seed, points)),
      x2(random_tensor(problem.dtype, problem.x2, (3 * seed) + 1, points)),
      grad(random_tensor(problem.dtype, problem.pairs(), (3 * seed) + 2, Magnitude::kOrdinary)) {}

Results::Results(const Problem& problem)
    : dist(poisoned(problem.dtype, problem.pairs())),
      grad_x1(poisoned(problem.dtype, problem.x1)),
      grad_x2(poisoned(problem.dtype, problem.x2)) {}

Plans::Plans(const Problem& problem, const Machine& machine)
    : forward(problem.forward(machine)), backward(problem.backward(machine)) {}

std::vector<std::byte> Plans::workspace() const {
  const size_t bytes = std::max(forward.workspace_bytes(), backward.workspace_bytes());
  return std::vector<std::byte>(bytes, std::byte{kPoison});
}

void Plans::run(const Inputs& inputs, const Results& results, std::span<std::byte> scratch) const {
  forward.run({inputs.x1.data, inputs.x2.data}, {results.dist.data}, scratch);
  backward.run({inputs.grad.data, inputs.x1.data, inputs.x2.data, nullptr},
               {results.grad_x1.data, results.grad_x2.data}, scratch);
}

Results compute(const Problem& problem, const Inputs& inputs, const Machine& machine) {
  const Plans plans(problem, machine);
  Results results(problem);
  std::vector<std::byte> workspace = plans.workspace();
  plans.run(inputs, results, workspace);
  return results;
}

testing::AssertionResult same_bits(const Tensor& a, const Tensor& b) {
  if (a.spec.dtype != b.spec.dtype || a.spec.shape != b.spec.shape) {
    return testing::AssertionFailure() << "the dtypes or shapes differ";
  }
  if (std::memcmp(a.data, b.data, byte_count(a)) == 0) return testing::AssertionSuccess();
  const auto* const first = static_cast<const std::byte*>(a.data);
  const auto found =
      std::mismatch(first, first + byte_count(a), static_cast<const std::byte*>(b.data));
  const size_t index = (found.first - first) / size_of(a.spec.dtype);
  return testing::AssertionFailure()
         << "element " << index << " is " << widened(a)[index] << " and " << widened(b)[index];
}

testing::AssertionResult same_bits(const Results& a, const Results& b) {
  if (auto result = same_bits(a.dist, b.dist); !result) return result << " in dist";
  if (auto result = same_bits(a.grad_x1, b.grad_x1); !result) return result << " in grad_x1";
  if (auto result = same_bits(a.grad_x2, b.grad_x2); !result) return result << " in grad_x2";
  return testing::AssertionSuccess();
}

bool untouched(const Results& results) {
  return same_bits(results, Results({.x1 = results.grad_x1.spec.shape,
                                     .x2 = results.grad_x2.spec.shape,
                                     .dtype = results.dist.spec.dtype}));
}

int fraction_bits(DType dtype) {
  if (dtype == DType::kFloat16) return 10;
  if (dtype == DType::kBFloat16) return 7;
  return dtype == DType::kFloat32 ? 23 : 52;
}

std::vector<long double> widened(const Tensor& tensor) {
  const DType dtype = tensor.spec.dtype;
  const int fraction = fraction_bits(dtype);
  const int bias = exponent_bias(dtype);
  const size_t size = size_of(dtype);
  const uint64_t one = uint64_t{1} << fraction;
  std::vector<long double> values(tensor.spec.count());
  for (size_t i = 0; i < values.size(); ++i) {
    uint64_t bits = 0;
    std::memcpy(&bits, static_cast<const std::byte*>(tensor.data) + (i * size), size);
    const int exponent = static_cast<int>(bits >> fraction) & ((2 * bias) + 1);
    const uint64_t digits = bits & (one - 1);
    long double magnitude = std::ldexp(static_cast<long double>(digits | (exponent > 0 ? one : 0)),
                                       std::max(exponent, 1) - bias - fraction);
    if (exponent > 2 * bias) magnitude = digits == 0 ? HUGE_VALL : std::nanl("");
    values[i] = bits >> sign_bit(dtype) != 0 ? -magnitude : magnitude;
  }
  return values;
}

}  // namespace lanefold::test
