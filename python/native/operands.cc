#include "operands.h"

#include <nanobind/stl/string_view.h>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#define NPY_TARGET_VERSION NPY_1_22_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <bit>

#include "core/memory/blocks.h"
#include "core/message.h"
#include "core/tensor/dlpack.h"
#include "metrics/metric.h"
#include "operator/checks.h"

namespace lanefold::python {
namespace {

using detail::fail;

PyArrayObject* as_array(nb::handle object) {
  return reinterpret_cast<PyArrayObject*>(object.ptr());
}

// NumPy's number for each DType, if it has one.
constexpr int kTypes[kDTypeCount] = {
    NPY_BOOL,   NPY_INT8, NPY_INT16,  NPY_INT32, NPY_INT64,  NPY_UINT8,  NPY_UINT16, NPY_UINT32,
    NPY_UINT64, NPY_HALF, NPY_NOTYPE, NPY_FLOAT, NPY_DOUBLE, NPY_NOTYPE, NPY_CFLOAT, NPY_CDOUBLE};

std::optional<DType> dtype_of(PyArrayObject* array) {
  if (!PyArray_ISNOTSWAPPED(array)) return std::nullopt;
  const int type = PyArray_TYPE(array);
  if (PyTypeNum_ISINTEGER(type)) {  // NumPy has several numbers for some widths.
    const DType smallest = PyTypeNum_ISSIGNED(type) ? DType::kInt8 : DType::kUInt8;
    return static_cast<DType>(static_cast<int>(smallest) +
                              std::countr_zero(static_cast<unsigned>(PyArray_ITEMSIZE(array))));
  }
  if (const int* const found = std::ranges::find(kTypes, type); found != std::end(kTypes))
    return static_cast<DType>(found - kTypes);
  const nb::handle scalar = PyArray_DESCR(array)->typeobj;
  if (nb::type_name(scalar).c_str() == std::string_view("ml_dtypes.bfloat16"))
    return DType::kBFloat16;
  return std::nullopt;
}

// A new reference.
PyArray_Descr* descriptor_of(DType dtype) {
  if (const int type = kTypes[static_cast<int>(dtype)]; type != NPY_NOTYPE)
    return PyArray_DescrFromType(type);
  const nb::object type =
      nb::module_::import_("ml_dtypes").attr(std::string(name_of(dtype)).c_str());
  PyArray_Descr* descriptor = nullptr;
  if (PyArray_DescrConverter(type.ptr(), &descriptor) == 0) throw nb::python_error();
  return descriptor;
}

std::optional<int64_t> integer_of(nb::handle object) {
  if (PyIndex_Check(object.ptr()) == 0) return std::nullopt;
  const Py_ssize_t value = PyNumber_AsSsize_t(object.ptr(), PyExc_OverflowError);
  if (value != -1 || PyErr_Occurred() == nullptr) return value;
  PyErr_Clear();
  return std::nullopt;
}

// While it lives, NumPy takes the data of new arrays from lanefold's recycled blocks.
class RecyclingScope {
 public:
  RecyclingScope() : previous_(nb::steal(PyDataMem_SetHandler(handler()))) {
    if (!previous_) throw nb::python_error();
  }
  ~RecyclingScope() { Py_XDECREF(PyDataMem_SetHandler(previous_.ptr())); }
  RecyclingScope(const RecyclingScope&) = delete;
  RecyclingScope& operator=(const RecyclingScope&) = delete;

 private:
  static PyObject* handler() {
    static PyDataMem_Handler functions = {
        "lanefold",
        1,
        {nullptr, [](void*, size_t bytes) { return detail::acquire_block(bytes); },
         [](void*, size_t count, size_t size) { return std::calloc(count, size); },
         [](void*, void* block, size_t bytes) { return std::realloc(block, bytes); },
         [](void*, void* block, size_t) { detail::release_block(block); }}};
    static PyObject* const kCapsule = PyCapsule_New(&functions, "mem_handler", nullptr);
    return kCapsule;
  }

