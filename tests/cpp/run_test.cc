// What Plan::run asks of its pointers and its workspace.
#include <cstring>

#include "support.h"

namespace lanefold::test {
namespace {

class Running : public testing::Test {
 protected:
  // The message with which a run is refused. It must have written nothing.
  std::string refusal(const Plan& plan, Items<const void*> inputs, Items<void*> outputs,
                      std::span<std::byte> workspace) const {
    std::string message = message_of<ValueError>([&] { plan.run(inputs, outputs, workspace); });
    const Inputs original(problem_);
    EXPECT_TRUE(untouched(results_));
    EXPECT_TRUE(same_bits(inputs_.x1, original.x1));
    EXPECT_TRUE(same_bits(inputs_.x2, original.x2));
    return message;
  }

  // Square, so that any tensor fits in the place of any other.
  const Problem problem_{{20, 20}, {20, 20}};
  const Inputs inputs_{problem_};
  const Results results_{problem_};
  const Plans plans_{problem_, this_machine()};
  std::vector<std::byte> workspace_ = plans_.workspace();
  void* const x1_ = inputs_.x1.data;
  void* const x2_ = inputs_.x2.data;
  void* const out_ = results_.dist.data;
};

TEST_F(Running, StaysInsideAWorkspaceOfAnyAlignment) {
  constexpr size_t kMargin = 4096;
  constexpr std::byte kMark{0xFF};
  for (const Problem& problem : parallel_problems()) {
    const Inputs inputs(problem);
    const Plans plans(problem, with_threads(3));
    const Results expected = compute(problem, inputs, with_threads(3));
    for (const size_t misalignment : {0, 1, 63}) {
      const Results results(problem);
      const auto run = [&](const Plan& plan, Items<const void*> from, Items<void*> to) {
        std::vector<std::byte> memory(plan.workspace_bytes() + (3 * kMargin), kMark);
        std::byte* const first = memory.data() + kMargin +
                                 (misalignment - reinterpret_cast<uintptr_t>(memory.data())) % 64;
        plan.run(from, to, {first, plan.workspace_bytes()});
        for (const std::byte* margin : {first - kMargin, first + plan.workspace_bytes()}) {
          EXPECT_EQ(std::count(margin, margin + kMargin, kMark), kMargin) << problem;
        }
      };
      run(plans.forward, {inputs.x1.data, inputs.x2.data}, {results.dist.data});
      run(plans.backward, {inputs.grad.data, inputs.x1.data, inputs.x2.data, nullptr},
          {results.grad_x1.data, results.grad_x2.data});
      EXPECT_TRUE(same_bits(results, expected)) << problem;
    }
  }
}

TEST_F(Running, RefusesAShortOrNullWorkspace) {
  const size_t bytes = plans_.forward.workspace_bytes();
  ASSERT_GT(bytes, 0U);
  const std::string needs = "cdist: the workspace needs " + std::to_string(bytes) + " bytes, got ";
  EXPECT_EQ(refusal(plans_.forward, {x1_, x2_}, {out_}, {workspace_.data(), bytes - 1}),
            needs + std::to_string(bytes - 1));
  EXPECT_EQ(refusal(plans_.forward, {x1_, x2_}, {out_}, {}), needs + "0");
  EXPECT_EQ(refusal(plans_.forward, {x1_, x2_}, {out_}, {static_cast<std::byte*>(nullptr), bytes}),
            needs + "0");
}

TEST_F(Running, RefusesAWorkspaceThatOverlapsByOneByte) {
  const size_t bytes = plans_.forward.workspace_bytes();
  std::vector<std::byte> memory(bytes + (sizeof(float) * 20 * 20));
  const std::span<std::byte> workspace(memory.data(), bytes);
  std::byte* const last = &workspace.back();
  const std::string expected = "cdist: the workspace overlaps an input or an output";
  EXPECT_EQ(refusal(plans_.forward, {last, x2_}, {out_}, workspace), expected);
  EXPECT_EQ(refusal(plans_.forward, {x1_, x2_}, {last}, workspace), expected);

  plans_.forward.run({x1_, x2_}, {last + 1}, workspace);
  std::memcpy(out_, last + 1, memory.size() - bytes);
  EXPECT_TRUE(same_bits(results_.dist, cdist(inputs_.x1, inputs_.x2)));
}

TEST_F(Running, RefusesNullAndMissingPointers) {
  EXPECT_EQ(refusal(plans_.forward, {nullptr, x2_}, {out_}, workspace_),
            "cdist: x1 has shape (20, 20) but its data is null");
  EXPECT_EQ(
      refusal(plans_.backward, {inputs_.grad.data, x1_, x2_, nullptr}, {out_, nullptr}, workspace_),
      "cdist_backward: grad_x2 has shape (20, 20) but its data is null");
  EXPECT_EQ(refusal(plans_.forward, {x1_}, {out_}, workspace_),
            "cdist: expected 2 input pointers, got 1");
  EXPECT_EQ(refusal(plans_.forward, {x1_, x2_}, {}, workspace_),
            "cdist: expected 1 output pointers, got 0");
}

TEST_F(Running, EmptyTensorsNeedNoMemory) {
  Problem{{20, 0}, {20, 0}}.forward(this_machine()).run({nullptr, nullptr}, {out_});
  EXPECT_EQ(widened(results_.dist), std::vector<long double>(400));
  Problem{{20, 20}, {0, 20}}
      .backward(this_machine())
      .run({nullptr, x1_, nullptr, nullptr}, {results_.grad_x1.data, nullptr});
  EXPECT_EQ(widened(results_.grad_x1), std::vector<long double>(400));
}

TEST_F(Running, RefusesATargetThatThisMachineLacks) {
  if (is_supported(CpuTarget::kAvx512)) GTEST_SKIP() << "this machine runs every target";
  const Plans plans(problem_, {.target = CpuTarget::kAvx512});
  std::vector<std::byte> workspace = plans.workspace();
  EXPECT_EQ(refusal(plans.forward, {x1_, x2_}, {out_}, workspace),
            "cdist: the plan is for avx512, which this machine cannot run");
}

TEST_F(Running, RefusesAnOutputThatOverlapsAnInput) {
  EXPECT_FALSE(plans_.forward.needs_copy({x1_, x1_}, {out_}));
  EXPECT_TRUE(plans_.forward.needs_copy({x1_, x2_}, {x2_}));
  EXPECT_EQ(refusal(plans_.forward, {x1_, x2_}, {x2_}, workspace_),
            "cdist: out overlaps x2, and running a plan cannot make the copy that this needs");
}

TEST_F(Running, RefusesOutputsThatOverlapEachOther) {
  EXPECT_EQ(
      refusal(plans_.backward, {inputs_.grad.data, x1_, x2_, nullptr}, {out_, out_}, workspace_),
      "cdist_backward: grad_x1 overlaps grad_x2");
}

TEST(Into, OutputsMayOverwriteTheInputs) {
  const Problem problem{{300, 300}, {300, 300}};
  const Results expected = compute(problem, Inputs(problem), this_machine());

  const Inputs forward(problem);
  ops::cdist().into({forward.x2}, {forward.x1, forward.x2});
  EXPECT_TRUE(same_bits(forward.x2, expected.dist));

  const Inputs backward(problem);
  ops::cdist_backward().into({backward.x2, backward.grad},
                             {backward.grad, backward.x1, backward.x2});
  EXPECT_TRUE(same_bits(backward.x2, expected.grad_x1));
  EXPECT_TRUE(same_bits(backward.grad, expected.grad_x2));
}

TEST(Into, RefusesOutputsThatOverlapEachOther) {
  const Problem problem{{4, 3}, {4, 3}};
  const Inputs inputs(problem);
  for (const Tensor& both : {Results(problem).grad_x1, inputs.x1}) {
    EXPECT_EQ(message_of<ValueError>([&] {
                ops::cdist_backward().into({both, both}, {inputs.grad, inputs.x1, inputs.x2});
              }),
              "cdist_backward: grad_x1 overlaps grad_x2");
  }
}

}  // namespace
}  // namespace lanefold::test
