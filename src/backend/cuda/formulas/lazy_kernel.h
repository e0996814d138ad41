#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "lanefold/detail/cuda/kernel.h"

namespace lanefold::detail::cuda {

/// Generated source, which is compiled at its first launch. A plan holds kernels that it may never
/// use, and `explain` launches none.
class LazyKernel : public std::enable_shared_from_this<LazyKernel> {
 public:
  explicit LazyKernel(std::string source) : source_(std::move(source)) {}
  ~LazyKernel() { delete loaded_.load(); }
  LazyKernel(const LazyKernel&) = delete;
  LazyKernel& operator=(const LazyKernel&) = delete;

  Kernel kernel(int shared_bytes = 0) const { return {&launch, shared_bytes, this}; }

 private:
  using Loaded = std::shared_ptr<const void>;

  static int launch(int64_t blocks, const void* args, Gate gate, void* stream, const void* context);

  std::string source_;
  mutable std::atomic<Loaded*> loaded_ = nullptr;
  /// A captured graph may run at any later time, so a kernel in one owns itself and is never freed.
  mutable std::shared_ptr<const LazyKernel> keeper_;
  mutable std::atomic<bool> is_captured_ = false;
};

}  // namespace lanefold::detail::cuda
