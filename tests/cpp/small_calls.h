// Calls whose results are known, so that they can be a process's first use of the library.
#pragma once

#include <span>
#include <string_view>

namespace lanefold::test {

struct SmallCall {
  std::string_view name;
  /// Whether the result was right. It throws std::bad_alloc or MemoryError if the library reports,
  /// in the documented way, that it is out of memory.
  bool (*run)();
};

/// Every operator in one line, and then the other ways to call one.
std::span<const SmallCall> small_calls();

/// Between them they make each kind of thing that the library keeps from its first use.
inline constexpr std::string_view kFirstUses[] = {"hypot", "softmin", "overlapping output",
                                                  "C API"};

const SmallCall& small_call(std::string_view name);

}  // namespace lanefold::test
