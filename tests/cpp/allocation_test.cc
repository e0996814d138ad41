// Running a plan allocates nothing. This file replaces operator new for the whole test program.
#include <atomic>
#include <cstdlib>
#include <new>

#include "support.h"

namespace {

constinit std::atomic<int64_t> allocations{0};

void* counted(size_t bytes, size_t alignment = alignof(std::max_align_t)) {
  ++allocations;
  return std::aligned_alloc(alignment, ((bytes / alignment) + 1) * alignment);
}

void* or_throw(void* memory) {
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

}  // namespace

// The standard library's array forms call these.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
void* operator new(size_t bytes) { return or_throw(counted(bytes)); }
void* operator new(size_t bytes, const std::nothrow_t&) noexcept { return counted(bytes); }
void* operator new(size_t bytes, std::align_val_t alignment) {
  return or_throw(counted(bytes, static_cast<size_t>(alignment)));
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
void operator delete(void* memory, size_t, std::align_val_t) noexcept { std::free(memory); }
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace lanefold::test {
namespace {

template <class Call>
int64_t allocations_in(Call call) {
  const int64_t before = allocations;
  call();
  return allocations - before;
}

int64_t allocations_in_run(const Problem& problem, const Inputs& inputs, int threads) {
  const Plans plans(problem, with_threads(threads));
  const Results results(problem);
  std::vector<std::byte> workspace = plans.workspace();
  const auto run = [&] { plans.run(inputs, results, workspace); };
  if (threads > 1) run();  // The pool starts its threads when they are first wanted.
  return allocations_in(run);
}

TEST(Allocation, TheCounterSeesTheLibrary) {
  const Inputs inputs({{4, 3}, {5, 3}});
  EXPECT_GT(allocations_in([&] { cdist(inputs.x1, inputs.x2); }), 0);
}

TEST(Allocation, NoneInAnyLayout) {
  for (const Problem& problem : parallel_problems()) {
    const Inputs inputs(problem);
    EXPECT_EQ(allocations_in_run(problem, inputs, 1), 0) << problem;
    EXPECT_EQ(allocations_in_run(problem, inputs, 3), 0) << problem;
  }
}

// Subnormal points take the scaled sums and the general gradient; an infinite one takes the retry.
TEST(Allocation, NoneOnTheRarePathsOfAnyNorm) {
  for (const double p : kEveryNorm) {
    for (const DType dtype : kEveryFloat) {
      const Problem problem{{9, 20}, {13, 20}, p, true, dtype};
      const Inputs inputs(problem, 1, Magnitude::kSubnormal);
      if (dtype == DType::kFloat64) inputs.grad.values<double>()[0] = kInf;
      EXPECT_EQ(allocations_in_run(problem, inputs, 1), 0) << problem;
    }
  }
}

}  // namespace
}  // namespace lanefold::test
