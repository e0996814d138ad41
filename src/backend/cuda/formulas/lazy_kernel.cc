#include "backend/cuda/formulas/lazy_kernel.h"

#include "backend/cuda/runtime/runtime.h"

namespace lanefold::detail::cuda {

// No lock is held, so a fork cannot leave one taken. Threads that race each compile.
int LazyKernel::launch(int64_t blocks, const void* args, Gate gate, void* stream,
                       const void* context) {
  const auto& self = *static_cast<const LazyKernel*>(context);
  Loaded* loaded = self.loaded_.load();
  if (loaded == nullptr) {
    auto made = std::make_unique<Loaded>(gpu::load(self.source_));
    if (self.loaded_.compare_exchange_strong(loaded, made.get())) loaded = made.release();
  }
  if (gpu::is_capturing(stream) && !self.is_captured_.exchange(true))
    self.keeper_ = self.shared_from_this();
  return gpu::launch(loaded->get(), blocks, args, gate, stream);
}

}  // namespace lanefold::detail::cuda
