// The primitives on one Highway vector. Included once for each target, by per_target-inl.h.

namespace lanefold::detail::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr bool kScalarTarget = HWY_TARGET == HWY_SCALAR;
inline constexpr bool kAvxTarget = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;
inline constexpr bool kHasFma = kAvxTarget || HWY_ARCH_ARM_A64;
inline constexpr int kRegisters = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 32 : 16;

template <size_t kBytes>
inline constexpr size_t kLanesOfWidth = kScalarTarget ? 1 : HWY_MAX_BYTES / kBytes;

template <class T, size_t N>
using Tag = hn::CappedTag<Lane<T>, N>;

template <class T, size_t N>
struct RegisterOf {
  using Type = hn::Vec<Tag<T, N>>;
};
template <class T, size_t N>
struct RegisterOf<Mask<T>, N> {
  using Type = hn::Mask<Tag<T, N>>;
};
template <class T, size_t N>
using Register = typename RegisterOf<T, N>::Type;

template <class T, size_t N>
HWY_INLINE std::array<Lane<T>, N> spill(Register<T, N> v) {
  std::array<Lane<T>, N> spilled;
  hn::StoreU(v, Tag<T, N>(), spilled.data());
  return spilled;
}

template <class Op, class R, size_t N, class... S>
HWY_INLINE Register<R, N> apply_to_spilled(const S&... operands) {
  Lane<R> result[N];
  for (size_t i = 0; i < N; ++i) result[i] = scalar::apply<Op, Lane<R>>(operands[i]...);
  return hn::LoadU(Tag<R, N>(), result);
}

// The fallback for operations that some supported Highway release or target lacks.
template <class Op, class R, class A, size_t N, class... V>
HWY_INLINE Register<R, N> lane_by_lane(V... operands) {
  return apply_to_spilled<Op, R, N>(spill<A, N>(operands)...);
}

template <class R, class A, size_t N>
HWY_INLINE Register<R, N> convert_vector(Register<A, N> a) {
  [[maybe_unused]] const Tag<R, N> d;
  constexpr bool kBothIntegers = kIsInteger<R> && kIsInteger<A>;
  if constexpr (std::is_same_v<R, A>) {
    return a;
  } else if constexpr (kIsMask<R>) {
    return hn::RebindMask(d, a);
  } else if constexpr (std::is_same_v<A, Float16>) {
    return hn::PromoteTo(d, hn::BitCast(Tag<hwy::float16_t, N>(), a));
  } else if constexpr (std::is_same_v<R, Float16>) {
    return hn::BitCast(d, hn::DemoteTo(Tag<hwy::float16_t, N>(), a));
  } else if constexpr (kBothIntegers && sizeof(R) == sizeof(A)) {
    return hn::BitCast(d, a);
  } else if constexpr (kScalarTarget) {
    return lane_by_lane<op::Cast, R, A, N>(a);
  } else if constexpr (kBothIntegers && sizeof(R) < sizeof(A)) {
    return hn::BitCast(d, hn::TruncateTo(Tag<Bits<R>, N>(), hn::BitCast(Tag<Bits<A>, N>(), a)));
  } else if constexpr (kIsInteger<A> && sizeof(A) < 4 && !(kBothIntegers && sizeof(R) <= 4)) {
    return convert_vector<R, int32_t, N>(convert_vector<int32_t, A, N>(a));
  } else if constexpr (kBothIntegers) {
    using Wide = std::conditional_t<std::is_signed_v<A>, SignedBits<R>, Bits<R>>;
    return hn::BitCast(d, hn::PromoteTo(Tag<Wide, N>(), a));
  } else if constexpr (std::is_same_v<R, double> &&
                       (std::is_same_v<A, float> || std::is_same_v<A, int32_t>)) {
    return hn::PromoteTo(d, a);
  } else if constexpr (std::is_same_v<R, float> && std::is_same_v<A, int32_t>) {
    return hn::ConvertTo(d, a);
  } else if constexpr (std::is_same_v<R, int32_t> && std::is_same_v<A, float>) {
    return hn::ConvertTo(d, hn::IfThenElseZero(hn::Eq(a, a), a));
  } else if constexpr (std::is_same_v<R, float> && std::is_same_v<A, double> &&
                       HWY_TARGET != HWY_EMU128) {
    return hn::DemoteTo(d, a);
  } else {
    return lane_by_lane<op::Cast, R, A, N>(a);
  }
}

