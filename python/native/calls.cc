#include "calls.h"

#include <nanobind/stl/string_view.h>

#include <chrono>

#include "core/memory/blocks.h"
#include "core/message.h"
#include "core/platform/platform.h"
#include "interpreter_lock.h"
#include "lanefold/detail/core/limits.h"
#include "operator/checks.h"
#include "ops/search/search.h"
#include "schedule/rehearsal.h"
#include "torch_pool.h"

namespace lanefold::python {
namespace {

constinit thread_local detail::KeptPairs* kept_pairs = nullptr;

// Takes the thread's kept pairs for one run, out of the sight of its progress callback's own calls.
class KeptForRun {
 public:
  KeptForRun() = default;
  ~KeptForRun() { kept_pairs = pairs; }
  KeptForRun(const KeptForRun&) = delete;
  KeptForRun& operator=(const KeptForRun&) = delete;

  detail::KeptPairs* const pairs = std::exchange(kept_pairs, nullptr);
};

nb::handle item(const nb::tuple& tuple, size_t index) {
  return NB_TUPLE_GET_ITEM(tuple.ptr(), index);
}

nb::list describe(const std::vector<OptionalSpec>& specs) {
  return list_of(specs, [](const OptionalSpec& spec) -> nb::object {
    if (!spec) return nb::none();
    return nb::make_tuple(to_tuple(spec->shape), name_of(spec->dtype));
  });
}

std::optional<DType> optional_dtype(std::string_view op, nb::handle name) {
  if (name.is_none()) return std::nullopt;
  return dtype_named(op, nb::cast<std::string_view>(name));
}

BoundIndex* index_at(const nb::tuple& inputs, size_t place) {
  static const nb::handle kType = nb::type<BoundIndex>();
  const bool is_index =
      place < std::min<size_t>(inputs.size(), 2) && item(inputs, place).type().is(kType);
  return is_index ? nb::inst_ptr<BoundIndex>(item(inputs, place)) : nullptr;
}

class Converted {
 public:
  Converted(const Schema& schema, const nb::tuple& inputs, const nb::tuple& values, nb::handle out,
            nb::handle dtype)
      : index(index_at(inputs, index_at(inputs, 0) != nullptr ? 0 : 1)),
        dtype_(optional_dtype(schema.name, dtype)) {
    if (inputs.size() != schema.inputs.size())
      detail::fail<ValueError>(schema.name, "expected every input");
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (const BoundIndex* const given = index_at(inputs, i))
        inputs_[i] = given->points;
      else if (!item(inputs, i).is_none())
        inputs_[i] = view_of(item(inputs, i), schema.name, schema.inputs[i].name, false);
    }
    attributes_ = attributes_of(schema, values);
    if (!out.is_none()) out_ = view_of(out, schema.name, schema.outputs[0], true);
    input_count_ = inputs.size();
  }

  detail::Arguments arguments() const {
    return {std::span(inputs_.data(), input_count_), attributes_, std::span(&out_, out_ ? 1 : 0),
            dtype_};
  }

  /// The first among the inputs, which keeps their plans.
  BoundIndex* const index;

 private:
  std::array<OptionalInput, detail::kMaxCallOperands> inputs_;
  size_t input_count_;
  std::vector<Attribute> attributes_;
  OptionalOutput out_;
  std::optional<DType> dtype_;
};

class Results : public detail::Allocator {
 public:
  Results(const Schema& schema, nb::handle out, nb::handle allocate, HostScratch& spare)
      : Allocator(schema), allocate_(allocate), spare_(spare) {
    arrays_[0] = nb::borrow(out);
  }
  ~Results() override {
    if (borrowed_.owner) std::swap(spare_, borrowed_);
  }
  Results(const Results&) = delete;
  Results& operator=(const Results&) = delete;

  void* output(size_t index, const TensorSpec& spec) override {
    const std::string_view name = schema().outputs[index];
    if (!allocate_.is_none()) return from_library(name, spec, arrays_[index]);
    arrays_[index] = new_array(spec, schema().name, name);
    is_scalar_[index] = spec.rank() == 0;
    return view_of(arrays_[index], schema().name, name, true).data;
  }

  void* scratch(int64_t bytes, Device device, std::string_view what) override {
    if (allocate_.is_none()) return Allocator::scratch(bytes, device, what);
    constexpr int64_t kMostKept = int64_t{1} << 20;
    const TensorSpec spec(DType::kUInt8, {bytes});
    if (device.is_cuda() || bytes > kMostKept || borrowed_.owner)
      return from_library(what, spec, scratch_.emplace_back());
    borrowed_ = std::exchange(spare_, {});
    if (borrowed_.bytes < bytes) {
      borrowed_.data = from_library(what, spec, borrowed_.owner);
      borrowed_.bytes = bytes;
    }
    return borrowed_.data;
  }

