// Walks an expression's type, in registers. Included once for each target, by per_target-inl.h.

namespace lanefold::detail::cpu::HWY_NAMESPACE {

/// U vectors of N lanes. Each node is evaluated for all U before the next, so that the long
/// dependency chains of a heavy formula overlap.
template <class T, size_t N, size_t U>
struct Pack {
  Register<T, N> v[U];
};

template <class T, size_t N, size_t U>
HWY_INLINE Pack<T, N, U> repeat(Register<T, N> v) {
  Pack<T, N, U> pack;
  LANEFOLD_UNROLL for (size_t u = 0; u < U; ++u) pack.v[u] = v;
  return pack;
}

template <class T, size_t N, size_t U>
HWY_INLINE Pack<T, N, U> splat(Lane<T> value) {
  return repeat<T, N, U>(hn::Set(Tag<T, N>(), value));
}

template <class T, size_t N, size_t U>
HWY_INLINE Pack<T, N, U> load(const Lane<T>* from) {
  Pack<T, N, U> pack;
  LANEFOLD_UNROLL for (size_t u = 0; u < U; ++u) pack.v[u] = hn::LoadU(Tag<T, N>(), from + (u * N));
  return pack;
}

template <class T, size_t N, size_t U>
HWY_INLINE void store(const Pack<T, N, U>& pack, Lane<T>* to) {
  LANEFOLD_UNROLL for (size_t u = 0; u < U; ++u) hn::StoreU(pack.v[u], Tag<T, N>(), to + (u * N));
}

template <class T, size_t N, size_t U>
HWY_INLINE bool any_of(const Pack<Mask<T>, N, U>& masks) {
  auto any = masks.v[0];
  LANEFOLD_UNROLL for (size_t u = 1; u < U; ++u) any = hn::Or(any, masks.v[u]);
  return !hn::AllFalse(Tag<T, N>(), any);
}

/// Without this, GCC copies every accumulator on every round of a loop that bit-casts it.
template <class T, size_t N, size_t U>
HWY_INLINE void keep_in_registers([[maybe_unused]] Pack<T, N, U>& pack) {
#if HWY_COMPILER_GCC_ACTUAL && (HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3)
  LANEFOLD_UNROLL for (size_t u = 0; u < U; ++u) asm("" : "+v"(pack.v[u].raw));
#endif
}

/// Keeps the compiler from holding in a register what it has read through `pointer`.
template <class T>
HWY_INLINE void read_anew(const T*& pointer) {
  asm volatile("" : "+r"(pointer));
}

/// Binds the first placeholders to packs. Those after them read the kernel's parameters.
template <size_t N, size_t U, class... T>
struct Scope {
  static constexpr size_t kLanes = N;
  static constexpr size_t kVectors = U;
  static constexpr size_t kBound = sizeof...(T);
  static constexpr bool kInOrder = false;
  const Param* params;
  Slots<const Pack<T, N, U>*...> packs;
};

template <size_t N, size_t U, class... T>
HWY_INLINE Scope<N, U, T...> bind(const Param* params, const Pack<T, N, U>&... packs) {
  return {params, {{&packs}...}};
}

/// Has a pack computed by this point. GCC would finish one vector's chain before starting the next,
/// which on AMD cores sends like operations to one pipe while its twin idles.
template <class T, size_t N, size_t U>
HWY_INLINE void issue_now([[maybe_unused]] const Pack<T, N, U>& pack) {
#if HWY_COMPILER_GCC_ACTUAL && HWY_TARGET == HWY_AVX2
  if constexpr (kIsFloat<T>) {
    LANEFOLD_UNROLL for (size_t u = 0; u < U; ++u) asm volatile("" : : "v"(pack.v[u].raw));
  }
#endif
}

/// A scope whose nodes are issued in the order written.
template <class S>
struct InOrder : S {
  static constexpr bool kInOrder = true;
};

template <class S>
HWY_INLINE InOrder<S> in_order(const S& scope) {
  return {scope};
}

template <class E, class S>
using PackOf = Pack<TypeOf<E>, S::kLanes, S::kVectors>;

// Each loop is flattened as a whole. Forcing every node inline would compile each level anew.
template <class E>
struct Evaluator;

template <class E, class S>
inline PackOf<E, S> evaluate(const S& scope) {
  return Evaluator<E>::run(scope);
}

template <size_t I, class T>
struct Evaluator<expr::Arg<I, T>> {
  template <class S>
  static Pack<T, S::kLanes, S::kVectors> run(const S& scope) {
    if constexpr (I < S::kBound)
      return *slot<I>(scope.packs);
    else
      return splat<T, S::kLanes, S::kVectors>(scope.params[I - S::kBound].template as<T>());
  }
};

template <class T, uint64_t kBits>
struct Evaluator<expr::Constant<T, kBits>> {
  template <class S>
  static Pack<T, S::kLanes, S::kVectors> run(const S& /*scope*/) {
    constexpr T kValue = std::bit_cast<T>(static_cast<Bits<T>>(kBits));
    return splat<T, S::kLanes, S::kVectors>(kValue);
  }
};

template <class Op, class R, class A, size_t N, size_t U, class... Rest>
HWY_INLINE Pack<R, N, U> apply_each(const Pack<A, N, U>& first, const Rest&... rest) {
  Pack<R, N, U> result;
  LANEFOLD_UNROLL for (size_t u = 0; u < U; ++u) {
    result.v[u] = apply<Op, R, A, N>(first.v[u], rest.v[u]...);
  }
  return result;
}

template <class Op, class T, class... Operand>
struct Evaluator<expr::Node<Op, T, Operand...>> {
  template <class S>
  static Pack<T, S::kLanes, S::kVectors> run(const S& scope) {
    const auto pack = apply_each<Op, T>(Evaluator<Operand>::run(scope)...);
    if constexpr (S::kInOrder) issue_now(pack);
    return pack;
  }
};

template <class T>
struct Evaluator<expr::Node<op::Refused, T>> {
  template <class S>
  static Pack<T, S::kLanes, S::kVectors> run(const S& /*scope*/) {
    return {};
  }
};

template <class Body, Opcode kName, class T, class... Operand>
struct Evaluator<expr::Node<op::Call<Body, kName>, T, Operand...>> {
  template <class S>
  static Pack<T, S::kLanes, S::kVectors> run(const S& scope) {
    return Evaluator<Body>::run(bind(nullptr, Evaluator<Operand>::run(scope)...));
  }
};

template <class T, class Condition, class Rare, class Usual>
struct Evaluator<expr::Node<op::Rarely, T, Condition, Rare, Usual>> {
  template <class S>
  static Pack<T, S::kLanes, S::kVectors> run(const S& scope) {
    const auto usual = evaluate<Usual>(scope);
    const auto condition = evaluate<Condition>(scope);
    if (HWY_LIKELY(!any_of(condition))) return usual;
    return apply_each<op::Where, T>(condition, evaluate<Rare>(scope), usual);
  }
};

template <class T, class A>
struct Evaluator<expr::Node<op::Cast, T, A>> {
  template <class S>
  static Pack<T, S::kLanes, S::kVectors> run(const S& scope) {
    using From = TypeOf<A>;
    // Only F16C is trusted: Highway's own conversions mishandle infinity or truncate.
    constexpr bool kNative =
        kAvxTarget && (std::is_same_v<T, Float16> || std::is_same_v<From, Float16>);
    if constexpr (kIsHalf<T> != kIsHalf<From> && !kNative) {
      return evaluate<HalfCast<T, From>>(bind(nullptr, evaluate<A>(scope)));
    } else {
      return apply_each<op::Cast, T>(evaluate<A>(scope));
    }
  }
};

// Choosing between a value and zero is one bitwise operation, where a blend may be two or three.
template <class T, class Condition, class A, class B>
  requires(std::is_same_v<A, expr::Constant<T, 0>> || std::is_same_v<B, expr::Constant<T, 0>>)
struct Evaluator<expr::Node<op::Where, T, Condition, A, B>> {
  template <class S>
  static Pack<T, S::kLanes, S::kVectors> run(const S& scope) {
    constexpr bool kZeroIfTrue = std::is_same_v<A, expr::Constant<T, 0>>;
    const auto condition = evaluate<Condition>(scope);
    auto pack = evaluate<std::conditional_t<kZeroIfTrue, B, A>>(scope);
    LANEFOLD_UNROLL for (size_t u = 0; u < S::kVectors; ++u) {
      pack.v[u] = kZeroIfTrue ? hn::IfThenZeroElse(condition.v[u], pack.v[u])
                              : hn::IfThenElseZero(condition.v[u], pack.v[u]);
    }
    return pack;
  }
};

template <class Op, class T, class A, uint64_t kCount>
  requires(std::is_same_v<Op, op::ShiftLeft> || std::is_same_v<Op, op::ShiftRight>)
struct Evaluator<expr::Node<Op, T, A, expr::Constant<T, kCount>>> {
  template <class S>
  static Pack<T, S::kLanes, S::kVectors> run(const S& scope) {
    constexpr int kShift = kCount % (8 * sizeof(T));
    auto pack = evaluate<A>(scope);
    LANEFOLD_UNROLL for (size_t u = 0; u < S::kVectors; ++u) {
      if constexpr (std::is_same_v<Op, op::ShiftLeft>)
        pack.v[u] = hn::ShiftLeft<kShift>(pack.v[u]);
      else
        pack.v[u] = hn::ShiftRight<kShift>(pack.v[u]);
    }
    return pack;
  }
};

/// A copy that no store can alias, so that the compiler keeps the values in registers.
template <size_t kCount>
struct LocalParams {
  Param values[kCount + 1];

  HWY_INLINE explicit LocalParams(const Param* params) {
    LANEFOLD_UNROLL for (size_t i = 0; i < kCount; ++i) values[i] = params[i];
  }
};

}  // namespace lanefold::detail::cpu::HWY_NAMESPACE
