#include "xla_call.h"

#ifdef LANEFOLD_HAS_XLA
#include <xla/ffi/api/ffi.h>

#include "backend/backends.h"
#include "core/cache.h"
#include "core/message.h"
#include "metrics/metric.h"
#include "operands.h"
#include "operator/prepared_call.h"
#include "operator/registry.h"
#include "ops/formula/formula.h"
#include "ops/pair_reduce/pair_reduce.h"

namespace lanefold::python {
namespace {

namespace ffi = xla::ffi;
using detail::fail;

// A program spells out its whole call, so it means the same in any process, as XLA's cache needs.
// lanefold/_jax/ffi.py writes the two lists in the order in which they are read here.
class Description {
 public:
  Description(std::string_view lines, ffi::Span<const double> numbers)
      : lines_(lines), numbers_(numbers.begin(), numbers.size()) {}

  std::string_view line() {
    const std::string_view first = lines_.substr(0, lines_.find('\n'));
    lines_.remove_prefix(std::min(first.size() + 1, lines_.size()));
    return first;
  }
  double number() { return take(1)[0]; }
  int64_t integer() { return static_cast<int64_t>(number()); }
  std::vector<double> list() { return take(integer()); }

 private:
  std::vector<double> take(int64_t count) {
    if (count < 0 || count > std::ssize(numbers_)) fail<ValueError>("XLA", "a call is damaged");
    const auto first = std::exchange(numbers_, numbers_.subspan(count)).first(count);
    return {first.begin(), first.end()};
  }

  std::string_view lines_;
  std::span<const double> numbers_;
};

Operator read_operator(Description& description) {
  const std::string_view form = description.line();
  const std::string_view name = description.line();
  const std::string_view text = description.line();
  const std::string_view reducer = description.line();
  if (form == "formula") return detail::formula_operator(name, text, reducer);
  if (form == "pairs") return detail::pair_operator(name, text, reducer);
  for (const Operator* op :
       registered(form == "public" ? detail::Listing::kPublic : detail::Listing::kPrivate)) {
    if (op->schema().name == name) return *op;
  }
  fail<ValueError>(name, "there is no such operator");
}

Value read_metric(Description& description, std::vector<double> traced) {
  const std::string_view text = description.line();
  const auto order = static_cast<int>(description.integer());
  detail::graph::Numbers numbers{description.list(), description.list()};
  if (text.empty()) return {};
  if (!traced.empty()) numbers[0] = std::move(traced);
  return detail::make_metric(text, std::move(numbers), order);
}

Value read_value(Description& description, AttributeSchema::Kind kind) {
  using Kind = AttributeSchema::Kind;
  const std::vector<double> values = description.list();
  if (description.integer() == 0) return {};
  if (kind == Kind::kOptionalAxes) {
    Dims axes;
    for (const double axis : values) axes.push_back(static_cast<int64_t>(axis));
    return axes;
  }
  if (kind == Kind::kBool) return values.at(0) != 0;
  if (kind == Kind::kReal || kind == Kind::kNumber) return values.at(0);
  return static_cast<int64_t>(values.at(0));
}

DType dtype_of(ffi::DataType type) {
  using enum ffi::DataType;
  // In the order of DType, whose complex32 XLA lacks.
  constexpr ffi::DataType kTypes[kDTypeCount] = {PRED, S8,  S16,  S32, S64, U8,      U16, U32,
                                                 U64,  F16, BF16, F32, F64, INVALID, C64, C128};
  const auto* const found = std::ranges::find(kTypes, type);
  if (found == std::end(kTypes)) fail<TypeError>("XLA", "an array has an unsupported dtype");
  return static_cast<DType>(found - std::begin(kTypes));
}

// Without its 64-bit types, JAX holds an int64 as two words along one more axis.
ConstView view_of(const ffi::AnyBuffer& buffer, Device device, bool is_index) {
  const bool in_words = is_index && buffer.element_type() == ffi::DataType::S32;
  if (std::cmp_greater(buffer.dimensions().size(), kMaxRank))
    fail<ValueError>("XLA", "an array must have at most ", kMaxRank, " dimensions");
  Dims shape;
  for (const int64_t extent : buffer.dimensions()) shape.push_back(extent);
  TensorSpec spec(in_words ? DType::kInt64 : dtype_of(buffer.element_type()),
                  shape.without_last(in_words ? 1 : 0));
  spec.device = device;
  return {buffer.untyped_data(), spec};
}

// Those of a metric, which is planned with their values.
std::vector<double> traced_values(const ConstView& view, void* stream) {
  std::vector<double> values(view.spec.count());
  const auto read = [&](const std::byte* data) {
    if (view.spec.dtype == DType::kFloat64)
      std::copy_n(reinterpret_cast<const double*>(data), values.size(), values.begin());
    else
      std::copy_n(reinterpret_cast<const float*>(data), values.size(), values.begin());
  };
  detail::open_backend("metric", view.spec.device, this_machine())
      ->inspect(view.spec.count() * size_of(view.spec.dtype), read)
      ->run({{view.data}, {}, nullptr, {.stream = stream}});
  return values;
}

class XlaMemory : public detail::Allocator {
 public:
  XlaMemory(const Schema& schema, ffi::RemainingRets results, ffi::ScratchAllocator* on_device)
      : Allocator(schema), results_(results), on_device_(on_device) {}

