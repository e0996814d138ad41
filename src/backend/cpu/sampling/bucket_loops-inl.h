// One step of sampling the farthest points. Included once for each target, by
// search/loops-inl.h.

namespace lanefold::detail::cpu::HWY_NAMESPACE {

/// kFixed, unless it is 0, is the number of dimensions.
template <class T, Embedding::Norm kNorm, int64_t kFixed>
class BucketWalk {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  using Kernel = Embedding::Kernel;
  using Keys = hn::RebindToSigned<D>;
  using Key = typename SampleKey<T>::Key;
  static constexpr int64_t kLanes = hn::MaxLanes(D{});
  static constexpr int64_t kVectors = kBucketPoints / kLanes;
  static constexpr bool kSquares = kNorm == Embedding::Norm::kSquares;

  struct Sample {
    const T* point;
    T slack;
    Key row;
  };

  static HWY_INLINE V all(T value) { return hn::Set(D{}, value); }
  static HWY_INLINE auto all_keys(Key key) { return hn::Set(Keys{}, key); }
  static HWY_INLINE int64_t dimensions_of(const Buckets<T>& buckets) {
    return kFixed != 0 ? kFixed : buckets.dimensions;
  }

  /// The highest of kCount keys, and the lowest row that has it.
  template <int64_t kCount>
  static HWY_INLINE std::pair<Key, Key> best_of(const Key* keys, const Key* rows) {
    auto highest = hn::Load(Keys{}, keys);
    LANEFOLD_UNROLL for (int64_t i = kLanes; i < kCount; i += kLanes) highest =
        hn::Max(highest, hn::Load(Keys{}, keys + i));
    highest = hn::MaxOfLanes(Keys{}, highest);
    const auto none = all_keys(std::numeric_limits<Key>::max());
    auto lowest = none;
    LANEFOLD_UNROLL for (int64_t i = 0; i < kCount; i += kLanes) {
      lowest = hn::Min(lowest, hn::IfThenElse(hn::Eq(hn::Load(Keys{}, keys + i), highest),
                                              hn::Load(Keys{}, rows + i), none));
    }
    return {hn::GetLane(highest), hn::GetLane(hn::MinOfLanes(Keys{}, lowest))};
  }

  // A metric with an Embedding is never negative, so nothing lowers a distance of 0.
  static HWY_INLINE T reach_of(const Buckets<T>& buckets, Key key) {
    if (key < 0) return -INFINITY;
    T length = SampleKey<T>::distance(key);
    if (buckets.length_at != nullptr)
      length = static_cast<T>(buckets.length_at(buckets.context, length));
    else if (kSquares && buckets.kernel != Kernel::kGivesRoot)
      length = std::sqrt(buckets.kernel == Kernel::kGivesHalf ? 2 * length : length);
    return length * buckets.stretch < buckets.safe ? length * buckets.stretch : INFINITY;
  }

  static HWY_INLINE void renew_entry(const Buckets<T>& buckets, int level, int64_t entry) {
    const auto& own = buckets.levels[level];
    const auto [key, row] = level == 0
                                ? best_of<kBucketPoints>(buckets.keys + (entry * kBucketPoints),
                                                         buckets.rows + (entry * kBucketPoints))
                                : best_of<kFanOut>((&own - 1)->keys + (entry * kFanOut),
                                                   (&own - 1)->rows + (entry * kFanOut));
    own.keys[entry] = key;
    own.rows[entry] = row;
    own.reaches[entry] = reach_of(buckets, key);
  }
  static HWY_FLATTEN void renew(const Buckets<T>& buckets, int level, int64_t entry) {
    renew_entry(buckets, level, entry);
  }

  /// False, with no key lowered, if a sum that matters is too tiny or huge to give the distance.
  static HWY_INLINE bool lower_keys(const Buckets<T>& buckets, const Sample& sample,
                                    int64_t bucket) {
    const int64_t dimensions = dimensions_of(buckets);
    const T* const points = buckets.coordinates + (bucket * dimensions * kBucketPoints);
    Key* const keys = buckets.keys + (bucket * kBucketPoints);
    V sums[kVectors];
    LANEFOLD_UNROLL for (V& sum : sums) sum = hn::Zero(D{});
    for (int64_t axis = 0; axis < dimensions; ++axis) {
      LANEFOLD_UNROLL for (int64_t i = 0; i < kVectors; ++i) {
        const V other = hn::Load(D{}, points + (axis * kBucketPoints) + (i * kLanes));
        sums[i] = norm_step<kNorm>(sums[i], hn::Sub(all(sample.point[axis]), other));
      }
    }
    if constexpr (kSquares) {
      auto doubts = hn::FirstN(Keys{}, 0);
      LANEFOLD_UNROLL for (int64_t i = 0; i < kVectors; ++i) {
        const auto is_odd = hn::Or(hn::Lt(sums[i], all(kLeastExact<T>)),
                                   hn::Gt(sums[i], all(kHugeNorm<T> * kHugeNorm<T>)));
        doubts =
            hn::Or(doubts, hn::And(hn::RebindMask(Keys{}, is_odd),
                                   hn::Gt(hn::Load(Keys{}, keys + (i * kLanes)), all_keys(-1))));
      }
      if (!hn::AllFalse(Keys{}, doubts)) return false;
    }
    const Kernel kernel = buckets.kernel;
    LANEFOLD_UNROLL for (int64_t i = 0; i < kVectors; ++i) {
      V distance = sums[i];
      if (kSquares && kernel == Kernel::kGivesRoot)
        distance = hn::Sqrt(distance);
      else if (kSquares && kernel == Kernel::kGivesHalf)
        distance = hn::Mul(hn::Min(distance, all(4)), all(0.5));
      const auto key = hn::Sub(hn::BitCast(Keys{}, distance), all_keys(1));
      hn::Store(hn::Min(key, hn::Load(Keys{}, keys + (i * kLanes))), Keys{}, keys + (i * kLanes));
    }
    return true;
  }

