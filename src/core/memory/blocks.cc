#include "core/memory/blocks.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "core/platform/platform.h"

namespace lanefold::detail {
namespace {

constexpr size_t kMostRecycledBytes = size_t{257} << 20;

// Freed blocks, newest first. No lock is taken, so a fork at any moment leaves them usable.
constinit std::atomic<void*> kept_blocks[2];

void* kept_block(size_t bytes) {
  for (std::atomic<void*>& kept : kept_blocks) {
    void* const block = kept.exchange(nullptr);
    if (block == nullptr) continue;
    const size_t size = platform::size_of_block(block);
    if (size >= bytes && size - bytes <= bytes / 4) return block;
    std::free(kept.exchange(block));
  }
  return nullptr;
}

}  // namespace

void* acquire_block(size_t bytes) {
  if (void* const block = bytes >= kRecycledBytes ? kept_block(bytes) : nullptr) return block;
  void* block = std::malloc(std::max<size_t>(bytes, 1));
  if (block == nullptr && free_kept_blocks()) block = std::malloc(std::max<size_t>(bytes, 1));
  platform::prefer_huge_pages(block, bytes);
  return block;
}

void release_block(void* block) {
  const size_t size = platform::size_of_block(block);
  if (size >= kRecycledBytes && size <= kMostRecycledBytes && platform::offer_pages(block, size)) {
    for (std::atomic<void*>& kept : kept_blocks) {
      if (block != nullptr) block = kept.exchange(block);
    }
  }
  std::free(block);
}

bool free_kept_blocks() {
  bool any = false;
  for (std::atomic<void*>& kept : kept_blocks) {
    void* const block = kept.exchange(nullptr);
    any = any || block != nullptr;
    std::free(block);
  }
  return any;
}

}  // namespace lanefold::detail
