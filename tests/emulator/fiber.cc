// swapcontext makes a system call on each switch, so a context only starts a fiber, and the
// compiler's own jumps do the rest. They also stay out of AddressSanitizer's sight, which would
// take a longjmp to mean that the frames left behind are dead.
#include "fiber.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <cstddef>
#include <new>

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" void __asan_unpoison_memory_region(const volatile void* address, size_t bytes);

namespace lanefold::emulator {
namespace {

constexpr size_t kGuardBytes = size_t{64} << 10;
constexpr size_t kStackBytes = size_t{128} << 10;

// The jump must not be in the function that set its target.
[[noreturn, gnu::noinline]] void jump(void** target) { __builtin_longjmp(target, 1); }

}  // namespace

Fiber::Fiber(void (*entry)())
    : entry_(entry),
      memory_(mmap(nullptr, kGuardBytes + kStackBytes, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
  if (memory_ == MAP_FAILED || mprotect(memory_, kGuardBytes, PROT_NONE) != 0)
    throw std::bad_alloc();
}

Fiber::~Fiber() {
  __asan_unpoison_memory_region(memory_, kGuardBytes + kStackBytes);
  munmap(memory_, kGuardBytes + kStackBytes);
}

[[gnu::noinline]] void Fiber::start() {
  // Stacks whose tops lie a power of two apart would all compete for the same cache sets.
  static size_t stagger = 0;
  stagger = (stagger + 448) % 16384;
  started_ = true;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = static_cast<std::byte*>(memory_) + kGuardBytes;
  context.uc_stack.ss_size = kStackBytes - stagger;
  context.uc_link = nullptr;
  makecontext(&context, entry_, 0);
  setcontext(&context);
}

void Fiber::resume() {
  if (__builtin_setjmp(outside_) != 0) return;
  if (!started_) start();
  jump(inside_);
}

void Fiber::yield() {
  if (__builtin_setjmp(inside_) == 0) jump(outside_);
}

}  // namespace lanefold::emulator
