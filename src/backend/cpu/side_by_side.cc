// Threads that each take whole slabs.
#include "backend/cpu/backend.h"
#include "core/threads/tasks.h"
#include "schedule/slabs.h"

namespace lanefold::detail::cpu {

Planned CpuBackend::side_by_side(std::string_view name, const Dims& shape, const Dims& slab,
                                 const std::function<void(const Backend&, Script&)>& write) const {
  const auto slabs = std::make_shared<Slabs>(name, shape);
  slabs->each(slab, [&](Script& script) { write(alone(), script); });
  int64_t count = 1;
  for (int axis = 0; axis < shape.size(); ++axis) count *= ceil_div(shape[axis], slab[axis]);
  const int workers = static_cast<int>(std::min<int64_t>(machine_.threads, count));
  const int64_t bytes = round_up(slabs->workspace_bytes(), kCacheLine);
  Outline outline{slabs->summary(), workers * bytes, slabs->pairs()};
  outline.summary.threads = workers;
  const int64_t pairs = outline.pairs / count;
  return planned(std::move(outline), [=](const RunArgs& args) {
    run_tasks(workers, count, [&](int worker, TaskQueue& queue) {
      RunArgs own = args;
      own.workspace += worker * bytes;
      std::optional<RunContext::Inner> inner(std::in_place);
      // Each worker walks all slabs, and leaves out those that the queue does not give it.
      int64_t seen = 0;
      int64_t taken = -1;
      slabs->run(own, [&](const Dims& /*origin*/, const Dims& /*extents*/) {
        if (taken < seen) queue.take(taken);
        if (taken != seen++) return false;
        inner.reset();
        note_work(pairs, 0);
        inner.emplace();
        return true;
      });
    });
  });
}

}  // namespace lanefold::detail::cpu
