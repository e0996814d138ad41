// Completes the scores of sparse rows. Included once for each target, by loops-inl.h.

namespace lanefold::detail::cpu::HWY_NAMESPACE {

class Scoring {
  using D = hn::ScalableTag<float>;
  using Levels = hn::Rebind<int8_t, D>;
  static constexpr int64_t kLanes = hn::MaxLanes(D{});
  static constexpr int64_t kVectors = 4;

  static HWY_FLATTEN uint64_t run(ScoreScan& scan) {
    const auto cut = hn::Set(D{}, scan.cut);
    const auto terms = scan.terms;
    const float* const offsets = scan.offsets;
    float* sums = scan.sums + (scan.next - scan.first);
    for (int64_t row = scan.next, end = scan.end; row < end; row += kVectors * kLanes) {
      hn::Vec<D> scores[kVectors];
      LANEFOLD_UNROLL for (int64_t i = 0; i < kVectors; ++i) {
        scores[i] = hn::LoadU(D{}, sums + (i * kLanes));
        hn::StoreU(hn::Zero(D{}), D{}, sums + (i * kLanes));
        if (offsets != nullptr)
          scores[i] = hn::Sub(scores[i], hn::LoadU(D{}, offsets + row + (i * kLanes)));
      }
      sums += kVectors * kLanes;
      for (const auto [levels, weight] : terms) {
        __builtin_prefetch(levels + row + (8 * kCacheLine));
        LANEFOLD_UNROLL for (int64_t i = 0; i < kVectors; ++i) {
          const auto level = hn::PromoteTo(hn::RebindToSigned<D>{},
                                           hn::LoadU(Levels{}, levels + row + (i * kLanes)));
          scores[i] = hn::MulAdd(hn::ConvertTo(D{}, level), hn::Set(D{}, weight), scores[i]);
        }
      }
      const auto most = hn::Max(hn::Max(scores[0], scores[1]), hn::Max(scores[2], scores[3]));
      if (hn::AllFalse(D{}, hn::Ge(most, cut))) continue;
      uint64_t passing = 0;
      LANEFOLD_UNROLL for (int64_t i = 0; i < kVectors; ++i) {
        hn::StoreU(scores[i], D{}, &scan.scores[i * kLanes]);
        passing |= uint64_t{bits_of(D{}, hn::Ge(scores[i], cut))} << (i * kLanes);
      }
      scan.found = row;
      scan.next = row + (kVectors * kLanes);
      return passing;
    }
    return 0;
  }

 public:
  static constexpr ScoreLoop kKernel = &run;
};

}  // namespace lanefold::detail::cpu::HWY_NAMESPACE
