// Small steps on lists, which building a graph takes everywhere.
#pragma once

#include <algorithm>
#include <functional>
#include <vector>

namespace lanefold::detail::graph {

/// `function` of each item. The calls are in order, which matters if they add nodes.
auto mapped(const auto& items, const auto& function) {
  std::vector<std::decay_t<decltype(std::invoke(function, *items.begin()))>> results;
  results.reserve(items.size());
  for (const auto& item : items) results.push_back(std::invoke(function, item));
  return results;
}

/// The place of `item`, which is added if it is new.
template <class T>
int place_in(std::vector<T>& list, const T& item) {
  if (std::ranges::count(list, item) == 0) list.push_back(item);
  return static_cast<int>(std::ranges::find(list, item) - list.begin());
}

}  // namespace lanefold::detail::graph
