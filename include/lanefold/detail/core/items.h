#pragma once

#include <initializer_list>
#include <span>
#include <type_traits>

namespace lanefold {

/// A list argument: a braced list, a vector, an array or a span. It is valid during the call.
template <class T>
class Items : public std::span<const T> {
 public:
  Items() = default;
  Items(std::initializer_list<T> items) : std::span<const T>(items.begin(), items.size()) {}
  template <class Range>
    requires std::is_constructible_v<std::span<const T>, const Range&>
  Items(const Range& items) : std::span<const T>(items) {}
};

}  // namespace lanefold
