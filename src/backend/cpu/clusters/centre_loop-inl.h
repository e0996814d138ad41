// Included once for each target, by the search's loops-inl.h.

namespace lanefold::detail::cpu::HWY_NAMESPACE {

template <class T>
struct CentreScanning {
  static constexpr int64_t kLanes = Transpose<T>::kLanes;
  static constexpr int64_t kWidth = kPanelVectors * kLanes;
  using D = Tag<T, kLanes>;
  using V = hn::Vec<D>;

  struct Best {
    V least;
    V second;
    V nearest;
  };

  template <int64_t kCentres>
  static HWY_INLINE void meet(const CentreScan<T>& scan, int64_t first,
                              Best (&best)[kPanelVectors]) {
    const T* const centres = scan.centres + (first * scan.features);
    V sums[kCentres * kPanelVectors];
    LANEFOLD_UNROLL for (V& sum : sums) sum = hn::Zero(D{});
    for (int64_t k = 0; k < scan.features; ++k) {
      LANEFOLD_UNROLL for (int64_t i = 0; i < kCentres * kPanelVectors; ++i) {
        const V difference =
            hn::Sub(hn::LoadU(D{}, scan.panel + (k * kWidth) + (i % kPanelVectors * kLanes)),
                    hn::Set(D{}, centres[(i / kPanelVectors * scan.features) + k]));
        sums[i] = hn::MulAdd(difference, difference, sums[i]);
      }
    }
    LANEFOLD_UNROLL for (int64_t i = 0; i < kCentres * kPanelVectors; ++i) {
      Best& own = best[i % kPanelVectors];
      const int64_t centre = first + (i / kPanelVectors);
      own.nearest = hn::IfThenElse(hn::Lt(sums[i], own.least), hn::Set(D{}, static_cast<T>(centre)),
                                   own.nearest);
      own.second = hn::Min(own.second, hn::Max(own.least, sums[i]));
      own.least = hn::Min(own.least, sums[i]);
    }
  }

  static HWY_FLATTEN void run(CentreScan<T>& scan) {
    for (int64_t first = 0; first < CentreScan<T>::kPoints; first += kWidth) {
      Transpose<T>::run(&scan.points[first], scan.features, scan.panel, kWidth);
      Best best[kPanelVectors];
      for (Best& own : best) own = {hn::Set(D{}, INFINITY), hn::Set(D{}, INFINITY), hn::Zero(D{})};
      int64_t centre = 0;
      for (; centre + 4 <= scan.count; centre += 4) meet<4>(scan, centre, best);
      for (; centre < scan.count; ++centre) meet<1>(scan, centre, best);
      for (int64_t at = first; const Best& own : best) {
        hn::StoreU(own.least, D{}, &scan.least[at]);
        hn::StoreU(own.second, D{}, &scan.second[at]);
        hn::StoreU(own.nearest, D{}, &scan.nearest[at]);
        at += kLanes;
      }
    }
  }
};

}  // namespace lanefold::detail::cpu::HWY_NAMESPACE
