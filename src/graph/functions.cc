#include "graph/lower.h"
#include "lanefold/detail/expr/math.h"

namespace lanefold::detail::graph {
namespace {

struct Times : op::Named<Opcode::kTimes> {
  constexpr auto operator()(auto a, auto b) const { return where(a == 0 || b == 0, 0, a * b); }
};

struct Over : op::Named<Opcode::kOver> {
  constexpr auto operator()(auto a, auto b) const { return where(a == 0 || isinf(b), 0, a / b); }
};

struct Masked : op::Named<Opcode::kMasked> {
  constexpr auto operator()(auto a, auto mask) const { return where(mask == 0, 0, a * mask); }
};

struct CountAsReal : op::Named<Opcode::kCountAsReal> {
  template <class A>
  constexpr auto operator()(A count) const {
    using T = TypeOf<A>;
    return expr::bit_cast<T>(bits(count) | std::bit_cast<Bits<T>>(kAllWhole<A>)) - kAllWhole<A>;
  }
};

struct DerivedAs : op::Named<Opcode::kDerivedAs> {
  constexpr auto operator()(auto value) const { return value; }
};

template <class T, size_t kInputs, class... Function>
void add(std::vector<Code>& table) {
  ((table[static_cast<size_t>(Function::kName)] = record<Function, T, kInputs, true>()), ...);
}

template <class T>
const std::vector<Code>& table() {
  return made_once([] {
    std::vector<Code> all(static_cast<size_t>(Opcode::kSum));
    add<T, 1, Sign, Rint, Floor, Exp, Exp2, Expm1, Log, Log2, Log1p, Tanh, Erf, Sin, Cos, Tan, Asin,
        Acos, Erfc, Sinh, Cosh, Asinh, Acosh, Atanh, Log10, Cbrt, InverseScale, CountAsReal,
        QuickExp2, DerivedAs>(all);
    add<T, 2, Extreme<false>, Extreme<true>, Copysign, FloorMod, Hypot, Pow, Atan2, LogAddExp,
        Times, Over, Masked>(all);
    return all;
  });
}

}  // namespace

const Code& primitives_of(Opcode function, bool is_double) {
  return (is_double ? table<double>() : table<float>()).at(static_cast<size_t>(function));
}

}  // namespace lanefold::detail::graph
