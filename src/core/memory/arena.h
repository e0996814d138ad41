#pragma once

#include <cstddef>
#include <cstdint>

#include "core/arithmetic.h"

namespace lanefold::detail {

inline constexpr int64_t kCacheLine = 64;

/// Schedules keep inputs and outputs in one list, and write only to the outputs.
inline std::byte* bytes_of(const void* data) {
  return static_cast<std::byte*>(const_cast<void*>(data));
}

/// Cuts a workspace into buffers, each on its own cache lines. Planning makes the same cuts with
/// no memory, to learn the size.
class Arena {
 public:
  explicit Arena(std::byte* memory = nullptr) : memory_(memory) {}

  template <class T>
  T* take(int64_t count) {
    T* const first = memory_ != nullptr ? reinterpret_cast<T*>(memory_ + used_) : nullptr;
    const int64_t end = saturating_add(used_, saturating_mul(count, sizeof(T)));
    used_ = round_down(saturating_add(end, kCacheLine - 1), kCacheLine);
    return first;
  }
  int64_t used() const { return used_; }

 private:
  std::byte* memory_;
  int64_t used_ = 0;
};

/// What the constructor `Buffers(job, arena)` cuts from its arena.
template <class Buffers>
int64_t bytes_taken_by(const auto& job) {
  Arena arena;
  const Buffers buffers(job, arena);
  return arena.used();
}

}  // namespace lanefold::detail
