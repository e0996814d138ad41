// Between condensed distances and their square matrix, for any dtype. So each array is NumPy's view
// of bytes, whose last axis runs along one value.
#pragma once

#include <nanobind/nanobind.h>

namespace lanefold::python {

void define_squareform(nanobind::module_& module);

}  // namespace lanefold::python
