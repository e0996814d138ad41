#include "lanefold/c_api.h"

#include <cstdio>
#include <cstring>

#include "core/message.h"
#include "core/tensor/dlpack.h"
#include "core/tensor/overlap.h"
#include "core/threads/thread_exit.h"
#include "lanefold/lanefold.h"
#include "operator/checks.h"
#include "ops/search/segments.h"
#include "schedule/backend.h"

using namespace lanefold;
using detail::fail;

struct lf_plan {  // NOLINT(readability-identifier-naming)
  const Schema& schema;
  Plan plan;
  /// Of each output, in elements.
  std::vector<Dims> strides;
};

struct lf_index {  // NOLINT(readability-identifier-naming)
  ConstView points;
  Dims strides;
};

namespace {

// In place of a named metric's number, where `integers` points to a Metric.
constexpr int64_t kMadeMetric = INT64_MIN + 0x6C66;
// The same where it points to an lf_index, which stands for its metric.
constexpr int64_t kIndexMetric = kMadeMetric + 1;

// The device of a DLTensor that only stands for some rows. Its data is an lf_index that has them.
constexpr DLDevice kStandIn = {kDLExtDev, 0x6C66726F};

const lf_index* stood_for(const DLTensor& tensor) {
  const bool stands_in = tensor.device.device_type == kStandIn.device_type &&
                         tensor.device.device_id == kStandIn.device_id;
  return stands_in ? static_cast<const lf_index*>(tensor.data) : nullptr;
}

bool needs_stand_in(const TensorSpec& spec) {
  return spec.index && (spec.index->sparse || spec.index->segments);
}

ConstView view_of(const DLTensor& tensor, std::string_view op, std::string_view name) {
  if (const lf_index* const rows = stood_for(tensor)) return rows->points;
  return {detail::data_of(tensor), detail::spec_of(tensor, op, name)};
}

const Metric* made_metric(const lf_attribute& attribute) {
  const bool is_made = attribute.kind == LF_METRIC && attribute.integer == kMadeMetric;
  return is_made ? reinterpret_cast<const Metric*>(attribute.integers) : nullptr;
}

const lf_index* index_in(const lf_attribute& attribute) {
  const bool is_index = attribute.kind == LF_METRIC && attribute.integer == kIndexMetric;
  return is_index ? reinterpret_cast<const lf_index*>(attribute.integers) : nullptr;
}

// A fixed buffer, so that reporting a failed allocation needs none.
thread_local char last_error[1024];

lf_status report(lf_status status, const char* message) {
  std::snprintf(last_error, sizeof last_error, "%s", message);
  return status;
}

template <class Work>
lf_status guarded(Work work) {
  try {
    work();
    return LF_OK;
  } catch (const ValueError& error) {
    return report(LF_VALUE_ERROR, error.what());
  } catch (const TypeError& error) {
    return report(LF_TYPE_ERROR, error.what());
  } catch (const MemoryError& error) {
    return report(LF_MEMORY_ERROR, error.what());
  } catch (const DeviceError& error) {
    return report(LF_DEVICE_ERROR, error.what());
  } catch (const Cancelled& error) {
    return report(LF_CANCELLED, error.what());
  } catch (const std::bad_alloc&) {
    return report(LF_MEMORY_ERROR, "out of memory");
  } catch (const std::exception& error) {
    return report(LF_INTERNAL_ERROR, error.what());
  } catch (...) {
    detail::rethrow_if_thread_is_exiting();
    return report(LF_INTERNAL_ERROR, "an unknown exception was thrown");
  }
}

void require(const void* pointer, std::string_view function, std::string_view name) {
  if (pointer == nullptr) fail<ValueError>(function, name, " is null");
}

using Tensors = std::span<const DLTensor* const>;

Tensors tensors_of(std::string_view op, std::string_view kind, const DLTensor* const* tensors,
                   size_t count, size_t most) {
  if (count > most) fail<ValueError>(op, "expected ", most, " ", kind, ", got ", count);
  if (count != 0) require(static_cast<const void*>(tensors), op, kind);
  return {tensors, count};
}

Tensors inputs_of(const Schema& schema, const lf_operands& operands) {
  return tensors_of(schema.name, "inputs", operands.inputs, operands.input_count,
                    schema.inputs.size());
}

Tensors outputs_of(const Schema& schema, const lf_operands& operands) {
  return tensors_of(schema.name, "outputs", operands.outputs, operands.output_count,
                    schema.outputs.size());
}

OptionalSpec spec_at(Tensors tensors, size_t index, std::string_view op, std::string_view name) {
  if (index >= tensors.size() || tensors[index] == nullptr) return std::nullopt;
  return view_of(*tensors[index], op, name).spec;
}

Attribute attribute_of(std::string_view op, const lf_attribute& given) {
  require(given.name, op, "an attribute's name");
  switch (given.kind) {
    case LF_NONE:
      return {given.name, {}};
    case LF_INTEGER:
      return {given.name, given.integer};
    case LF_REAL:
      return {given.name, given.real};
    case LF_INTEGERS:
      if (given.count > kMaxRank)
        fail<ValueError>(op, given.name, " holds more than ", kMaxRank, " numbers");
      if (given.count != 0) require(given.integers, op, given.name);
      return {given.name, Dims(std::span(given.integers, given.count))};
    case LF_METRIC:
      if (const Metric* const made = made_metric(given)) return {given.name, *made};
      if (const lf_index* const index = index_in(given))
        return {given.name, detail::index_of(index->points.spec).metric};
      if (given.integer < 0 || given.integer >= std::ssize(detail::named_metrics()))
        fail<ValueError>(op, given.name, " was not filled in by lf_metric_attribute");
      return {given.name, detail::named_metrics()[given.integer]};
    default:
      fail<ValueError>(op, given.name, " has the unknown kind ", given.kind);
  }
}

void* planned_data(Tensors tensors, size_t index, const OptionalSpec& planned, std::string_view op,
                   std::string_view name) {
  const OptionalSpec given = spec_at(tensors, index, op, name);
  if (given && !planned) fail<ValueError>(op, name, " was given, but the plan leaves it out");
  if (!planned) return nullptr;
  if (!given) fail<ValueError>(op, name, " is missing");
  if (given->dtype != planned->dtype || given->device != planned->device) {
    fail<TypeError>(op, name, " was planned as ", planned->dtype, " on ", planned->device, ", got ",
                    given->dtype, " on ", given->device);
  }
  if (!detail::same_layout(*given, *planned)) {
    fail<ValueError>(op, name, " was planned with shape ", planned->shape, " and byte strides ",
                     planned->byte_strides, ", got ", given->shape, " and ", given->byte_strides);
  }
  if ((needs_stand_in(*given) || needs_stand_in(*planned)) && given->index != planned->index)
    fail<ValueError>(op, "a plan for sparse, changed or filtered rows serves only those, but ",
                     name, " is others");
  return const_cast<void*>(view_of(*tensors[index], op, name).data);
}

Dims element_strides(const OptionalSpec& spec) {
  Dims strides;
  for (int axis = 0; spec && axis < spec->rank(); ++axis)
    strides.push_back(spec->byte_strides[axis] / size_of(spec->dtype));
  return strides;
}

// Its shape and strides point into the arguments.
DLTensor described(void* data, const TensorSpec& spec, const Dims& strides) {
  return {.data = data,
          .device = {spec.device.is_cuda() ? kDLCUDA : kDLCPU, spec.device.index},
          .ndim = spec.rank(),
          .dtype = detail::to_dlpack(spec.dtype),
          .shape = const_cast<int64_t*>(spec.shape.begin()),
          .strides = const_cast<int64_t*>(strides.begin()),
          .byte_offset = 0};
}

DLTensor described(const lf_index& rows) {
  DLTensor tensor = described(const_cast<void*>(rows.points.data), rows.points.spec, rows.strides);
  if (!needs_stand_in(rows.points.spec)) return tensor;
  tensor.data = const_cast<lf_index*>(&rows);
  tensor.device = kStandIn;
  return tensor;
}

lf_index* new_index(const ConstView& points) {
  return new lf_index{points, element_strides(points.spec)};
}

// For an array that is read at once.
ConstView required_view(const DLTensor* tensor, std::string_view function, std::string_view name) {
  require(tensor, function, name);
  ConstView view = view_of(*tensor, function, name);
  detail::check_layout(function, name, view.spec);
  if (view.spec.count() != 0) require(view.data, function, name);
  return view;
}

lf_status derive_index(std::string_view function, const lf_index* index, const DLTensor* tensor,
                       std::string_view name, lf_index** result, auto change) {
  return guarded([&] {
    require(static_cast<const void*>(result), function, "result");
    *result = nullptr;
    require(index, function, "index");
    *result = new_index(change(index->points, required_view(tensor, function, name)));
  });
}

}  // namespace

