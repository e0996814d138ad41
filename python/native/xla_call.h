// Any operator as a call of XLA's foreign function interface.
#pragma once

#include <nanobind/nanobind.h>

namespace lanefold::python {

/// A capsule for each of XLA's platforms. There are none if the build did not find jaxlib.
nanobind::dict xla_handlers();

}  // namespace lanefold::python
