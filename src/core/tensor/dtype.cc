#include "lanefold/detail/core/dtype.h"

namespace lanefold {

std::string_view name_of(DType dtype) {
  static constexpr std::string_view kNames[kDTypeCount] = {
      "bool",    "int8",      "int16",     "int32",     "int64",    "uint8",
      "uint16",  "uint32",    "uint64",    "float16",   "bfloat16", "float32",
      "float64", "complex32", "complex64", "complex128"};
  return static_cast<int>(dtype) < kDTypeCount ? kNames[static_cast<int>(dtype)] : "unknown";
}

}  // namespace lanefold
