#include "core/cache.h"

#include <list>
#include <mutex>
#include <unordered_map>

#include "core/platform/platform.h"
#include "lanefold/detail/core/made_once.h"

namespace lanefold::detail {
namespace {

struct Entry {
  std::string key;
  std::shared_ptr<const void> thing;
};

struct Cache {
  /// The most recently used entry comes first.
  std::list<Entry> entries;
  std::unordered_map<std::string_view, std::list<Entry>::iterator> places;
  size_t key_bytes = 0;
  size_t made = 0;
};

constinit std::mutex lock;

// A fork waits for the lock, so that the child finds the cache whole and the lock free.
[[maybe_unused]] const bool kForkHandlers =
    platform::on_fork([] { lock.lock(); }, [] { lock.unlock(); }, [] { lock.unlock(); });

Cache& the_cache() {
  return *made_once([] { return std::make_unique<Cache>(); });
}

}  // namespace

std::shared_ptr<const void> find_or_make(std::string key,
                                         const std::function<std::shared_ptr<const void>()>& make) {
  Cache& cache = the_cache();
  {
    const std::scoped_lock held(lock);
    if (const auto found = cache.places.find(key); found != cache.places.end()) {
      cache.entries.splice(cache.entries.begin(), cache.entries, found->second);
      return found->second->thing;
    }
  }
  std::shared_ptr<const void> thing = make();
  // Evicted entries move to this list, so that they are destroyed after the lock is released.
  std::list<Entry> outside;
  outside.push_back({std::move(key), thing});
  const std::scoped_lock held(lock);
  ++cache.made;
  if (!cache.places.try_emplace(outside.front().key, outside.begin()).second) return thing;
  cache.key_bytes += outside.front().key.size();
  cache.entries.splice(cache.entries.begin(), outside);
  while (cache.entries.size() > kMostCached || cache.key_bytes > kMostCachedKeyBytes) {
    cache.places.erase(cache.entries.back().key);
    cache.key_bytes -= cache.entries.back().key.size();
    outside.splice(outside.end(), cache.entries, std::prev(cache.entries.end()));
  }
  return thing;
}

CacheCounts cache_counts() {
  const Cache& cache = the_cache();
  const std::scoped_lock held(lock);
  return {cache.entries.size(), cache.made};
}

}  // namespace lanefold::detail
