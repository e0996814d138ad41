#include "core/threads/host_pool.h"

#include <atomic>
#include <chrono>
#include <cstdint>
#include <thread>

#include "core/threads/thread_exit.h"

namespace lanefold::detail {
namespace {

// A task's context is on its caller's stack, so the host gets a ticket for a gate instead. Gates
// outlive every call, and take no lock that a fork could leave held.
struct alignas(64) Gate {
  std::atomic<bool> taken{false};
  /// The ticket that the gate admits, or 0 while it is closed.
  std::atomic<uintptr_t> ticket{0};
  std::atomic<int> inside{0};
  uintptr_t uses = 0;
  void (*task)(void*, int) = nullptr;
  void* context = nullptr;
};

constexpr uintptr_t kGates = 256;
constinit Gate gates[kGates];

void enter(void* given, int index) {
  const auto ticket = reinterpret_cast<uintptr_t>(given);
  Gate& gate = gates[ticket % kGates];
  ++gate.inside;
  const OnExit leave([&] { --gate.inside; });
  if (gate.ticket.load() == ticket) gate.task(gate.context, index);
}

void close(Gate& gate) {
  gate.ticket.store(0);
  while (gate.inside.load() != 0) std::this_thread::sleep_for(std::chrono::microseconds(100));
  gate.taken.store(false);
}

}  // namespace

void run_on_host_pool(ParallelFor parallel_for, int count, void (*task)(void*, int),
                      void* context) {
  for (uintptr_t number = 0; number < kGates; ++number) {
    Gate& gate = gates[number];
    if (gate.taken.load() || gate.taken.exchange(true)) continue;
    const OnExit closer([&] { close(gate); });
    gate.task = task;
    gate.context = context;
    const uintptr_t ticket = (++gate.uses * kGates) + number;
    gate.ticket.store(ticket);
    parallel_for(count, enter, reinterpret_cast<void*>(ticket));  // NOLINT(*-no-int-to-ptr)
    return;
  }
  // With this many calls under way, the host's threads are busy anyway.
  for (int i = 0; i < count; ++i) task(context, i);
}

}  // namespace lanefold::detail
