// The caller's floating-point mode changes no result, and is the same after a call.
#include <cfenv>

#include "support.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace lanefold::test {
namespace {

#if defined(__x86_64__)
constexpr uint64_t kFlushToZero = 0x8040;
uint64_t control_bits() { return _mm_getcsr() & ~0x3FU; }
void set_control_bits(uint64_t bits) { _mm_setcsr(static_cast<unsigned>(bits)); }
#elif defined(__aarch64__)
constexpr uint64_t kFlushToZero = uint64_t{1} << 24;
uint64_t control_bits() {
  uint64_t bits = 0;
  asm volatile("mrs %0, fpcr" : "=r"(bits));
  return bits;
}
void set_control_bits(uint64_t bits) { asm volatile("msr fpcr, %0" ::"r"(bits)); }
#else
constexpr uint64_t kFlushToZero = 0;
uint64_t control_bits() { return std::fegetround(); }
void set_control_bits(uint64_t /*bits*/) {}
#endif

/// Rounds as asked and flushes subnormals while it lives.
class OddMode {
 public:
  explicit OddMode(int rounding) {
    std::fegetenv(&saved_);
    std::fesetround(rounding);
    set_control_bits(control_bits() | kFlushToZero);
    bits_ = control_bits();
  }
  ~OddMode() { std::fesetenv(&saved_); }
  OddMode(const OddMode&) = delete;
  OddMode& operator=(const OddMode&) = delete;

  bool still_holds() const { return control_bits() == bits_; }

 private:
  std::fenv_t saved_{};
  uint64_t bits_ = 0;
};

TEST(FloatMode, ChangesNoResultAndIsKept) {
  for (const double p : kEveryNorm) {
    for (const DType dtype : kEveryFloat) {
      for (const Magnitude magnitude : {Magnitude::kOrdinary, Magnitude::kSubnormal}) {
        const Problem problem{{7, 9}, {11, 9}, p, true, dtype};
        const Inputs inputs(problem, 1, magnitude);
        const Results expected = compute(problem, inputs, this_machine());
        for (const int rounding : {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}) {
          const OddMode mode(rounding);
          EXPECT_TRUE(same_bits(compute(problem, inputs, this_machine()), expected)) << problem;
          EXPECT_TRUE(mode.still_holds()) << problem;
        }
      }
    }
  }
}

TEST(FloatMode, IsKeptWhenACallThrows) {
  const Inputs inputs({{4, 3}, {5, 2}});
  const OddMode mode(FE_UPWARD);
  EXPECT_THROW(cdist(inputs.x1, inputs.x2), ValueError);
  EXPECT_TRUE(mode.still_holds());
}

TEST(FloatMode, TheModeOfAHostsThreadsChangesNothingEither) {
  static int tasks = 0;
  const Problem problem{{200, 30}, {300, 30}};
  for (const Magnitude magnitude : {Magnitude::kOrdinary, Magnitude::kSubnormal}) {
    const Inputs inputs(problem, 1, magnitude);
    const Results expected = compute(problem, inputs, with_threads(1));
    const ScopedParallelFor host([](int count, void (*task)(void*, int), void* context) {
      const OddMode mode(FE_UPWARD);
      for (int i = 0; i < count; ++i, ++tasks) task(context, i);
      EXPECT_TRUE(mode.still_holds());
    });
    EXPECT_TRUE(same_bits(compute(problem, inputs, with_threads(4)), expected));
  }
  EXPECT_GT(tasks, 0);
}

}  // namespace
}  // namespace lanefold::test
