#include "backend/cpu/formulas/primitives.h"

#include "lanefold/detail/cpu/dispatch.h"
#include "lanefold/detail/expr/math.h"

namespace lanefold::detail::cpu {
namespace {

// The C library takes one value at a time. These give its results on vectors, for all but the
// largest arguments. A float32 angle that is too large for float32's reduction suits float64's.
template <class Function, class Library, class A>
constexpr auto of_large_angle(A x) {
  if constexpr (kIsSingle<A>)
    return expr::cast<float>(call(Function{}, expr::cast<double>(x)));
  else
    return on_floats<Library>(x);
}

// Takes away multiples of the divisor in three exact steps, each with a quotient that fits the
// fraction's bits.
struct LongDivision {
  template <class A>
  static constexpr TypeOf<A> kStep = kAllWhole<A> / 2;
  struct Step {
    constexpr auto operator()(auto rest, auto divisor) const {
      return fma(-call(Rint{}, rest / divisor), divisor, rest);
    }
  };
  struct AboveZero {
    constexpr auto operator()(auto rest, auto divisor) const {
      return where(rest < 0, rest + divisor, rest);
    }
  };
  template <class A>
  constexpr auto operator()(A a, auto b) const {
    const auto widest = abs(b) * (kStep<A> * kStep<A>);
    const auto rest =
        call(Step{}, call(Step{}, call(Step{}, abs(a), widest), abs(b) * kStep<A>), abs(b));
    return rarely(!(abs(a) < widest * kStep<A> && widest * kStep<A> < kInfinity<TypeOf<A>>),
                  on_floats<op::LibraryFmod>(a, b), flip_sign(call(AboveZero{}, rest, abs(b)), a));
  }
};

template <Opcode kOp>
struct OnWords {
  template <class A>
  static constexpr auto word(A a, [[maybe_unused]] auto b, [[maybe_unused]] auto c) {
    using enum Opcode;
    [[maybe_unused]] constexpr auto kTrue = lift<Bits<TypeOf<A>>>(~Bits<TypeOf<A>>{0});
    // clang-format off
    if constexpr (kOp == kAdd) return a + b;
    else if constexpr (kOp == kSub) return a - b;
    else if constexpr (kOp == kMul) return a * b;
    else if constexpr (kOp == kDiv) return a / b;
    else if constexpr (kOp == kNeg) return -a;
    else if constexpr (kOp == kAbs) return abs(a);
    else if constexpr (kOp == kSqrt) return sqrt(a);
    else if constexpr (kOp == kFma) return fma(a, b, c);
    else if constexpr (kOp == kMulAdd) return mul_add(a, b, c);
    else if constexpr (kOp == kQuickMin) return where(a < b, a, b);
    else if constexpr (kOp == kQuickMax) return where(b < a, a, b);
    else if constexpr (kOp == kEqual) return where(a == b, kTrue, 0);
    else if constexpr (kOp == kLess) return where(a < b, kTrue, 0);
    else if constexpr (kOp == kLessEqual) return where(a <= b, kTrue, 0);
    else if constexpr (kOp == kAnd) return bits(a) & bits(b);
    else if constexpr (kOp == kOr) return bits(a) | bits(b);
    else if constexpr (kOp == kXor) return bits(a) ^ bits(b);
    else if constexpr (kOp == kNot) return ~bits(a);
    else if constexpr (kOp == kWhere) return bits(c) ^ (bits(a) & (bits(b) ^ bits(c)));
    else if constexpr (kOp == kIntegerAdd) return bits(a) + bits(b);
    else if constexpr (kOp == kIntegerSub) return bits(a) - bits(b);
    else if constexpr (kOp == kShiftLeft) return bits(a) << bits(b);
    else if constexpr (kOp == kShiftRight) return bits(a) >> bits(b);
    else if constexpr (kOp == kPopCount && !kIsSingle<A>) return on_integers<op::PopCount>(bits(a));
    else if constexpr (kOp == kLibrarySin) return of_large_angle<Sin, op::LibrarySin>(a);
    else if constexpr (kOp == kLibraryCos) return of_large_angle<Cos, op::LibraryCos>(a);
    else if constexpr (kOp == kLibraryTan) return of_large_angle<Tan, op::LibraryTan>(a);
    else if constexpr (kOp == kLibraryFmod) return call(LongDivision{}, a, b);
    else return a;
    // clang-format on
  }
  template <class A>
  constexpr auto operator()(A a, auto b, auto c) const {
    return expr::bit_cast<TypeOf<A>>(word(a, b, c));
  }
};
template <>
struct OnWords<kProductAndSum> {
  constexpr auto operator()(auto a, auto b, auto c) const { return (a * b) + c; }
};

template <class T, size_t... kOp>
PrimitiveLoop find(Opcode op, CpuTarget target, std::index_sequence<kOp...> /*opcodes*/) {
  if (op == Opcode::kParam) return LANEFOLD_KERNEL_FOR(target, Splat<T>);
  const PrimitiveLoop loops[] = {
      LANEFOLD_KERNEL_FOR(target, Primitive<Trace<OnWords<static_cast<Opcode>(kOp)>, T, T, T>>)...};
  return loops[static_cast<size_t>(op)];
}

}  // namespace

PrimitiveLoop primitive_loop(Opcode op, DType computed, CpuTarget target) {
  constexpr std::make_index_sequence<static_cast<size_t>(Opcode::kMin)> kOpcodes;
  return computed == DType::kFloat64 ? find<double>(op, target, kOpcodes)
                                     : find<float>(op, target, kOpcodes);
}

}  // namespace lanefold::detail::cpu
