// The formulas behind rint, floor and floor_mod.
#pragma once

#include "lanefold/detail/expr/basic.h"

namespace lanefold::detail {

/// Every float from here on is whole, so adding this rounds a smaller magnitude.
template <class A>
inline constexpr TypeOf<A> kAllWhole = two_to<TypeOf<A>>(kFractionBits<TypeOf<A>>);

struct Rint : op::Named<Opcode::kRint> {
  template <class A>
  constexpr auto operator()(A x) const {
    return where(abs(x) < kAllWhole<A>, flip_sign((abs(x) + kAllWhole<A>)-kAllWhole<A>, x), x);
  }
};

struct Floor : op::Named<Opcode::kFloor> {
  struct OfNearest {
    constexpr auto operator()(auto x, auto whole) const {
      return where(whole > x, whole - 1, whole);
    }
  };
  constexpr auto operator()(auto x) const { return call(OfNearest{}, x, call(Rint{}, x)); }
};

struct FloorMod : op::Named<Opcode::kFloorMod> {
  /// The result has the divisor's sign, or is one divisor short of that.
  struct Remainder {
    template <class A>
    constexpr auto operator()(A a, auto b, auto quotient) const {
      return rarely(!(abs(quotient) < kAllWhole<A> && abs(b) < kInfinity<TypeOf<A>>),
                    on_floats<op::LibraryFmod>(a, b), fma(-quotient, b, a));
    }
  };
  struct WithSignOfDivisor {
    constexpr auto operator()(auto rest, auto b) const {
      return where(rest == 0, flip_sign(abs(rest), b),
                   where(flip_sign(rest, b) < 0, rest + b, rest));
    }
  };
  constexpr auto operator()(auto a, auto b) const {
    return call(WithSignOfDivisor{}, call(Remainder{}, a, b, call(Floor{}, a / b)), b);
  }
};

}  // namespace lanefold::detail