const char* lf_last_error() { return last_error; }

const char* lf_version() { return LANEFOLD_VERSION; }

lf_status lf_set_num_threads(int64_t count) {
  return guarded([&] { set_num_threads(count); });
}

const char* lf_operator_name(size_t index) {
  const char* name = nullptr;
  guarded([&] {
    if (index < operators().size()) name = operators()[index]->schema().name.c_str();
  });
  return name;
}

lf_status lf_metric_attribute(const char* name, lf_attribute* attribute) {
  return guarded([&] {
    require(name, "lf_metric_attribute", "name");
    require(attribute, "lf_metric_attribute", "attribute");
    const std::span<const Metric> all = detail::named_metrics();
    const Metric found = detail::find_metric("lf_metric_attribute", name);
    *attribute = {"metric", LF_METRIC, std::ranges::find(all, found) - all.begin(), 0, nullptr, 0};
  });
}

lf_status lf_metric_create(const char* name, const double* values, size_t count, double p, int root,
                           lf_attribute* attribute) {
  return guarded([&] {
    constexpr std::string_view kFunction = "lf_metric_create";
    require(name, kFunction, "name");
    require(attribute, kFunction, "attribute");
    if (count != 0) require(values, kFunction, "values");
    // A formula's text is no part of this interface.
    if (std::string_view(name).find(' ') != std::string_view::npos)
      detail::find_metric(kFunction, name);
    const auto* const made = new Metric(
        detail::make_metric(name, {{{values, values + count}, {p, root != 0 ? 1.0 : 0}}}));
    *attribute = {"metric", LF_METRIC, kMadeMetric, 0, reinterpret_cast<const int64_t*>(made), 0};
  });
}

