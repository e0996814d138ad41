// Packs rows into a panel by transposing in registers.
// Included once for each target, by per_target-inl.h.

namespace lanefold::detail::cpu::HWY_NAMESPACE {

template <class T>
struct Transpose {
  static constexpr size_t kLanes = kLanesOfWidth<sizeof(T)>;
  // Shuffles are cheap only within 128 bits, so loads do the crossing between those blocks.
  static constexpr size_t kBlock = 16 / sizeof(T);

#if HWY_TARGET != HWY_SCALAR
  // Block b of the result holds features of rows[b * kBlock].
  template <size_t N>
  static HWY_INLINE Register<T, N> load_blocks(const T* const* rows, int64_t k) {
    if constexpr (N == kBlock) {
      return hn::LoadU(Tag<T, N>(), rows[0] + k);
    } else {
      return hn::Combine(Tag<T, N>(), load_blocks<N / 2>(rows + (N / 2), k),
                         load_blocks<N / 2>(rows, k));
    }
  }

  static HWY_INLINE void transpose_block(const T* const* rows, int64_t k, T* to, int64_t pitch) {
    const Tag<T, kLanes> d;
    Register<T, kLanes> v[kBlock];
    LANEFOLD_UNROLL for (size_t i = 0; i < kBlock; ++i) v[i] = load_blocks<kLanes>(rows + i, k);
    // log2(kBlock) perfect shuffles are a transposition.
    LANEFOLD_UNROLL for (size_t round = 1; round < kBlock; round *= 2) {
      Register<T, kLanes> next[kBlock];
      LANEFOLD_UNROLL for (size_t i = 0; i < kBlock / 2; ++i) {
        next[2 * i] = hn::InterleaveLower(d, v[i], v[i + (kBlock / 2)]);
        next[(2 * i) + 1] = hn::InterleaveUpper(d, v[i], v[i + (kBlock / 2)]);
      }
      LANEFOLD_UNROLL for (size_t i = 0; i < kBlock; ++i) v[i] = next[i];
    }
    LANEFOLD_UNROLL for (size_t i = 0; i < kBlock; ++i) hn::StoreU(v[i], d, to + ((k + i) * pitch));
  }
#endif

  static void run(const void* const* all_rows, int64_t features, void* panel, int64_t pitch) {
    for (size_t first = 0; first < kLanes * kPanelVectors; first += kLanes) {
      const T* rows[kLanes];
      LANEFOLD_UNROLL for (size_t i = 0; i < kLanes; ++i) rows[i] =
          static_cast<const T*>(all_rows[first + i]);
      T* to = static_cast<T*>(panel) + first;
      int64_t k = 0;
#if HWY_TARGET != HWY_SCALAR
      for (; k + int64_t{kBlock} <= features; k += kBlock) transpose_block(rows, k, to, pitch);
      if (k > 0 && k < features) {
        transpose_block(rows, features - int64_t{kBlock}, to, pitch);
        continue;
      }
#endif
      for (; k < features; ++k) {
        LANEFOLD_UNROLL for (size_t i = 0; i < kLanes; ++i) to[(k * pitch) + i] = rows[i][k];
      }
    }
  }

  static constexpr TransposeLoop kKernel = &run;
};

}  // namespace lanefold::detail::cpu::HWY_NAMESPACE