  static HWY_INLINE void visit_bucket(const Buckets<T>& buckets, const Sample& sample,
                                      int64_t bucket) {
    if (buckets.levels[0].rows[bucket] == sample.row) {
      for (int64_t i = bucket * kBucketPoints; i < (bucket + 1) * kBucketPoints; i += kLanes) {
        const auto is_sample = hn::Eq(hn::Load(Keys{}, buckets.rows + i), all_keys(sample.row));
        hn::Store(hn::IfThenElse(is_sample, all_keys(SampleKey<T>::kTaken),
                                 hn::Load(Keys{}, buckets.keys + i)),
                  Keys{}, buckets.keys + i);
      }
    }
    if (buckets.coordinates == nullptr || !(sample.slack < INFINITY) ||
        !lower_keys(buckets, sample, bucket))
      buckets.measure(buckets.context, bucket);
    renew_entry(buckets, 0, bucket);
  }

  /// A bit for each entry of a node that holds the sample, or that it may lower.
  static HWY_INLINE uint32_t entries_near(const Buckets<T>& buckets, const Sample& sample,
                                          int level, int64_t node) {
    const int64_t dimensions = dimensions_of(buckets);
    const auto& entries = buckets.levels[level];
    uint32_t near = 0;
    LANEFOLD_UNROLL for (int64_t i = 0; i < kFanOut; i += kLanes) {
      const T* const box = entries.boxes + (node * 2 * dimensions * kFanOut) + i;
      V sum = hn::Zero(D{});
      for (int64_t axis = 0; axis < dimensions; ++axis) {
        const V own = all(sample.point[axis]);
        const V below = hn::Sub(hn::Load(D{}, box + (axis * kFanOut)), own);
        const V above = hn::Sub(own, hn::Load(D{}, box + ((dimensions + axis) * kFanOut)));
        V gap = hn::Max(below, above);
        if (buckets.periods != nullptr)
          gap = hn::Min(gap, hn::Add(all(buckets.periods[axis]), hn::Min(below, above)));
        sum = norm_step<kNorm>(sum, hn::Max(gap, hn::Zero(D{})));
      }
      const int64_t first = (node * kFanOut) + i;
      const V reach = hn::Add(hn::Load(D{}, entries.reaches + first), all(sample.slack));
      const auto holds = hn::Eq(hn::Load(Keys{}, entries.rows + first), all_keys(sample.row));
      near |= bits_of(D{}, hn::Or(hn::Le(sum, kSquares ? hn::Mul(reach, hn::Abs(reach)) : reach),
                                  hn::RebindMask(D{}, holds)))
              << i;
    }
    return near;
  }

  // NOLINTNEXTLINE(misc-no-recursion): there are few levels.
  static HWY_NOINLINE void visit_node(const Buckets<T>& buckets, const Sample& sample, int level,
                                      int64_t node) {
    for (uint32_t near = entries_near(buckets, sample, level - 1, node); near != 0;
         near &= near - 1) {
      const int64_t entry = (node * kFanOut) + std::countr_zero(near);
      level == 1 ? visit_bucket(buckets, sample, entry)
                 : visit_node(buckets, sample, level - 1, entry);
    }
    renew_entry(buckets, level, node);
    if (level == 3) note_work(0, kFanOut * kFanOut * kBucketPoints);
  }

  static void take(const Buckets<T>& buckets, const T* point, T slack) {
    visit_node(buckets, {point, slack, static_cast<Key>(buckets.best_row())}, buckets.top, 0);
  }

 public:
  static constexpr BucketLoops<T> kKernel = {&take, &renew};
};

}  // namespace lanefold::detail::cpu::HWY_NAMESPACE
