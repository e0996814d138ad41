// Large blocks of host memory.
#pragma once

#include <cstddef>

namespace lanefold::detail {

/// From this size on, malloc maps fresh pages for every block, and the kernel's clearing of them
/// can take longer than the arithmetic that fills them.
inline constexpr size_t kRecycledBytes = size_t{32} << 20;

/// As malloc and free, but the latest two blocks of kRecycledBytes to 256 MiB are kept for reuse.
/// The kernel may take their pages back whenever it is short of memory.
void* acquire_block(size_t bytes);
void release_block(void* block);
/// Makes room after a failed allocation. False if no block was kept.
bool free_kept_blocks();

}  // namespace lanefold::detail