void lf_metric_destroy(lf_attribute* attribute) {
  if (attribute == nullptr || made_metric(*attribute) == nullptr) return;
  delete made_metric(*attribute);
  attribute->integers = nullptr;
}

lf_status lf_index_create(const DLTensor* points, const lf_attribute* attributes,
                          size_t attribute_count, lf_index** index) {
  return guarded([&] {
    constexpr std::string_view kFunction = "lf_index_create";
    require(static_cast<const void*>(index), kFunction, "index");
    *index = nullptr;
    require(points, kFunction, "points");
    if (attribute_count != 0) require(attributes, kFunction, "attributes");
    std::vector<Attribute> values;
    for (const lf_attribute& given : std::span(attributes, attribute_count))
      values.push_back(attribute_of(kFunction, given));
    *index = new_index(detail::indexed_copy(view_of(*points, kFunction, "points"), values));
  });
}

lf_status lf_index_operands(const lf_index* index, DLTensor* points, lf_attribute* metric) {
  return guarded([&] {
    require(index, "lf_index_operands", "index");
    require(points, "lf_index_operands", "points");
    require(metric, "lf_index_operands", "metric");
    *points = described(*index);
    *metric = {"metric", LF_METRIC, kIndexMetric, 0, reinterpret_cast<const int64_t*>(index), 0};
  });
}

lf_status lf_index_add(const lf_index* index, const DLTensor* points, int64_t* first_id,
                       lf_index** result) {
  return derive_index("lf_index_add", index, points, "points", result,
                      [&](const ConstView& before, const ConstView& rows) {
                        ConstView after = detail::with_points(before, rows);
                        if (first_id != nullptr) *first_id = detail::segments_of(before).next_id;
                        return after;
                      });
}

lf_status lf_index_remove(const lf_index* index, const DLTensor* ids, lf_index** result) {
  return derive_index("lf_index_remove", index, ids, "ids", result,
                      [](const ConstView& before, const ConstView& given) {
                        return detail::without_ids(before, given);
                      });
}

lf_status lf_index_filter(const lf_index* index, const DLTensor* allowed, lf_index** result) {
  return derive_index("lf_index_filter", index, allowed, "allowed", result,
                      [](const ConstView& before, const ConstView& given) {
                        return detail::among("Index", before, given);
                      });
}

lf_status lf_sparse_create(const DLTensor* values, const DLTensor* columns, const DLTensor* starts,
                           int64_t features, DLTensor* rows) {
  return guarded([&] {
    constexpr std::string_view kFunction = "lf_sparse_create";
    require(rows, kFunction, "rows");
    const ConstView made = sparse_rows(required_view(values, kFunction, "values"),
                                       required_view(columns, kFunction, "columns"),
                                       required_view(starts, kFunction, "starts"), features);
    *rows = described(*new_index(made));
  });
}

void lf_sparse_destroy(DLTensor* rows) {
  if (rows == nullptr || stood_for(*rows) == nullptr) return;
  // Those of an index are its own.
  if (stood_for(*rows)->points.spec.index->prepared) return;
  delete stood_for(*rows);
  std::memset(rows, 0, sizeof *rows);
}

