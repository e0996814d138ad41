#include "core/memory/blocks.h"

#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "core/arithmetic.h"

namespace lanefold::detail {
namespace {

constexpr size_t kMostRecycledBytes = size_t{257} << 20;
constexpr int64_t kHugePage = int64_t{2} << 20;

// Newest first. No lock is taken, so a fork at any moment leaves them usable.
constinit std::atomic<void*> kept_blocks[2];

bool advise(void* block, size_t bytes, int advice) {
  const auto skip = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(block) % kHugePage);
  return madvise(static_cast<std::byte*>(block) + skip,
                 round_down(static_cast<int64_t>(bytes) - skip, kHugePage), advice) == 0;
}

void* kept_block(size_t bytes) {
  for (std::atomic<void*>& kept : kept_blocks) {
    void* const block = kept.exchange(nullptr);
    if (block == nullptr) continue;
    const size_t size = malloc_usable_size(block);
    if (size >= bytes && size - bytes <= bytes / 4) return block;
    std::free(kept.exchange(block));
  }
  return nullptr;
}

}  // namespace

void prefer_huge_pages(void* block, size_t bytes) {
  if (block != nullptr && bytes >= 2 * kHugePage) advise(block, bytes, MADV_HUGEPAGE);
}

void* acquire_block(size_t bytes) {
  if (void* const block = bytes >= kRecycledBytes ? kept_block(bytes) : nullptr) return block;
  void* block = std::malloc(std::max<size_t>(bytes, 1));
  if (block == nullptr && free_kept_blocks()) block = std::malloc(std::max<size_t>(bytes, 1));
  prefer_huge_pages(block, bytes);
  return block;
}

void release_block(void* block) {
  const size_t size = malloc_usable_size(block);
  if (size >= kRecycledBytes && size <= kMostRecycledBytes && advise(block, size, MADV_FREE)) {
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
