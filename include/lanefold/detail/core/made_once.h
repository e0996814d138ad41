#pragma once

#include <atomic>
#include <memory>

namespace lanefold::detail {

/// What the lambda `make` returned on first use. A static local would hold a lock meanwhile, and a
/// child forked by another thread would wait for it for ever. Here threads that race each make a
/// value, and all but one drop theirs. It is never destroyed.
template <class Make>
const auto& made_once(Make make) {
  using Value = const decltype(make());
  static constinit std::atomic<Value*> kept{nullptr};
  Value* value = kept.load();
  if (value == nullptr) {
    auto fresh = std::make_unique<Value>(make());
    if (kept.compare_exchange_strong(value, fresh.get())) value = fresh.release();
  }
  return *value;
}

}  // namespace lanefold::detail
