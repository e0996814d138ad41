#include "backend/cpu/backend.h"

#include "core/memory/blocks.h"
#include "core/message.h"
#include "core/platform/platform.h"
#include "core/threads/tasks.h"

namespace lanefold::detail::cpu {
namespace {

void run_row(const auto& move, int64_t row) { move.run(row, 0, 1); }

// Unlike the other moves, PackBits reads a whole input, whose rows may be of any length.
void run_row(const PackBits& move, int64_t row) {
  const auto lanes = static_cast<int>(ceil_div(move.row_length(), int64_t{1} << 20));
  for (int lane = 0; lane < lanes; ++lane) {
    note_work(0, move.features / lanes);
    move.run(row, lane, lanes);
  }
}

template <class RowMove>
Planned plan_move(const RowMove& move, const Machine& machine) {
  const double cycles = real_of(move.rows) * real_of(move.row_length() + 16);
  const int workers = std::is_same_v<RowMove, AddToPoints> ? 1 : workers_for(cycles, machine);
  return planned({{.kernel = {}, .tiles = {}, .threads = workers}}, [=](const RunArgs& args) {
    RowMove aimed = move;
    aimed.aim(args);
    for_each_task(workers, aimed.rows, [&](int64_t row) { run_row(aimed, row); });
    note_work(0, aimed.rows * aimed.row_length());
  });
}

Planned plan_move(const RunningTotals& move, const Machine& /*machine*/) {
  return planned({}, [move](const RunArgs& args) {
    for (int64_t row = 0, total = 0; row <= move.rows; ++row) {
      std::byte* const start = bytes_of(args.outputs[0]) + (row * move.stride);
      write_at(start, total += row > 0 ? read_at<int64_t>(start) : 0);
      if (row % 65536 == 0) note_work(0, 65536);
    }
  });
}

}  // namespace

Planned CpuBackend::move(const Move& move) const {
  return std::visit([&](const auto& chosen) { return plan_move(chosen, machine_); }, move);
}

Planned CpuBackend::constants(std::vector<std::byte> bytes) const {
  return planned({}, [bytes = std::move(bytes)](const RunArgs& args) {
    std::ranges::copy(bytes, bytes_of(args.outputs[0]));
  });
}

Guard CpuBackend::guard(When condition, DType probe) const {
  return [=](const std::byte* at, const std::function<void()>& work) {
    const double value = probe == DType::kFloat64 ? read_at<double>(at) : read_at<float>(at);
    if (std::isfinite(value) != (condition == When::kFinite)) return;
    if (condition != When::kOverflowed || OverflowWatch::has_seen_any()) work();
  };
}

std::shared_ptr<std::byte> CpuBackend::allocate(int64_t bytes) const {
  return {static_cast<std::byte*>(acquire_block(bytes)), release_block};
}

std::shared_ptr<std::byte> CpuBackend::scratch(int64_t bytes) const {
  std::shared_ptr<std::byte> memory = allocate(saturating_add(bytes, kCacheLine));
  if (memory == nullptr) fail<MemoryError>(op_, "cannot allocate ", bytes, " bytes for the search");
  std::byte* const first = memory.get() + (-reinterpret_cast<uintptr_t>(memory.get()) % kCacheLine);
  return {std::move(memory), first};
}

bool CpuBackend::has_room(int64_t bytes) const {
  return bytes < int64_t{kRecycledBytes} || bytes < platform::free_host_bytes();
}

void CpuBackend::run(const PlanState& plan, const RunArgs& args) const {
  if (!is_supported(machine_.target))
    fail<ValueError>(op_, "the plan is for ", target(), ", which this machine cannot run");
  const auto work = [&] { plan.executable->run(args); };
  supervise(args.options, args.options.progress ? plan.executable->pairs() : 0, std::ref(work));
}

void CpuBackend::supervise(const RunOptions& options, int64_t pairs,
                           const std::function<void()>& work) const {
  std::optional<RunContext> context;
  if (options.progress || options.parallel_for != nullptr)
    context.emplace(options.progress, pairs, options.parallel_for);
  const RunContext::Scope scope(context ? &*context : nullptr);
  const DefaultFloatMode mode;
  const OverflowWatch watch;
  try {
    work();
  } catch (const RunContext::Stopped&) {
    if (context->failure()) std::rethrow_exception(context->failure());
    fail<Cancelled>(op_, "the progress callback stopped the run");
  }
}

}  // namespace lanefold::detail::cpu
