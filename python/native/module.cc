// lanefold._native: any operator of the registry, called on NumPy arrays or DLPack capsules.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string_view.h>

#include "lanefold/lanefold.h"
#include "operands.h"
#include "ops/checks.h"
#include "ops/prepared_call.h"

namespace lanefold::python {
namespace {

nb::handle item(const nb::tuple& tuple, size_t index) {
  return PyTuple_GET_ITEM(tuple.ptr(), index);
}

// Every tuple is in the schema's order, with None for what is left out.
struct Arguments {
  std::vector<OptionalInput> inputs;
  std::vector<Attribute> attributes;
  std::vector<OptionalOutput> outputs;

  Arguments(const Schema& schema, const nb::tuple& given_inputs, const nb::tuple& values,
            const nb::tuple& given_outputs)
      : inputs(given_inputs.size()) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!item(given_inputs, i).is_none())
        inputs[i] = view_of(item(given_inputs, i), schema.name, schema.inputs.at(i).name, false);
    }
    attributes.reserve(values.size());
    for (size_t i = 0; i < values.size(); ++i) {
      const std::string& name = schema.attributes.at(i).name;
      attributes.push_back({name, value_of(item(values, i), schema.name, name)});
    }
    for (size_t i = 0; i < given_outputs.size(); ++i) {
      if (item(given_outputs, i).is_none()) continue;
      outputs.resize(i);
      outputs.emplace_back(
          view_of(item(given_outputs, i), schema.name, schema.outputs.at(i), true));
    }
  }
};

// `allocate(name, shape, dtype)` returns an array and its capsule. Without it, results are NumPy's.
nb::list run(const Operator& op, const nb::tuple& inputs, const nb::tuple& attributes,
             const nb::tuple& outputs, nb::handle allocate) {
  const Schema& schema = op.schema();
  const Arguments arguments(schema, inputs, attributes, outputs);
  nb::list results;
  for (size_t i = 0; i < schema.outputs.size(); ++i)
    results.append(i < outputs.size() ? item(outputs, i) : nb::none());

  const detail::PreparedCall call(op, arguments.inputs, arguments.attributes, arguments.outputs,
                                  [&](size_t index, const TensorSpec& spec) {
                                    const std::string_view name = schema.outputs[index];
                                    if (allocate.is_none()) {
                                      const nb::object array = new_array(spec, schema.name, name);
                                      results[index] = array;
                                      return view_of(array, schema.name, name, true).data;
                                    }
                                    const nb::object made =
                                        allocate(name, to_tuple(spec.shape), name_of(spec.dtype));
                                    results[index] = made[0];
                                    return view_of(made[1], schema.name, name, true).data;
                                  });
  if (call.is_brief()) {
    call.run();  // Taking the lock back from a busy thread would cost far more than the call.
  } else {
    const nb::gil_scoped_release unlocked;
    call.run();
  }
  return results;
}

// The common case, with no Python code on the way. None if some argument needs converting.
nb::object run_plain(const Operator& op, const nb::tuple& inputs, const nb::tuple& attributes,
                     const nb::tuple& outputs) {
  std::optional<DType> shared;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (item(inputs, i).is_none() && op.schema().inputs.at(i).optional) continue;
    const std::optional<DType> dtype = plain_dtype(item(inputs, i));
    if (!dtype || !op.schema().dtypes.contains(*dtype) || (shared && shared != dtype))
      return nb::none();
    shared = dtype;
  }
  for (const nb::handle output : outputs) {
    if (!output.is_none() && !plain_dtype(output)) return nb::none();
  }
  return run(op, inputs, attributes, outputs, nb::none());
}

nb::dict explain(const Operator& op, const nb::tuple& inputs, const nb::tuple& attributes,
                 const nb::tuple& outputs) {
  const Arguments arguments(op.schema(), inputs, attributes, outputs);
  const Plan plan = op.plan(detail::specs_of<ConstView>(arguments.inputs), arguments.attributes,
                            detail::specs_of<View>(arguments.outputs));
  const PlanSummary summary = plan.summary();
  nb::list specs;
  for (const OptionalSpec& spec : plan.outputs()) {
    specs.append(spec ? nb::object(nb::make_tuple(to_tuple(spec->shape), name_of(spec->dtype)))
                      : nb::none());
  }
  nb::dict tiles;
  for (const auto& [name, size] : summary.tiles) tiles[name.c_str()] = size;
  nb::dict result;
  result["outputs"] = specs;
  result["kernel"] = std::string_view(summary.kernel);
  result["tiles"] = tiles;
  result["threads"] = summary.threads;
  result["workspace_bytes"] = plan.workspace_bytes();
  return result;
}

template <class Range, class Name>
nb::list names_of(const Range& range, Name name) {
  nb::list names;
  for (const auto& element : range) names.append(std::string_view(name(element)));
  return names;
}

nb::list dtype_names(DTypeSet dtypes) {
  nb::list names;
  for (int i = 0; i < kDTypeCount; ++i) {
    if (dtypes.contains(static_cast<DType>(i))) names.append(name_of(static_cast<DType>(i)));
  }
  return names;
}

void translate_error(const std::exception_ptr& error, void* /*payload*/) {
  try {
    std::rethrow_exception(error);
  } catch (const ValueError& caught) {
    PyErr_SetString(PyExc_ValueError, caught.what());
  } catch (const TypeError& caught) {
    PyErr_SetString(PyExc_TypeError, caught.what());
  } catch (const MemoryError& caught) {
    PyErr_SetString(PyExc_MemoryError, caught.what());
  }
}

void define(nb::module_& module) {
  nb::set_leak_warnings(false);  // The operators live as long as the process, by design.
  import_numpy();
  nb::register_exception_translator(translate_error);

  nb::class_<Operator>(module, "Operator")
      .def_prop_ro("name", [](const Operator& op) { return std::string_view(op.schema().name); })
      .def_prop_ro("inputs",
                   [](const Operator& op) {
                     return names_of(op.schema().inputs,
                                     [](const InputSchema& input) -> auto& { return input.name; });
                   })
      .def_prop_ro("optional",
                   [](const Operator& op) {
                     nb::list flags;
                     for (const InputSchema& input : op.schema().inputs)
                       flags.append(input.optional);
                     return flags;
                   })
      .def_prop_ro(
          "outputs",
          [](const Operator& op) { return names_of(op.schema().outputs, std::identity()); })
      .def_prop_ro("dtypes", [](const Operator& op) { return dtype_names(op.schema().dtypes); })
      .def("run_plain", run_plain)
      .def("run", run, nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def("explain", explain);

  module.def("find_operator", find_operator, nb::rv_policy::reference);
  module.def("set_num_threads", set_num_threads);
  module.def("get_num_threads", get_num_threads);
  module.def("version", version);
  module.def("set_cpu_target", detail::set_cpu_target);
  module.def("cpu_target", [] { return name_of(this_machine().target); });
  module.def("cpu_targets", [] {
    return names_of(supported_cpu_targets(), [](CpuTarget target) { return name_of(target); });
  });
}

}  // namespace
}  // namespace lanefold::python

// NOLINTNEXTLINE(*-identifier-naming, *-unnecessary-value-param)
NB_MODULE(_native, module) { lanefold::python::define(module); }