void lf_index_destroy(lf_index* index) { delete index; }

lf_status lf_plan_create(const char* op, const lf_operands* operands,
                         const lf_attribute* attributes, size_t attribute_count, lf_plan** plan) {
  return guarded([&] {
    require(static_cast<const void*>(plan), "lf_plan_create", "plan");
    *plan = nullptr;
    require(op, "lf_plan_create", "op");
    const Operator& found = find_operator(op);
    const Schema& schema = found.schema();
    require(operands, op, "operands");
    if (attribute_count != 0) require(attributes, op, "attributes");

    std::vector<OptionalSpec> inputs(schema.inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i)
      inputs[i] = spec_at(inputs_of(schema, *operands), i, op, schema.inputs[i].name);
    std::vector<OptionalSpec> outputs(schema.outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i)
      outputs[i] = spec_at(outputs_of(schema, *operands), i, op, schema.outputs[i]);
    std::vector<Attribute> values;
    for (const lf_attribute& given : std::span(attributes, attribute_count)) {
      values.push_back(attribute_of(op, given));
      // A DLTensor cannot carry an index's structure, so the attribute brings it to x2.
      const lf_index* const index = index_in(given);
      if (index == nullptr || inputs.size() < 2 || !inputs[1] || needs_stand_in(*inputs[1]))
        continue;
      if (needs_stand_in(index->points.spec))
        fail<ValueError>(
            op, "with the metric of a sparse, changed or filtered index, x2 must be its points");
      if (const void* const x2 = detail::data_of(*operands->inputs[1]);
          x2 == nullptr || x2 == index->points.data)
        inputs[1].value().index = index->points.spec.index;
    }

    auto made = std::make_unique<lf_plan>(lf_plan{schema, found.plan(inputs, values, outputs), {}});
    for (const OptionalSpec& spec : made->plan.outputs())
      made->strides.push_back(element_strides(spec));
    *plan = made.release();
  });
}

lf_status lf_plan_output(const lf_plan* plan, size_t index, DLTensor* output) {
  return guarded([&] {
    require(plan, "lf_plan_output", "plan");
    require(output, "lf_plan_output", "output");
    const std::vector<OptionalSpec>& specs = plan->plan.outputs();
    if (index >= specs.size() || !specs[index])
      fail<ValueError>(plan->schema.name, "the plan does not compute an output ", index);
    *output = described(nullptr, specs[index].value(), plan->strides[index]);
  });
}

lf_status lf_plan_workspace_size(const lf_plan* plan, size_t* bytes) {
  return guarded([&] {
    require(plan, "lf_plan_workspace_size", "plan");
    require(bytes, "lf_plan_workspace_size", "bytes");
    *bytes = plan->plan.workspace_bytes();
  });
}

lf_status lf_plan_run(const lf_plan* plan, const lf_operands* operands, void* workspace,
                      size_t workspace_bytes, void* stream) {
  return lf_plan_run_with_progress(plan, operands, workspace, workspace_bytes, stream, nullptr,
                                   nullptr);
}

lf_status lf_plan_run_with_progress(const lf_plan* plan, const lf_operands* operands,
                                    void* workspace, size_t workspace_bytes, void* stream,
                                    lf_progress progress, void* context) {
  return guarded([&] {
    require(plan, "lf_plan_run", "plan");
    const Schema& schema = plan->schema;
    require(operands, schema.name, "operands");
    std::array<const void*, detail::kMaxCallOperands> inputs{};
    for (size_t i = 0; i < schema.inputs.size(); ++i) {
      inputs[i] = planned_data(inputs_of(schema, *operands), i, plan->plan.inputs()[i], schema.name,
                               schema.inputs[i].name);
    }
    std::array<void*, detail::kMaxCallOperands> outputs{};
    for (size_t i = 0; i < schema.outputs.size(); ++i) {
      outputs[i] = planned_data(outputs_of(schema, *operands), i, plan->plan.outputs()[i],
                                schema.name, schema.outputs[i]);
    }
    RunOptions options{.stream = stream};
    if (progress != nullptr)
      options.progress = [=](int64_t done, int64_t total) {
        return progress(context, done, total) != 0;
      };
    plan->plan.run(std::span(inputs.data(), schema.inputs.size()),
                   std::span(outputs.data(), schema.outputs.size()),
                   {static_cast<std::byte*>(workspace), workspace != nullptr ? workspace_bytes : 0},
                   options);
  });
}

void lf_plan_destroy(lf_plan* plan) { delete plan; }
