// Finds the key of a given rank. Included once for each target, by loops-inl.h.

namespace lanefold::detail::cpu::HWY_NAMESPACE {

/// Unlike std::nth_element it has no branch on single keys, which would be mispredicted half of the
/// time.
template <class U>
class Ranking {
  using D = hn::ScalableTag<U>;
  static constexpr int64_t kLanes = hn::MaxLanes(D{});
  // Older instruction sets cannot close up a vector quickly.
  static constexpr bool kCompresses = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2;

  template <bool kAbove>
  static HWY_INLINE auto beyond(hn::Vec<D> keys, U pivot) {
    return kAbove ? hn::Gt(keys, hn::Set(D{}, pivot)) : hn::Lt(keys, hn::Set(D{}, pivot));
  }

  static HWY_INLINE int64_t count_below(const U* keys, int64_t count, U pivot) {
    int64_t found = 0;
    int64_t i = 0;
    for (; kCompresses && i + kLanes <= count; i += kLanes)
      found += hn::CountTrue(D{}, beyond<false>(hn::LoadU(D{}, keys + i), pivot));
    for (; i < count; ++i) found += keys[i] < pivot ? 1 : 0;
    return found;
  }

  template <bool kAbove>
  static HWY_INLINE int64_t keep_beyond(U* keys, int64_t count, U pivot) {
    int64_t kept = 0;
    int64_t i = 0;
    for (; kCompresses && i + kLanes <= count; i += kLanes) {
      const auto vector = hn::LoadU(D{}, keys + i);
      const auto keeps = beyond<kAbove>(vector, pivot);
      hn::StoreU(hn::Compress(vector, keeps), D{}, keys + kept);
      kept += hn::CountTrue(D{}, keeps);
    }
    for (; i < count; ++i) {
      const U key = keys[kept] = keys[i];
      kept += (kAbove ? key > pivot : key < pivot) ? 1 : 0;
    }
    return kept;
  }

  static HWY_FLATTEN Ranked<U> select(U* keys, int64_t count, int64_t rank) {
    // Hostile data could defeat the choice of pivots.
    constexpr int kMostRounds = 40;
    for (int round = 0;; ++round) {
      const U a = keys[count / 4];
      const U b = keys[count / 2];
      U pivot = std::max(std::min(a, b), std::min(std::max(a, b), keys[3 * count / 4]));
      if (round == kMostRounds) pivot = nth_key(keys, count, rank);
      const int64_t below = count_below(keys, count, pivot);
      if (count > 4096) note_work(0, count);
      if (rank < below) {
        count = keep_beyond<false>(keys, count, pivot);
        continue;
      }
      const int64_t above = keep_beyond<true>(keys, count, pivot);
      if (rank < count - above) return {pivot, rank - below};
      rank -= count - above;
      count = above;
    }
  }

  static HWY_NOINLINE U nth_key(U* keys, int64_t count, int64_t rank) {
    std::nth_element(keys, keys + rank, keys + count);
    return keys[rank];
  }

 public:
  static constexpr RankLoop<U> kKernel = &select;
};

}  // namespace lanefold::detail::cpu::HWY_NAMESPACE
