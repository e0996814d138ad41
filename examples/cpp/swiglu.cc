// A fused activation: one pass over memory, on the best instruction set that the machine has.
#include <lanefold/define.h>

constexpr auto kSwiglu = [](auto x, auto gate, auto beta) {
  return x * gate / (1 + exp(-beta * gate));
};

LANEFOLD_OPERATOR(swiglu, lanefold::elementwise<lanefold::kFloats>("swiglu", {"x", "gate"},
                                                                   {{"beta", 1}}, kSwiglu));
