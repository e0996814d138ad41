#include "backend/cuda/formulas/lazy_kernel.h"

#include "backend/cuda/runtime/runtime.h"

namespace lanefold::detail::cuda {
namespace {

struct Kept {
  std::shared_ptr<const void> thing;
  const Kept* next = nullptr;
};

constinit std::atomic<const Kept*> kept = nullptr;

// A captured graph may run at any later time, so what it uses then lasts as long as the process.
void keep_if_captured(std::shared_ptr<const void> used, void* stream) {
  if (!gpu::is_capturing(stream)) return;
  auto* const entry = new Kept{std::move(used)};
  entry->next = kept.exchange(entry);
}

}  // namespace

// No lock is held, so a fork cannot leave one taken. Threads that race each compile.
int LazyKernel::launch(int64_t blocks, const void* args, Gate gate, void* stream,
                       const void* context) {
  const auto& self = *static_cast<const LazyKernel*>(context);
  Loaded* loaded = self.loaded_.load();
  if (loaded == nullptr) {
    auto made = std::make_unique<Loaded>(gpu::load(self.source_));
    if (self.loaded_.compare_exchange_strong(loaded, made.get())) loaded = made.release();
  }
  keep_if_captured(self.shared_from_this(), stream);
  return gpu::launch(loaded->get(), blocks, args, gate, stream);
}

}  // namespace lanefold::detail::cuda
