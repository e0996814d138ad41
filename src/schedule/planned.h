// Executables, made from what planning found and a function that runs it.
#pragma once

#include "core/memory/arena.h"
#include "lanefold/detail/plan/plan.h"
#include "schedule/geometry.h"
#include "schedule/pair_geometry.h"

namespace lanefold::detail {

using Planned = std::unique_ptr<Executable>;

/// The answers to Executable's questions.
struct Outline {
  PlanSummary summary;
  int64_t workspace_bytes = 0;
  int64_t pairs = 0;
  bool works_in_place = false;
};

template <class Run>
Planned planned(Outline outline, Run run) {
  struct Made : Executable {
    Outline outline;
    Run work;

    Made(Outline&& given, Run&& function) : outline(std::move(given)), work(std::move(function)) {}
    int64_t workspace_bytes() const override { return outline.workspace_bytes; }
    int64_t pairs() const override { return outline.pairs; }
    bool works_in_place() const override { return outline.works_in_place; }
    PlanSummary summary() const override { return outline.summary; }
    void run(const RunArgs& args) const override { work(args); }
  };
  return std::make_unique<Made>(std::move(outline), std::move(run));
}

/// Counts a part's threads and launches in the summary of the whole, which takes the first method.
inline void include(PlanSummary& whole, const PlanSummary& part) {
  whole.threads = std::max(whole.threads, part.threads);
  if (whole.method.empty()) whole.method = part.method;
  whole.launches.insert(whole.launches.end(), part.launches.begin(), part.launches.end());
  if (part.evaluator != "compiled" && whole.evaluator != "interpreter")
    whole.evaluator = part.evaluator;
}

template <size_t kMost = kMaxOperands>
std::array<std::byte*, kMost> operand_pointers(const RunArgs& args) {
  std::array<std::byte*, kMost> data{};
  std::ranges::transform(args.outputs,
                         std::ranges::transform(args.inputs, data.begin(), bytes_of).out, bytes_of);
  return data;
}

/// From (grad, x1, x2, dist) and the two gradients.
inline PairPointers gradient_pointers(const RunArgs& args) {
  return {bytes_of(args.inputs[1]), bytes_of(args.inputs[2]),  bytes_of(args.inputs[0]),
          bytes_of(args.inputs[3]), bytes_of(args.outputs[0]), bytes_of(args.outputs[1])};
}

/// Has `distances` fill `matrix`, in the workspace, and gives that to `gradients` as its dist.
inline Planned in_turn(Planned distances, const TensorSpec& matrix, Planned gradients) {
  Arena arena;
  arena.take<std::byte>(saturating_mul(matrix.count(), size_of(matrix.dtype)));
  Outline outline{distances->summary(),
                  saturating_add(arena.used(), std::max(distances->workspace_bytes(),
                                                        gradients->workspace_bytes())),
                  distances->pairs() + gradients->pairs()};
  outline.summary.tiles = gradients->summary().tiles;
  include(outline.summary, gradients->summary());
  return planned(std::move(outline), [first = std::move(distances), second = std::move(gradients),
                                      bytes = arena.used()](const RunArgs& args) {
    const Items<const void*>& in = args.inputs;
    std::byte* const scratch = args.workspace + bytes;
    first->run({{in[1], in[2]}, {args.workspace}, scratch, args.options});
    second->run({{in[0], in[1], in[2], args.workspace}, args.outputs, scratch, args.options});
  });
}

}  // namespace lanefold::detail
