// lanefold._native: the registry's operators, and the settings.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string_view.h>

#include "calls.h"
#include "core/message.h"
#include "lanefold/lanefold.h"
#include "operator/registry.h"
#include "torch_pool.h"

namespace lanefold::python {
namespace {

template <class Range, class Convert>
nb::list list_of(const Range& range, Convert convert) {
  nb::list list;
  for (const auto& element : range) list.append(convert(element));
  return list;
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

template <class Convert>
auto per_input(Convert convert) {
  return [convert](const BoundOperator& op) { return list_of(op.schema().inputs, convert); };
}

void define_operator(nb::module_& module) {
  using Name = std::string_view;
  const auto maybe = nb::arg().none();
  const nb::arg_v dtype = nb::arg("dtype").none() = nb::none();
  nb::class_<BoundOperator>(module, "Operator")
      .def_prop_ro("name", [](const BoundOperator& op) { return Name(op.schema().name); })
      .def_prop_ro("inputs", per_input([](const InputSchema& input) { return Name(input.name); }))
      .def_prop_ro("optional", per_input([](const InputSchema& input) { return input.optional; }))
      .def_prop_ro("converts", per_input([](const InputSchema& input) { return input.converts; }))
      .def_prop_ro("own_dtypes", per_input([](const InputSchema& input) {
                     return input.dtype ? nb::cast(name_of(*input.dtype)) : nb::none();
                   }))
      .def_prop_ro("outputs",
                   [](const BoundOperator& op) {
                     return list_of(op.schema().outputs, [](Name name) { return name; });
                   })
      .def_prop_ro("dtypes",
                   [](const BoundOperator& op) { return dtype_names(op.schema().dtypes); })
      .def("run_plain", &BoundOperator::run_plain, nb::arg(), nb::arg(), maybe)
      .def("run", &BoundOperator::run, nb::arg(), nb::arg(), maybe, maybe, nb::arg(),
           nb::arg("threads") = 0, nb::arg("progress").none() = nb::none(), dtype)
      .def("read_attributes", &BoundOperator::read_attributes)
      .def("infer", &BoundOperator::infer)
      .def("explain", &BoundOperator::explain, nb::arg(), nb::arg(), maybe, dtype);

  module.def("find_operator", [](Name name) { return BoundOperator(find_operator(name)); });
  module.def("private_operator", [](Name name) {
    for (const Operator* op : detail::registered(detail::Listing::kPrivate)) {
      if (op->schema().name == name) return BoundOperator(*op);
    }
    detail::fail<ValueError>("private_operator", "there is no operator '", name, "'");
  });
  module.def("operators", [] {
    return list_of(operators(), [](const Operator* op) { return BoundOperator(*op); });
  });
}

void define(nb::module_& module) {
  nb::set_leak_warnings(false);  // The operators live as long as the process, by design.
  import_numpy();
  nb::register_exception_translator(translate_error);
  define_operator(module);
  module.def("set_num_threads", set_num_threads);
  module.def("get_num_threads", get_num_threads);
  module.def("use_torch_pool", use_torch_pool);
  module.def("version", version);
  module.def("set_cpu_target", detail::set_cpu_target);
  module.def("cpu_target", [] { return name_of(this_machine().target); });
  module.def("cpu_targets", [] {
    return list_of(supported_cpu_targets(), [](CpuTarget target) { return name_of(target); });
  });
  module.def("cuda_state", [] {
    const CudaState state = cuda_state();
    return nb::make_tuple(state.built, state.devices, std::string_view(state.problem));
  });
}

}  // namespace
}  // namespace lanefold::python

// NOLINTNEXTLINE(*-identifier-naming, *-unnecessary-value-param)
NB_MODULE(_native, module) { lanefold::python::define(module); }