  void* output(size_t index, const TensorSpec& spec) override {
    auto result = results_.get<ffi::AnyBuffer>(next_++);
    if (!result || std::cmp_not_equal((*result)->size_bytes(), spec.count() * size_of(spec.dtype)))
      fail<ValueError>(schema().name, "XLA gave no array that fits ", schema().outputs[index]);
    return (*result)->untyped_data();
  }

  void* scratch(int64_t bytes, Device device, std::string_view what) override {
    if (on_device_ == nullptr) return Allocator::scratch(bytes, device, what);
    constexpr size_t kMostAlignment = 16;  // XLA refuses more. A plan aligns its workspace itself.
    const std::optional<void*> memory = on_device_->Allocate(bytes, kMostAlignment);
    if (!memory) fail<MemoryError>(schema().name, "cannot allocate ", what);
    return *memory;
  }

 private:
  ffi::RemainingRets results_;
  ffi::ScratchAllocator* on_device_;
  size_t next_ = 0;
};

struct Planned {
  Operator op;
  Plan plan;
};

struct XlaCall {
  ffi::RemainingArgs arguments;
  ffi::RemainingRets results;
  std::string_view lines;
  ffi::Span<const double> numbers;
  Device device = {};
  void* stream = nullptr;
  ffi::ScratchAllocator* scratch = nullptr;

  ConstView argument(size_t index, bool is_index) const {
    const auto buffer = arguments.get<ffi::AnyBuffer>(index);
    if (!buffer) fail<ValueError>("XLA", "a call lacks an array");
    return view_of(*buffer, device, is_index);
  }

  std::string key(const std::vector<OptionalInput>& inputs, std::span<const double> traced) const {
    const Machine machine = this_machine();
    std::string text = detail::join(
        "xla ", name_of(machine.target), machine.threads, " ", machine.generates_code ? 1 : 0,
        device.is_cuda() ? " cuda" : " ", device.index, " ", numbers.size(), lines);
    for (const OptionalInput& input : inputs) {
      if (input) text += detail::join(name_of(input->spec.dtype), input->spec.shape);
    }
    text.append(reinterpret_cast<const char*>(numbers.begin()), numbers.size() * sizeof(double));
    return text.append(reinterpret_cast<const char*>(traced.data()), traced.size_bytes());
  }

  void run() const {
    enum Input : uint8_t { kLeftOut, kValues, kIndex };
    Description description(lines, numbers);
    std::vector<OptionalInput> inputs;
    size_t given = 0;
    for (const double kind : description.list()) {
      inputs.push_back(kind == double{kLeftOut} ? OptionalInput()
                                                : argument(given++, kind == double{kIndex}));
    }
    std::vector<double> traced;
    if (given < arguments.size()) traced = traced_values(argument(given, false), stream);

    const auto planned = detail::cached<Planned>(key(inputs, traced), [&] {
      const Operator op = read_operator(description);
      const DType dtype = dtype_named(op.schema().name, description.line());
      std::vector<Attribute> attributes;
      for (int64_t i = 0, count = description.integer(); i < count; ++i) {
        const AttributeSchema& attribute = op.schema().attributes.at(i);
        attributes.push_back(
            {attribute.name, attribute.kind == AttributeSchema::Kind::kOptionalMetric
                                 ? read_metric(description, traced)
                                 : read_value(description, attribute.kind)});
      }
      return std::make_shared<Planned>(op, detail::plan_call(op, {inputs, attributes, {}, dtype}));
    });
    XlaMemory memory(planned->op.schema(), results, scratch);
    detail::PreparedCall(planned->op, planned->plan, {inputs, {}, {}}, memory)
        .run({.stream = stream});
  }

  ffi::Error status() const try {
    run();
    return ffi::Error::Success();
  } catch (const MemoryError& error) {
    return {ffi::ErrorCode::kResourceExhausted, error.what()};
  } catch (const std::exception& error) {
    return ffi::Error::InvalidArgument(error.what());
  }
};

auto binding() {
  return ffi::Ffi::Bind()
      .RemainingArgs()
      .RemainingRets()
      .Attr<std::string_view>("lines")
      .Attr<ffi::Span<const double>>("numbers");
}

ffi::Error on_cpu(ffi::RemainingArgs arguments, ffi::RemainingRets results, std::string_view lines,
                  ffi::Span<const double> numbers) {
  return XlaCall{arguments, results, lines, numbers}.status();
}

ffi::Error on_cuda(ffi::RemainingArgs arguments, ffi::RemainingRets results, std::string_view lines,
                   ffi::Span<const double> numbers, int32_t ordinal, void* stream,
                   ffi::ScratchAllocator scratch) {
  return XlaCall{arguments, results, lines, numbers, Device::cuda(ordinal), stream, &scratch}
      .status();
}

XLA_FFI_DEFINE_HANDLER(kOnCpu, on_cpu, binding());
XLA_FFI_DEFINE_HANDLER(kOnCuda, on_cuda,
                       binding()
                           .Ctx<ffi::DeviceOrdinal>()
                           .Ctx<ffi::PlatformStream<void*>>()
                           .Ctx<ffi::ScratchAllocator>());

}  // namespace
}  // namespace lanefold::python
#endif

nanobind::dict lanefold::python::xla_handlers() {
  nanobind::dict handlers;
#ifdef LANEFOLD_HAS_XLA
  handlers["cpu"] = nanobind::capsule(reinterpret_cast<void*>(kOnCpu));
  handlers["CUDA"] = nanobind::capsule(reinterpret_cast<void*>(kOnCuda));
#endif
  return handlers;
}
