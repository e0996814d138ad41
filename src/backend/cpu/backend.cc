#include "backend/cpu/backend.h"

#include "backend/cpu/nearest/select.h"
#include "core/memory/blocks.h"
#include "core/message.h"
#include "core/threads/tasks.h"
#include "schedule/backend.h"

namespace lanefold::detail::cpu {
namespace {

template <class RowMove>
Planned plan_move(const RowMove& move, const Machine& machine) {
  const double cycles =
      static_cast<double>(move.rows) * static_cast<double>(move.row_length() + 16);
  const int workers = std::is_same_v<RowMove, AddToPoints> ? 1 : workers_for(cycles, machine);
  return planned({{.kernel = {}, .tiles = {}, .threads = workers}}, [=](const RunArgs& args) {
    RowMove aimed = move;
    aimed.aim(args);
    run_tasks(workers, aimed.rows, [&](int /*worker*/, TaskQueue& queue) {
      for (int64_t row = 0; queue.take(row);) aimed.run(row, 0, 1);
    });
    note_work(0, aimed.rows * aimed.row_length());
  });
}

Planned plan_move(const SelectNearest& select, const Machine& machine) {
  return plan_select(select, machine);
}

}  // namespace

Planned CpuBackend::move(const Move& move) const {
  return std::visit([&](const auto& chosen) { return plan_move(chosen, machine_); }, move);
}

std::shared_ptr<std::byte> CpuBackend::allocate(int64_t bytes) const {
  return {static_cast<std::byte*>(acquire_block(bytes)), release_block};
}

void CpuBackend::run(const PlanState& plan, const RunArgs& args) const {
  if (!is_supported(machine_.target))
    fail<ValueError>(op_, "the plan is for ", target(), ", which this machine cannot run");
  const RunOptions& options = args.options;
  std::optional<RunContext> context;
  if (options.progress || options.parallel_for != nullptr)
    context.emplace(options.progress, options.progress ? plan.executable->pairs() : 0,
                    options.parallel_for);
  const RunContext::Scope scope(context ? &*context : nullptr);
  const DefaultFloatMode mode;
  try {
    plan.executable->run(args);
  } catch (const RunContext::Stopped&) {
    if (context->failure()) std::rethrow_exception(context->failure());
    fail<Cancelled>(op_, "the progress callback stopped the run");
  }
}

}  // namespace lanefold::detail::cpu
