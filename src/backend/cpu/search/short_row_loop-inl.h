// Included once for each target, by loops-inl.h.

namespace lanefold::detail::cpu::HWY_NAMESPACE {

template <class T>
class ShortRowSelection {
  static constexpr int64_t kLanes = Transpose<T>::kLanes;
  static constexpr int64_t kWidth = kPanelVectors * kLanes;
  static constexpr int64_t kRows = ShortRows<T>::kRows;
  static constexpr int64_t kPiece = 64;
  using D = Tag<T, kLanes>;
  using V = hn::Vec<D>;

  // Each rank takes the one before it or the new distance, if that comes first. So ties keep the
  // order of their columns, and NaN enters nowhere.
  template <int64_t kRanks>
  static HWY_NOINLINE void insert(const T* panel, Range columns, T* distances, T* indices) {
    V least[kRanks];
    V places[kRanks];
    LANEFOLD_UNROLL for (int64_t i = 0; i < kRanks; ++i) {
      least[i] = hn::LoadU(D{}, distances + (i * kRows));
      places[i] = hn::LoadU(D{}, indices + (i * kRows));
    }
    V place = hn::Set(D{}, static_cast<T>(columns.first));
    for (int64_t column = 0; column < columns.count; ++column) {
      const V next = hn::LoadU(D{}, panel + (column * kWidth));
      LANEFOLD_UNROLL for (int64_t i = kRanks - 1; i >= 0; --i) {
        const auto enters = hn::Lt(next, least[i]);
        if (i + 1 < kRanks) {
          least[i + 1] = hn::IfThenElse(enters, least[i], least[i + 1]);
          places[i + 1] = hn::IfThenElse(enters, places[i], places[i + 1]);
        }
        least[i] = hn::IfThenElse(enters, next, least[i]);
        places[i] = hn::IfThenElse(enters, place, places[i]);
      }
      place = hn::Add(place, hn::Set(D{}, 1));
    }
    LANEFOLD_UNROLL for (int64_t i = 0; i < kRanks; ++i) {
      hn::StoreU(least[i], D{}, distances + (i * kRows));
      hn::StoreU(places[i], D{}, indices + (i * kRows));
    }
  }

  static HWY_FLATTEN void run(ShortRows<T>& group) {
    const int64_t k = group.k;
    const int64_t ranks = k == 1 ? 1 : k <= 4 ? 4 : k <= 8 ? 8 : kMostShortList;
    std::fill_n(group.distances.begin(), ranks * kRows, INFINITY);
    std::fill_n(group.indices.begin(), ranks * kRows, 0);
    alignas(kCacheLine) T panel[kPiece * kWidth];
    for (int64_t first = 0; first < kRows; first += kWidth) {
      for (int64_t done = 0; done < group.columns; done += kPiece) {
        const Range columns{done, std::min(kPiece, group.columns - done)};
        const void* rows[kWidth];
        for (int64_t i = 0; i < kWidth; ++i) rows[i] = group.rows[first + i] + done;
        Transpose<T>::run(rows, columns.count, panel, kWidth);
        for (int64_t lane = 0; lane < kWidth; lane += kLanes) {
          (ranks == 1   ? insert<1>
           : ranks == 4 ? insert<4>
           : ranks == 8 ? insert<8>
                        : insert<kMostShortList>)(panel + lane, columns,
                                                  &group.distances[first + lane],
                                                  &group.indices[first + lane]);
        }
      }
    }
  }

 public:
  static constexpr ShortRowLoop<T> kKernel = &run;
};

}  // namespace lanefold::detail::cpu::HWY_NAMESPACE