  nb::list list() const {
    nb::list results;
    for (size_t i = 0; i < schema().outputs.size(); ++i)
      results.append(is_scalar_[i] ? scalar_if_0d(arrays_[i])
                     : arrays_[i]  ? arrays_[i]
                                   : nb::none());
    return results;
  }

 private:
  nb::object allocate(const nb::tuple& arguments) const {
    try {
      return call_python(allocate_, arguments);
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_MemoryError) || !detail::free_kept_blocks()) throw;
    }
    return call_python(allocate_, arguments);
  }

  void* from_library(std::string_view name, const TensorSpec& spec, nb::object& owner) const {
    const nb::object made =
        allocate(nb::make_tuple(name, to_tuple(spec.shape), name_of(spec.dtype)));
    const View view = view_of(made[1], schema().name, name, true);
    owner = made[0];
    if (!view.spec.device.is_cuda())
      detail::platform::prefer_huge_pages(view.data, spec.count() * size_of(spec.dtype));
    return view.data;
  }

  nb::handle allocate_;
  HostScratch& spare_;
  HostScratch borrowed_;
  std::array<nb::object, detail::kMaxCallOperands> arrays_;
  std::array<bool, detail::kMaxCallOperands> is_scalar_{};
  std::vector<nb::object> scratch_;
};

bool same_specs(Items<OptionalInput> inputs, const std::vector<OptionalSpec>& specs) {
  return std::equal(inputs.begin(), inputs.end(), specs.begin(),
                    [](const OptionalInput& input, const OptionalSpec& spec) {
                      return input ? spec == input->spec : !spec;
                    });
}

// By their bits, since a formula tells 0 from -0.
bool is_same(const Value& a, const Value& b) {
  const auto* const first = std::get_if<double>(&a);
  const auto* const second = std::get_if<double>(&b);
  if (first == nullptr || second == nullptr) return a == b;
  return std::bit_cast<uint64_t>(*first) == std::bit_cast<uint64_t>(*second);
}

}  // namespace

std::vector<Attribute> attributes_of(const Schema& schema, const nb::tuple& values) {
  if (values.size() > schema.attributes.size())
    detail::fail<ValueError>(schema.name, "got too many attributes");
  std::vector<Attribute> attributes;
  attributes.reserve(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const AttributeSchema& attribute = schema.attributes[i];
    attributes.push_back({attribute.name, value_of(item(values, i), schema.name, attribute)});
  }
  return attributes;
}

Machine machine_with(int threads) {
  Machine machine = this_machine();
  if (threads > 0) machine.threads = threads;
  return machine;
}

void run_unlocked(const std::function<void(const RunOptions&)>& run, RunOptions options,
                  nb::handle progress) {
  using Clock = std::chrono::steady_clock;
  // The report at the end of a short call is not worth a wait for the lock.
  const Clock::time_point worth_a_check = Clock::now() + std::chrono::milliseconds(50);
  const Unlocked unlocked;
  const auto report = [&](int64_t done, int64_t total) {
    if (progress.is_none() && Clock::now() < worth_a_check) return true;
    unlocked.with_lock([&] {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      if (!progress.is_none()) call_python(progress, nb::make_tuple(done, total));
    });
    return true;
  };
  options.progress = std::ref(report);
  run(options);
}

void Keeping::enter() { outer_ = std::exchange(kept_pairs, &pairs_.emplace()); }

void Keeping::leave() {
  kept_pairs = outer_;
  pairs_.reset();
}

Plan PlanCache::plan_for(const Operator& op, const detail::Arguments& arguments,
                         const Machine& machine) {
  const bool out_is_given = !arguments.outputs.empty();
  for (const std::optional<Remembered>& known : remembered_) {
    if (known && known->op == &op && known->target == machine.target &&
        known->threads == machine.threads && known->generates_code == machine.generates_code &&
        known->out_is_given == out_is_given && known->dtype == arguments.dtype &&
        same_specs(arguments.inputs, known->plan.inputs()) &&
        (!out_is_given || known->plan.outputs()[0] == arguments.outputs[0]->spec) &&
        std::ranges::equal(known->attributes, arguments.attributes, is_same, {},
                           &Attribute::value)) {
      return known->plan;
    }
  }
  Remembered made{&op,
                  yielding([&] { return detail::plan_call(op, arguments, machine); }),
                  {},
                  out_is_given,
                  arguments.dtype,
                  machine.target,
                  machine.threads,
                  machine.generates_code};
  for (const Attribute& attribute : arguments.attributes)
    made.attributes.push_back(attribute.value);
  next_ = (next_ + 1) % remembered_.size();
  return remembered_[next_].emplace(std::move(made)).plan;
}