  nb::object previous_;
};

}  // namespace

void import_numpy() {
  if (_import_array() < 0) throw nb::python_error();
}

std::optional<DType> plain_dtype(nb::handle object) {
  return PyArray_CheckExact(object.ptr()) ? dtype_of(as_array(object)) : std::nullopt;
}

DType dtype_named(std::string_view op, std::string_view name) {
  for (int i = 0; i < kDTypeCount; ++i) {
    if (name_of(static_cast<DType>(i)) == name) return static_cast<DType>(i);
  }
  fail<TypeError>(op, "there is no dtype ", name);
}

View view_of(nb::handle object, std::string_view op, std::string_view name, bool written) {
  if (!PyArray_Check(object.ptr())) {
    const auto* managed =
        static_cast<DLManagedTensor*>(PyCapsule_GetPointer(object.ptr(), "dltensor"));
    if (managed == nullptr) throw nb::python_error();
    return {detail::data_of(managed->dl_tensor), detail::spec_of(managed->dl_tensor, op, name)};
  }
  PyArrayObject* const array = as_array(object);
  const std::optional<DType> dtype = dtype_of(array);
  if (!dtype) {
    const nb::handle given(reinterpret_cast<PyObject*>(PyArray_DESCR(array)));
    fail<TypeError>(op, name, " has the unsupported dtype ", nb::str(given).c_str());
  }
  const int rank = PyArray_NDIM(array);
  if (rank > kMaxRank)
    fail<ValueError>(op, name, " must have at most ", kMaxRank, " dimensions, got ", rank);
  if (written && !PyArray_ISWRITEABLE(array))
    fail<ValueError>(op, name, " must be writable, got a read-only array");
  View view(PyArray_DATA(array), TensorSpec());
  view.spec.dtype = *dtype;
  for (int axis = 0; axis < rank; ++axis) {
    view.spec.shape.push_back(PyArray_DIM(array, axis));
    view.spec.byte_strides.push_back(PyArray_STRIDE(array, axis));
  }
  return view;
}

nb::object new_array(const TensorSpec& spec, std::string_view op, std::string_view name) {
  npy_intp shape[kMaxRank];
  std::copy(spec.shape.begin(), spec.shape.end(), shape);
  std::optional<RecyclingScope> recycling;
  if (static_cast<size_t>(spec.count() * size_of(spec.dtype)) >= detail::kRecycledBytes)
    recycling.emplace();
  do {
    PyObject* const array = PyArray_Empty(spec.rank(), shape, descriptor_of(spec.dtype), 0);
    if (array != nullptr) return nb::steal(array);
    PyErr_Clear();
  } while (detail::free_kept_blocks());
  fail<MemoryError>(op, "cannot allocate ", name, " of shape ", to_string(spec.shape));
}

nb::object scalar_if_0d(nb::handle array) {
  return nb::steal(PyArray_Return(as_array(array.inc_ref())));
}

Value value_of(nb::handle object, std::string_view op, const AttributeSchema& attribute) {
  const std::string_view name = attribute.name;
  PyObject* const pointer = object.ptr();
  if (PyFloat_Check(pointer)) return PyFloat_AsDouble(pointer);
  if (object.is_none()) return {};
  if (std::string_view text;
      attribute.kind == AttributeSchema::Kind::kOptionalMetric && nb::try_cast(object, text))
    return detail::find_metric(op, text);
  if (nb::isinstance<Metric>(object)) return nb::cast<Metric>(object);
  if (PyArray_IsZeroDim(pointer) && PyArray_TYPE(as_array(object)) != NPY_OBJECT)
    return value_of(scalar_if_0d(object), op, attribute);
  if (PyBool_Check(pointer) || PyArray_IsScalar(pointer, Bool))
    return PyObject_IsTrue(pointer) == 1;
  if (const auto integer = integer_of(object)) return *integer;
  if (PyTuple_Check(pointer) || PyList_Check(pointer)) {
    Dims list;
    for (const nb::handle item : object) {
      const auto integer = PyBool_Check(item.ptr()) ? std::nullopt : integer_of(item);
      if (!integer) fail<TypeError>(op, name, " cannot hold ", nb::repr(item).c_str());
      if (list.size() == kMaxRank)
        fail<ValueError>(op, name, " holds more than ", kMaxRank, " numbers");
      list.push_back(*integer);
    }
    return list;
  }
  if (!PyArray_IsScalar(pointer, ComplexFloating) && !PyArray_IsScalar(pointer, Character)) {
    const double real = PyFloat_AsDouble(pointer);
    if (PyErr_Occurred() == nullptr) return real;
    PyErr_Clear();
  }
  fail<TypeError>(op, name, " must be ", detail::describe(attribute.kind), ", got ",
                  nb::repr(object).c_str());
}

nb::object object_of(const Value& value) {
  return std::visit(
      []<class T>(const T& held) -> nb::object {
        if constexpr (std::is_same_v<T, std::monostate>)
          return nb::none();
        else if constexpr (std::is_same_v<T, Dims>)
          return to_tuple(held);
        else if constexpr (std::is_same_v<T, Metric>)
          return nb::cast(held.name());
        else
          return nb::cast(held);
      },
      value);
}

}  // namespace lanefold::python
