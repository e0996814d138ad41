// Python objects as tensors and attribute values.
#pragma once

#include <nanobind/nanobind.h>

#include <functional>

#include "lanefold/detail/ops/operator.h"

namespace lanefold::python {

namespace nb = nanobind;

void import_numpy();

/// The dtype of a plain NumPy array that needs no conversion. Empty for anything else.
std::optional<DType> plain_dtype(nb::handle object);

DType dtype_named(std::string_view op, std::string_view name);

/// `object` is a NumPy array, or a DLPack capsule that outlives the view.
View view_of(nb::handle object, std::string_view op, std::string_view name, bool written);

/// Throws MemoryError.
nb::object new_array(const TensorSpec& spec, std::string_view op, std::string_view name);

/// As NumPy's own functions return their results.
nb::object scalar_if_0d(nb::handle array);

Value value_of(nb::handle object, std::string_view op, const AttributeSchema& attribute);
nb::object object_of(const Value& value);

template <class Range, class Convert = std::identity>
nb::list list_of(const Range& range, Convert convert = {}) {
  nb::list list;
  for (const auto& element : range) list.append(convert(element));
  return list;
}

inline nb::tuple to_tuple(const Dims& dims) { return nb::tuple(list_of(dims)); }

}  // namespace lanefold::python
