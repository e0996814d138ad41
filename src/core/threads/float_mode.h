#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#else
#include <cfenv>
#endif

namespace lanefold::detail {

/// Whether this thread's arithmetic has overflowed, or lost digits to underflow, since it last
/// asked.
inline bool take_range_flags() {
#if defined(__x86_64__)
  constexpr unsigned kFlags = _MM_EXCEPT_OVERFLOW | _MM_EXCEPT_UNDERFLOW;
  const unsigned state = _mm_getcsr();  // <cfenv> would also visit the x87 unit, which is slow.
  if ((state & kFlags) == 0) return false;
  _mm_setcsr(state & ~kFlags);
#else
  if (std::fetestexcept(FE_OVERFLOW | FE_UNDERFLOW) == 0) return false;
  std::feclearexcept(FE_OVERFLOW | FE_UNDERFLOW);
#endif
  return true;
}

/// While it lives, this thread rounds to nearest, keeps subnormals and traps nothing.
class DefaultFloatMode {
 public:
#if defined(__x86_64__)
  DefaultFloatMode() : saved_(_mm_getcsr()) {
    constexpr unsigned kDefault = 0x1F80;
    constexpr unsigned kStatusFlags = 0x3F;
    if ((saved_ & ~kStatusFlags) != kDefault) _mm_setcsr(kDefault);
  }
  ~DefaultFloatMode() {
    if (_mm_getcsr() != saved_) _mm_setcsr(saved_);
  }
#elif defined(__aarch64__)
  DefaultFloatMode() {
    asm volatile("mrs %0, fpcr" : "=r"(saved_));
    asm volatile("mrs %0, fpsr" : "=r"(status_));
    if (saved_ != 0) asm volatile("msr fpcr, xzr" ::: "memory");
  }
  ~DefaultFloatMode() {
    asm volatile("msr fpsr, %0" ::"r"(status_) : "memory");
    if (saved_ != 0) asm volatile("msr fpcr, %0" ::"r"(saved_) : "memory");
  }
#else
  DefaultFloatMode() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatMode() { std::fesetenv(&saved_); }
#endif
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

 private:
#if defined(__x86_64__)
  unsigned saved_;
#elif defined(__aarch64__)
  uint64_t saved_ = 0;
  uint64_t status_ = 0;
#else
  std::fenv_t saved_;
#endif
};

}  // namespace lanefold::detail
