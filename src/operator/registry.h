// Built-in operators enter themselves here as the library loads, so no list names them all.
#pragma once

#include "lanefold/detail/ops/registry.h"

namespace lanefold::detail {

enum class Listing : uint8_t {
  kPublic,
  /// For the front ends' own use.
  kPrivate
};

/// It only notes the function, so the operator is still made on first use.
struct Registration {
  Registration(Listing where, const Operator& (*function)());

  Listing listing;
  const Operator& (*get)();
  const Registration* next;
};

/// In the order of their names.
std::span<const Operator* const> registered(Listing listing);

}  // namespace lanefold::detail

#define LANEFOLD_REGISTER(listing, function)                                                \
  static const ::lanefold::detail::Registration LANEFOLD_UNIQUE_NAME(kListed, __COUNTER__)( \
      ::lanefold::detail::Listing::listing, &(function))
