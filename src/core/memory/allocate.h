#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

#include "lanefold/core/device.h"

namespace lanefold::detail {

/// Unset memory. Throws MemoryError, in the name of `op`, saying `what` it was for.
std::shared_ptr<std::byte> allocate(int64_t bytes, Device device, std::string_view op,
                                    std::string_view what);

/// From this size on, malloc maps fresh pages for every block, and the kernel's clearing of them
/// can take longer than the arithmetic that fills them.
inline constexpr size_t kRecycledBytes = size_t{32} << 20;

/// Touching fresh small pages is slow too, so large blocks ask for huge ones.
void prefer_huge_pages(void* block, size_t bytes);

/// As malloc and free, but the latest two blocks of kRecycledBytes to 256 MiB are kept for reuse.
/// The kernel may take their pages back whenever it is short of memory.
void* acquire_block(size_t bytes);
void release_block(void* block);
/// Makes room after a failed allocation. False if no block was kept.
bool free_kept_blocks();

}  // namespace lanefold::detail
