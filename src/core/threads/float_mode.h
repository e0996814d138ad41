#pragma once

#if defined(__x86_64__)
#include <xmmintrin.h>
#else
#include <cfenv>
#endif

namespace lanefold::detail {

#if defined(__x86_64__)
// <cfenv> would also visit the x87 unit, which is slow.
inline constexpr int kOverflowFlag = _MM_EXCEPT_OVERFLOW;
inline constexpr int kUnderflowFlag = _MM_EXCEPT_UNDERFLOW;
inline int raised_flags(int flags) { return static_cast<int>(_mm_getcsr()) & flags; }
inline void clear_flags(int flags) { _mm_setcsr(_mm_getcsr() & ~flags); }
#else
inline constexpr int kOverflowFlag = FE_OVERFLOW;
inline constexpr int kUnderflowFlag = FE_UNDERFLOW;
inline int raised_flags(int flags) { return std::fetestexcept(flags); }
inline void clear_flags(int flags) { std::feclearexcept(flags); }
#endif

/// While it lives, tells whether arithmetic has overflowed on this thread, or in a task that the
/// thread has started. Without an overflow, a sum that is not finite comes from its inputs, and
/// summing it again in smaller units cannot help.
class OverflowWatch {
 public:
  OverflowWatch() : outer_(has_seen_any()) {
    if (outer_) clear_flags(kOverflowFlag);
    noted() = false;
  }
  ~OverflowWatch() { noted() = outer_ || noted(); }
  OverflowWatch(const OverflowWatch&) = delete;
  OverflowWatch& operator=(const OverflowWatch&) = delete;

  /// Since this thread's innermost watch began.
  static bool has_seen_any() { return noted() || raised_flags(kOverflowFlag) != 0; }
  /// For an overflow that the processor's flag does not show, or no longer will.
  static void note() { noted() = true; }

 private:
  static bool& noted() {
    constinit thread_local bool is_noted = false;
    return is_noted;
  }

  bool outer_;
};

/// Whether this thread's arithmetic has overflowed, or lost digits to underflow, since it last
/// asked.
inline bool take_range_flags() {
  const int flags = raised_flags(kOverflowFlag | kUnderflowFlag);
  if ((flags & kOverflowFlag) != 0) OverflowWatch::note();
  if (flags != 0) clear_flags(flags);
  return flags != 0;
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
#else
  std::fenv_t saved_;
#endif
};

}  // namespace lanefold::detail
