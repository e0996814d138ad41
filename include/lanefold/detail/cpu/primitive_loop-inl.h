// The interpreter's loops. Included once for each target, by per_target-inl.h.

namespace lanefold::detail::cpu::HWY_NAMESPACE {

/// E is an expression of up to three floats.
template <class E>
struct Primitive {
  using T = TypeOf<E>;
  /// One that passes through a wider type takes each vector in parts.
  static constexpr size_t kLanes = kLanesOfWidth<std::max(sizeof(T), kWidest<E>)>;
  static constexpr size_t kPartBytes = kLanes * sizeof(T);
  static constexpr size_t kVectorBytes = kLanesOfWidth<sizeof(T)> * sizeof(T);

  static HWY_INLINE Pack<T, kLanes, 2> read(const VectorPairs& from, size_t part) {
    const Tag<T, kLanes> d;
    return {{hn::LoadU(d, reinterpret_cast<const T*>(from.data + part)),
             hn::LoadU(d, reinterpret_cast<const T*>(from.data + part + from.second))}};
  }

  static HWY_FLATTEN void run(VectorPairs a, VectorPairs b, VectorPairs c, VectorPairs result,
                              int64_t rows) {
    const Tag<T, kLanes> d;
    _Pragma("GCC unroll 2") for (; rows > 0; --rows) {
      for (size_t part = 0; part < kVectorBytes; part += kPartBytes) {
        const auto values = evaluate<E>(bind(nullptr, read(a, part), read(b, part), read(c, part)));
        hn::StoreU(values.v[0], d, reinterpret_cast<T*>(result.data + part));
        hn::StoreU(values.v[1], d, reinterpret_cast<T*>(result.data + part + result.second));
      }
      a.data += a.pitch;
      b.data += b.pitch;
      c.data += c.pitch;
      result.data += result.pitch;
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
