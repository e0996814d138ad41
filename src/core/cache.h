// What was made at run time from a formula, kept for the next call that needs the same.
#pragma once

#include <functional>
#include <memory>
#include <string>

namespace lanefold::detail {

/// The cache holds at most this many things, whose keys take at most this many bytes. A thing's
/// size follows that of its key, which spells out its formula.
inline constexpr size_t kMostCached = 1024;
inline constexpr size_t kMostCachedKeyBytes = size_t{8} << 20;

/// Drops the least recently used things, which live on in the plans that hold them. `make` runs
/// with no lock held, so threads that race may each make the thing.
std::shared_ptr<const void> find_or_make(std::string key,
                                         const std::function<std::shared_ptr<const void>()>& make);

template <class T, class Make>
std::shared_ptr<const T> cached(std::string key, Make make) {
  return std::static_pointer_cast<const T>(find_or_make(std::move(key), make));
}

struct CacheCounts {
  size_t held;
  /// Since the process started.
  size_t made;
};
CacheCounts cache_counts();

}  // namespace lanefold::detail
