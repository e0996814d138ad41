// Whichever allocation fails, the call gives an error or the right result, and the next one works.
#include "allocator.h"
#include "processes.h"
#include "small_calls.h"
#include "support.h"

namespace lanefold::test {
namespace {

// Fails the allocations numbered from `first` to `last`. False if the call did not get that far.
bool fail_allocations(const SmallCall& call, int64_t first, int64_t last) {
  int64_t seen = 0;
  bool clean = false;
  try {
    const AllocationHook hook([&] {
      ++seen;
      return seen < first || seen > last;
    });
    clean = call.run();
  } catch (const std::bad_alloc&) {
    clean = seen >= first;
  } catch (const MemoryError& error) {
    clean = seen >= first &&
            std::string_view(error.what()).find(": cannot allocate ") != std::string::npos;
  }
  EXPECT_TRUE(clean) << call.name << ", when allocation " << first << " fails";
  EXPECT_TRUE(call.run()) << call.name << ", after allocation " << first << " failed";
  return seen >= first;
}

// Gives the number of allocations that the call makes.
int64_t fail_each_allocation(const SmallCall& call, bool later_ones_too) {
  int64_t failing = 1;
  while (fail_allocations(call, failing, later_ones_too ? INT64_MAX : failing)) ++failing;
  return failing - 1;
}

TEST(FailedAllocation, EveryOperatorHasASmallCall) {
  const auto is_parameter = [](const AttributeSchema& attribute) {
    return attribute.kind == AttributeSchema::Kind::kNumber;
  };
  for (const Operator* op : operators()) {
    // A plain formula allocates just as hypot does.
    if (std::ranges::all_of(op->schema().attributes, is_parameter)) continue;
    EXPECT_TRUE(small_call(op->schema().name).run());
  }
}

TEST(FailedAllocation, InAnyCall) {
  for (const SmallCall& call : small_calls()) {
    ASSERT_TRUE(call.run()) << call.name;
    EXPECT_GT(fail_each_allocation(call, false), 0) << call.name;
    EXPECT_GT(fail_each_allocation(call, true), 0) << call.name;
  }
}

TEST(FailedAllocation, InTheFirstUse) {
  in_fresh_process([] {
    for (const std::string_view name : kFirstUses) {
      const SmallCall& call = small_call(name);
      int64_t failing = 1;
      while (in_forked_child([&] { return fail_allocations(call, failing, failing); })) ++failing;
      ASSERT_TRUE(call.run()) << name;
      EXPECT_FALSE(fail_allocations(call, failing - 1, failing - 1))
          << name << " allocates no more at first than later, so that was no first use";
    }
  });
}

// A run that has begun cannot be refused, so the caller does the work of the missing threads.
TEST(FailedAllocation, InThePoolsStartGivesTheRightResult) {
  in_fresh_process([] {
    const Problem problem = parallel_problems().front();
    const Inputs inputs(problem);
    const Results expected = compute(problem, inputs, with_threads(1));
    const Plans plans(problem, with_threads(3));
    std::vector<std::byte> workspace = plans.workspace();
    int64_t allowed = 0;
    const auto run_short_of_memory = [&] {
      const Results results(problem);
      int64_t seen = 0;
      {
        const AllocationHook hook([&] { return ++seen <= allowed; });
        plans.run(inputs, results, workspace);
      }
      EXPECT_TRUE(same_bits(results, expected));
      EXPECT_TRUE(same_bits(compute(problem, inputs, with_threads(3)), expected));
      return seen > allowed;
    };
    while (in_forked_child(run_short_of_memory)) ++allowed;
    EXPECT_GE(allowed, 3) << "the pool and its two threads";
  });
}

}  // namespace
}  // namespace lanefold::test
