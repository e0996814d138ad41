// lanefold._native: the registry's operators, and the settings.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <numeric>

#include "calls.h"
#include "core/cache.h"
#include "graph/text.h"
#include "interpreter_lock.h"
#include "lanefold/lanefold.h"
#include "metrics/metric.h"
#include "metrics/minkowski/minkowski.h"
#include "operator/moves.h"
#include "ops/clusters/hierarchy.h"
#include "ops/formula/formula.h"
#include "ops/pair_reduce/pair_reduce.h"
#include "ops/search/search.h"
#include "squareform.h"
#include "torch_pool.h"
#include "xla_call.h"

namespace lanefold::python {
namespace {

// In the order of the fields of Schema in lanefold/_core/schema.py.
nb::tuple describe(const Schema& schema) {
  using Name = std::string_view;
  static constexpr Name kKinds[] = {"bool", "integer", "real", "number", "axis", "axes", "metric"};
  static constexpr Name kReduces[] = {"", "by adding", "otherwise"};
  static constexpr Name kAutocast[] = {"never", "always", "on accelerators"};
  const nb::list inputs = list_of(schema.inputs, [](const InputSchema& input) {
    return nb::make_tuple(Name(input.name), Name(input.core), input.optional, input.converts,
                          input.dtype ? nb::cast(name_of(*input.dtype)) : nb::none(),
                          input.takes_sparse);
  });
  std::vector<size_t> numbers(schema.outputs.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  const nb::list outputs = list_of(numbers, [&](size_t i) {
    return nb::make_tuple(Name(schema.outputs[i]),
                          i < schema.output_cores.size() ? Name(schema.output_cores[i]) : "");
  });
  const nb::list attributes = list_of(schema.attributes, [](const AttributeSchema& attribute) {
    return nb::make_tuple(Name(attribute.name), kKinds[static_cast<int>(attribute.kind)],
                          object_of(attribute.default_value));
  });
  nb::dict dtypes;
  for (int number = 0; number < kDTypeCount; ++number) {
    const auto dtype = static_cast<DType>(number);
    if (!schema.dtypes.contains(dtype)) continue;
    dtypes[nb::cast(name_of(dtype))] = list_of(numbers, [&](size_t i) {
      return name_of(schema.output_dtype ? schema.output_dtype(dtype, i) : dtype);
    });
  }
  return nb::make_tuple(Name(schema.name), inputs, outputs, attributes, dtypes,
                        kReduces[static_cast<int>(schema.reduces)], Name(schema.shards),
                        kAutocast[static_cast<int>(schema.autocast)]);
}

// The p and root that a metric's name stands for, or None if it is no p-norm.
nb::object as_norm(std::string_view name, double p, bool root) {
  const Metric metric(name);
  const detail::MetricChoice& choice = metric.choice();
  if (choice.family == nullptr) return nb::make_tuple(p, root);
  if (!detail::is_p_norm(metric)) return nb::none();
  return nb::make_tuple(choice.parameters[0], choice.parameters[1] != 0);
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

// The whole numbers that make a basis of short vectors from these, or nothing if they are flat.
std::vector<std::vector<double>> shortening(const std::vector<std::vector<double>>& vectors) {
  std::array<detail::spatial::CellVector, detail::spatial::kMostCellFeatures> given{};
  for (size_t k = 0; k < vectors.size(); ++k) {
    for (size_t i = 0; i < vectors[k].size(); ++i) given.at(k).at(i) = vectors[k][i];
  }
  const auto lattice = detail::spatial::Lattice::of(std::span(given).first(vectors.size()));
  std::vector<std::vector<double>> rows;
  for (size_t k = 0; lattice && k < vectors.size(); ++k)
    rows.emplace_back(lattice->coefficients[k].begin(),
                      lattice->coefficients[k].begin() + lattice->count);
  return rows;
}

void define_operator(nb::module_& module) {
  const auto maybe = nb::arg().none();
  const nb::arg_v dtype = nb::arg("dtype").none() = nb::none();
  nb::class_<BoundOperator>(module, "Operator")
      .def("schema", [](const BoundOperator& op) { return describe(op.schema()); })
      .def("run_plain", &BoundOperator::run_plain, nb::arg(), nb::arg(), maybe)
      .def("run", &BoundOperator::run, nb::arg(), nb::arg(), maybe, maybe, nb::arg(),
           nb::arg("threads") = 0, nb::arg("progress").none() = nb::none(), dtype)
      .def("read_attributes", &BoundOperator::read_attributes)
      .def("infer", &BoundOperator::infer)
      .def("chosen_methods", &BoundOperator::chosen_methods, nb::arg(), nb::arg(), dtype)
      .def("explain", &BoundOperator::explain, nb::arg(), nb::arg(), maybe, dtype);

  module.def("operators", [](bool is_public) {
    return list_of(registered(is_public ? detail::Listing::kPublic : detail::Listing::kPrivate),
                   [](const Operator* op) { return BoundOperator(*op); });
  });
  module.def("metrics",
             [] { return list_of(detail::named_metrics(), std::mem_fn(&Metric::name)); });
  module.def("as_norm", as_norm);
  module.def("require_room", [](std::string_view op, int64_t pairs, int64_t bytes_each) {
    detail::backend_for(op, {})->require_room(pairs, bytes_each);
  });
  nb::class_<Keeping>(module, "Keeping")
      .def(nb::init<>())
      .def("__enter__", &Keeping::enter)
      .def("__exit__", [](Keeping& keeping, const nb::args&) { keeping.leave(); });
  module.def("shortening", shortening);
}

using Values = nb::ndarray<const double, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

void define_formulas(nb::module_& module) {
  nb::class_<Metric>(module, "Metric")
      .def("__init__", [](Metric* self, std::string_view description, const Values& values,
                          const Values& settings, int order) {
        const auto list = [](const Values& array) {
          return std::vector(array.data(), array.data() + array.size());
        };
        new (self) Metric(yielding([&] {
          return detail::make_metric(description, {list(values), list(settings)}, order);
        }));
      });
  module.def("formula_operator", [](std::string_view name, std::string_view text,
                                    std::string_view reducer) {
    return BoundOperator(yielding([&] { return detail::formula_operator(name, text, reducer); }));
  });
  module.def(
      "pair_operator", [](std::string_view name, std::string_view text, std::string_view reducer) {
        return BoundOperator(yielding([&] { return detail::pair_operator(name, text, reducer); }));
      });
  module.def("simplified_pairs", [](std::string_view text, const std::vector<double>& numbers) {
    return detail::graph::to_text(detail::pair_formula(text, DType::kFloat64), numbers);
  });
  module.def("simplified", [](std::string_view text, std::vector<double> numbers, bool is_metric) {
    return detail::graph::to_text(detail::graph::parse(text, is_metric), {{{}, std::move(numbers)}},
                                  is_metric);
  });
  module.def("set_generates_code", detail::set_generates_code);
  module.def("cache_counts", [] {
    const detail::CacheCounts counts = detail::cache_counts();
    return nb::make_tuple(counts.held, counts.made);
  });
}

// Fills `labels` and `probabilities`.
void select_clusters(const Values& distances,
                     const nb::ndarray<const int64_t, nb::shape<-1, 2>, nb::c_contig>& edges,
                     const nb::ndarray<int64_t, nb::ndim<1>, nb::c_contig>& labels,
                     const nb::ndarray<double, nb::ndim<1>, nb::c_contig>& probabilities,
                     int64_t least_size, int64_t most_size, double epsilon, bool takes_leaves,
                     bool allows_single) {
  const Unlocked unlocked;
  detail::select_clusters({distances.data(), distances.size()}, {edges.data(), edges.size()},
                          {least_size, most_size, epsilon, takes_leaves, allows_single},
                          {labels.data(), labels.size()},
                          {probabilities.data(), probabilities.size()});
}

void define(nb::module_& module) {
  nb::set_leak_warnings(false);  // The operators live as long as the process, by design.
  import_numpy();
  nb::register_exception_translator(translate_error);
  define_operator(module);
  define_index(module);
  define_formulas(module);
  define_squareform(module);
  module.def("select_clusters", select_clusters);
  module.def("set_num_threads", set_num_threads);
  module.def("get_num_threads", get_num_threads);
  module.def("use_torch_pool", use_torch_pool);
  module.def("xla_handlers", xla_handlers);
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
