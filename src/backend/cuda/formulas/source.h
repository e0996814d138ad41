// CUDA source from a formula's code. It is put together from fixed words and numbers alone.
#pragma once

#include <string>

#include "graph/lower.h"

namespace lanefold::detail::cuda {

/// The C++ type in which a float dtype is stored.
std::string_view type_name(DType dtype);

/// Defines `name` as a Code, which lanefold/detail/cuda/generated.h describes.
std::string define_code(std::string_view name, const graph::Kernel& kernel, DType computed);

/// A whole file, whose kernel has the type `body`.
std::string file_of(std::string_view definitions, std::string_view body);

}  // namespace lanefold::detail::cuda