nb::list BoundOperator::run(const nb::tuple& inputs, const nb::tuple& attributes, nb::handle out,
                            nb::handle allocate, uintptr_t stream, int threads, nb::handle progress,
                            nb::handle dtype) {
  const KeptForRun kept;
  const Converted converted(schema(), inputs, attributes, out, dtype);
  const detail::Arguments arguments = converted.arguments();
  Results results(schema(), out, allocate, spare_scratch_);
  PlanCache& plans = converted.index != nullptr ? converted.index->plans : plans_;
  const detail::PreparedCall call(op_, plans.plan_for(op_, arguments, machine_with(threads)),
                                  arguments, results);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): array libraries give streams as numbers.
  const RunOptions options{.stream = reinterpret_cast<void*>(stream),
                           .parallel_for = threads > 0 ? torch_pool() : nullptr,
                           .kept = kept.pairs};
  // Taking the lock back from a busy thread would cost far more than a brief call. Few points can
  // have any number of pairs in a periodic cell, or of steps of k-means.
  if (call.is_brief() && progress.is_none() && schema().name != "pairs" &&
      schema().name != "kmeans") {
    call.run(options);
  } else {
    run_unlocked([&call](const RunOptions& given) { call.run(given); }, options, progress);
  }
  return results.list();
}

nb::object BoundOperator::run_plain(const nb::tuple& inputs, const nb::tuple& attributes,
                                    nb::handle out) {
  std::optional<DType> shared;
  const BoundIndex* const index = index_at(inputs, 1);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const InputSchema& input = schema().inputs.at(i);
    if (item(inputs, i).is_none() && input.optional) continue;
    const std::optional<DType> dtype =
        plain_dtype(i == 1 && index != nullptr ? nb::handle(index->array) : item(inputs, i));
    if (i == 0 && dtype && schema().dtypes.contains(*dtype)) shared = dtype;
    if (!dtype || dtype != (input.dtype ? input.dtype : shared)) return nb::none();
  }
  if (!out.is_none() && !plain_dtype(out)) return nb::none();
  return run(inputs, attributes, out, nb::none(), 0, 0, nb::none(), nb::none());
}

nb::tuple BoundOperator::read_attributes(const nb::tuple& attributes) const {
  const std::vector<Attribute> given = attributes_of(schema(), attributes);
  nb::list values;
  for (size_t i = 0; i < given.size(); ++i)
    values.append(
        object_of(detail::checked_value(schema().name, schema().attributes[i], given[i].value)));
  return nb::tuple(values);
}

nb::list BoundOperator::infer(const nb::tuple& inputs, const nb::tuple& attributes) const {
  std::vector<OptionalSpec> specs(inputs.size());
  for (size_t i = 0; i < specs.size(); ++i) {
    if (item(inputs, i).is_none()) continue;
    Dims shape;
    for (const nb::handle extent : inputs[i][0]) shape.push_back(nb::cast<int64_t>(extent));
    specs[i].emplace(dtype_named(schema().name, nb::cast<std::string_view>(inputs[i][1])), shape);
  }
  return describe(op_.infer(specs, attributes_of(schema(), attributes)));
}

nb::object BoundOperator::chosen_methods(const nb::tuple& inputs, const nb::tuple& attributes,
                                         nb::handle dtype) {
  const Converted converted(schema(), inputs, attributes, nb::none(), dtype);
  const detail::Arguments arguments = converted.arguments();
  // Points that are all one value in memory only stand for a shape.
  const auto is_zero = [](int64_t stride) { return stride == 0; };
  if (std::ranges::all_of(arguments.inputs[0].value().spec.byte_strides, is_zero))
    return nb::none();
  Results results(schema(), nb::none(), nb::none(), spare_scratch_);
  const detail::PreparedCall call(op_, plans_.plan_for(op_, arguments, machine_with(0)), arguments,
                                  results);
  std::string names;
  run_unlocked(
      [&](const RunOptions& options) { names = detail::rehearse([&] { call.run(options); }); }, {},
      nb::none());
  return names.empty() ? nb::none() : nb::cast(std::string_view(names));
}

nb::dict BoundOperator::explain(const nb::tuple& inputs, const nb::tuple& attributes,
                                nb::handle out, nb::handle dtype) const {
  const Converted converted(schema(), inputs, attributes, out, dtype);
  const Plan plan = yielding([&] { return detail::plan_call(op_, converted.arguments()); });
  const PlanSummary summary = plan.summary();
  nb::dict tiles;
  for (const auto& [name, size] : summary.tiles) tiles[name.c_str()] = size;
  nb::dict result;
  result["outputs"] = describe(plan.outputs());
  result["kernel"] = std::string_view(summary.kernel);
  result["tiles"] = tiles;
  result["threads"] = summary.threads;
  result["workspace_bytes"] = plan.workspace_bytes();
  result["launches"] = list_of(summary.launches, [](const LaunchSummary& launch) {
    return nb::make_tuple(std::string_view(launch.name), launch.grid, launch.block,
                          launch.shared_bytes);
  });
  result["method"] =
      summary.method.empty() ? nb::none() : nb::cast(std::string_view(summary.method));
  result["evaluator"] = std::string_view(summary.evaluator);
  return result;
}

}  // namespace lanefold::python