// R is the type of the result and A that of the first operand.
template <class Op, class R, class A, size_t N>
HWY_INLINE Register<R, N> apply(Register<A, N> a) {
  if constexpr (std::is_same_v<Op, op::Neg>) {
    if constexpr (kIsFloat<A>)
      return hn::Neg(a);
    else
      return hn::Sub(hn::Zero(Tag<A, N>()), a);
  } else if constexpr (std::is_same_v<Op, op::Abs> && !kScalarTarget) {
    return hn::Abs(a);
  } else if constexpr (std::is_same_v<Op, op::Sqrt> && !kScalarTarget) {
    return hn::Sqrt(a);
  } else if constexpr (std::is_same_v<Op, op::Not>) {
    return hn::Not(a);
  } else if constexpr (std::is_same_v<Op, op::PopCount>) {
    return hn::PopulationCount(a);
  } else if constexpr (std::is_same_v<Op, op::BitCast>) {
    return hn::BitCast(Tag<R, N>(), a);
  } else if constexpr (std::is_same_v<Op, op::Cast>) {
    return convert_vector<R, A, N>(a);
  } else {
    return lane_by_lane<Op, R, A, N>(a);
  }
}

template <class Op, class R, class A, size_t N>
HWY_INLINE Register<R, N> apply(Register<A, N> a, Register<A, N> b) {
  [[maybe_unused]] constexpr bool kMultiplies =
      kIsFloat<A> ||
      (!kScalarTarget && (sizeof(A) == 2 || sizeof(A) == 4 || HWY_MAJOR > 1 || HWY_MINOR >= 1));
  [[maybe_unused]] constexpr bool kShifts = kAvxTarget && sizeof(A) >= 4;
  if constexpr (std::is_same_v<Op, op::Add>) {
    return hn::Add(a, b);
  } else if constexpr (std::is_same_v<Op, op::Sub>) {
    return hn::Sub(a, b);
  } else if constexpr (std::is_same_v<Op, op::Mul> && kMultiplies) {
    return hn::Mul(a, b);
  } else if constexpr (std::is_same_v<Op, op::Div>) {
    return hn::Div(a, b);
  } else if constexpr (std::is_same_v<Op, op::Min>) {
    return hn::Min(a, b);
  } else if constexpr (std::is_same_v<Op, op::Max>) {
    return hn::Max(a, b);
  } else if constexpr (std::is_same_v<Op, op::MaxMagnitude>) {
    const Tag<SignedBits<A>, N> integers;
    return hn::BitCast(Tag<A, N>(), hn::Max(hn::BitCast(integers, a), hn::BitCast(integers, b)));
  } else if constexpr (std::is_same_v<Op, op::Equal>) {
    return hn::Eq(a, b);
  } else if constexpr (std::is_same_v<Op, op::Less>) {
    return hn::Lt(a, b);
  } else if constexpr (std::is_same_v<Op, op::LessEqual>) {
    if constexpr (kIsFloat<A>)
      return hn::Le(a, b);
    else
      return hn::Not(hn::Lt(b, a));
  } else if constexpr (std::is_same_v<Op, op::And>) {
    return hn::And(a, b);
  } else if constexpr (std::is_same_v<Op, op::Or>) {
    return hn::Or(a, b);
  } else if constexpr (std::is_same_v<Op, op::Xor>) {
    return hn::Xor(a, b);
  } else if constexpr (std::is_same_v<Op, op::ShiftLeft> && kShifts) {
    return hn::Shl(a, hn::And(b, hn::Set(Tag<A, N>(), (8 * sizeof(A)) - 1)));
  } else if constexpr (std::is_same_v<Op, op::ShiftRight> && kShifts) {
    return hn::Shr(a, hn::And(b, hn::Set(Tag<A, N>(), (8 * sizeof(A)) - 1)));
  } else {
    return lane_by_lane<Op, R, A, N>(a, b);
  }
}

template <class Op, class R, class A, size_t N>
HWY_INLINE Register<R, N> apply(Register<A, N> a, Register<R, N> b, Register<R, N> c) {
  if constexpr (std::is_same_v<Op, op::Where>) {
    return hn::IfThenElse(a, b, c);
  } else if constexpr (std::is_same_v<Op, op::Fma> && !kHasFma) {
    return lane_by_lane<Op, R, A, N>(a, b, c);
  } else {
    return hn::MulAdd(a, b, c);
  }
}

}  // namespace lanefold::detail::cpu::HWY_NAMESPACE
