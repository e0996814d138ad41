#include "torch_pool.h"

#include <atomic>

#include "core/platform/platform.h"

namespace lanefold::python {
namespace {

using Range = void (*)(int64_t begin, int64_t end, void* context);
using TorchParallelFor = int32_t (*)(int64_t begin, int64_t end, int64_t grain, Range,
                                     void* context);

constinit std::atomic<TorchParallelFor> torch_parallel_for{nullptr};
constinit std::atomic<bool> forked{false};
[[maybe_unused]] const bool kForkHandler =
    detail::platform::on_fork(nullptr, nullptr, [] { forked = true; });

void run_on_torch(int count, void (*task)(void*, int), void* context) {
  struct Job {
    void (*task)(void*, int);
    void* context;
    int count;
    std::atomic<int> next{0};
  } job{task, context, count};
  const Range run = [](int64_t /*begin*/, int64_t /*end*/, void* argument) {
    Job& shared = *static_cast<Job*>(argument);
    for (int index = 0; (index = shared.next++) < shared.count;) shared.task(shared.context, index);
  };
  // Whatever a failure left undone is done here.
  if (torch_parallel_for.load()(0, count, 1, run, &job) != 0) run(0, 0, &job);
}

}  // namespace

void use_torch_pool(uintptr_t address) {
  torch_parallel_for = reinterpret_cast<TorchParallelFor>(address);  // NOLINT(*-no-int-to-ptr)
}

ParallelFor torch_pool() {
  return torch_parallel_for.load() != nullptr && !forked ? run_on_torch : nullptr;
}

}  // namespace lanefold::python
