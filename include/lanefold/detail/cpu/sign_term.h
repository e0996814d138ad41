// The gradient's term at p = 1 in float32, for which AVX2 and AVX-512 have their own loops.
#pragma once

#include "lanefold/detail/expr/programs.h"

namespace lanefold::detail::cpu {

template <bool kCareful>
struct SignedWeight {
  constexpr auto operator()(auto x, auto y, auto weight) const {
    if constexpr (kCareful)
      return where(abs(x - y) == 0, 0, flip_sign(weight, x - y));
    else
      return where(x - y == 0, 0, flip_sign(weight, x - y));
  }
};

using SignTerm = Trace<SignedWeight<false>, float, float, float>;
/// The same value in the general loop, which never multiplies the weight by 0.
using CarefulSignTerm = Trace<SignedWeight<true>, float, float, float>;
static_assert(!std::is_same_v<SignTerm, CarefulSignTerm>);

}  // namespace lanefold::detail::cpu
