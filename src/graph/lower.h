// From part of a graph to the code of one kernel, and from that to primitives.
#pragma once

#include <string>

#include "graph/graph.h"

namespace lanefold::detail::graph {

/// The values of Source::kParameters and Source::kFixed.
using Numbers = std::array<std::vector<double>, 2>;

/// A kernel's code does not hold the values of its numbers, so new values need no new kernel.
struct Kernel {
  Code code;
  int inputs = 0;
  int param_count = 0;
  Params params{};
};

/// Depth first keeps few values alive. A graph whose chains were interleaved on purpose stays so.
enum class Order : uint8_t { kDepthFirst, kAsWritten };

/// The elementwise code from `inputs` to `results`. A condition is 1 or 0 in memory.
Kernel extract(const Graph& graph, Items<Id> inputs, Items<Id> results, const Numbers& numbers,
               Order order = Order::kDepthFirst);
/// A kernel with no inputs, whose results are these constants.
Kernel kernel_giving(Items<double> values);

/// One step of these reductions. Their sums so far follow the inputs.
Kernel extract_step(const Graph& graph, Items<Id> inputs, Items<Id> reductions,
                    const Numbers& numbers);
/// What joins two partial results of a reduction, and its result for no terms.
Opcode merge_of(Opcode reduction);
double initial_of(Opcode reduction);

/// A function from Opcode::kMin to Opcode::kDerivedAs in primitives. It is recorded from the
/// formula that compiled kernels use, so it gives their bits.
const Code& primitives_of(Opcode function, bool is_double);

/// The same code in primitives, for float64 or float32. Constants become kBits. The function `kept`
/// stays, for a device that has an instruction for it.
Code lower(const Code& code, bool is_double, Order order = Order::kDepthFirst,
           Opcode kept = Opcode::kNone);

/// The rare branch of a kRarely in lowered code. The branch needs lowering too.
inline const Code& rare_code(const Instruction& choice) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return *reinterpret_cast<const Code*>(choice.payload);
}

/// For each instruction, whether it gives a condition.
std::vector<bool> conditions_in(const Code& code);

/// Appends the bytes of values that have no padding.
void add_to_key(std::string& key, const auto&... values) {
  (key.append(reinterpret_cast<const char*>(&values), sizeof values), ...);
}
/// Bytes that are equal only for equal code.
std::string key_of(const Code& code);

}  // namespace lanefold::detail::graph
