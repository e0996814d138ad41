// The interpreter's loops. Included once for each target, by per_target-inl.h.

namespace lanefold::detail::cpu::HWY_NAMESPACE {

/// E is an expression of up to three floats.
template <class E>
struct Primitive {
  using T = TypeOf<E>;
  static constexpr size_t kLanes = kLanesOfWidth<sizeof(T)>;

  static HWY_INLINE Pack<T, kLanes, 2> read(VectorPairs& from) {
    const Tag<T, kLanes> d;
    const std::byte* const row = std::exchange(from.data, from.data + from.pitch);
    return {{hn::LoadU(d, reinterpret_cast<const T*>(row)),
             hn::LoadU(d, reinterpret_cast<const T*>(row + from.second))}};
  }

  static HWY_FLATTEN void run(VectorPairs a, VectorPairs b, VectorPairs c, VectorPairs result,
                              int64_t rows) {
    const Tag<T, kLanes> d;
    _Pragma("GCC unroll 2") for (; rows > 0; --rows, result.data += result.pitch) {
      const auto values = evaluate<E>(bind(nullptr, read(a), read(b), read(c)));
      hn::StoreU(values.v[0], d, reinterpret_cast<T*>(result.data));
      hn::StoreU(values.v[1], d, reinterpret_cast<T*>(result.data + result.second));
    }
  }

  static constexpr PrimitiveLoop kKernel = &run;
};

/// Fills the first vector of each row with one value of `a`.
template <class T>
struct Splat {
  static void run(VectorPairs a, VectorPairs /*b*/, VectorPairs /*c*/, VectorPairs result,
                  int64_t rows) {
    const Tag<T, kLanesOfWidth<sizeof(T)>> d;
    _Pragma("GCC unroll 4") for (; rows > 0; --rows, a.data += a.pitch, result.data += result.pitch)
        hn::StoreU(hn::Set(d, *reinterpret_cast<const T*>(a.data)), d,
                   reinterpret_cast<T*>(result.data));
  }

  static constexpr PrimitiveLoop kKernel = &run;
};

}  // namespace lanefold::detail::cpu::HWY_NAMESPACE
