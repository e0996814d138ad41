#pragma once

#include <stdexcept>

#include "lanefold/detail/core/macros.h"

namespace lanefold {

/// The base of every error that lanefold throws.
class LANEFOLD_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A shape, stride, pointer or attribute is not allowed. Nothing has been written.
class LANEFOLD_API ValueError : public Error {
 public:
  using Error::Error;
};

/// A dtype or device is not allowed. Nothing has been written.
class LANEFOLD_API TypeError : public Error {
 public:
  using Error::Error;
};

/// A result or workspace is too large to allocate. Nothing has been written.
class LANEFOLD_API MemoryError : public Error {
 public:
  using Error::Error;
};

/// CUDA reported a failure. Outputs may have been partly written.
class LANEFOLD_API DeviceError : public Error {
 public:
  using Error::Error;
};

/// A progress callback asked to stop. Outputs may have been partly written.
class LANEFOLD_API Cancelled : public Error {
 public:
  using Error::Error;
};

}  // namespace lanefold
