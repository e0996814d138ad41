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
  static HWY_NOINLINE void insert(const T* panel, Range columns, int64_t k, T* distances,
                                  T* indices) {
    // Late in a row few columns enter any list, and those are first picked out with no branch.
    std::array<uint8_t, kPiece> entering;  // NOLINT(*-member-init)
    int64_t count = kRanks == 1 ? columns.count : 0;
    const V last = hn::LoadU(D{}, distances + ((k - 1) * kRows));
    for (int64_t column = 0; kRanks > 1 && column < columns.count; ++column) {
      entering[count] = static_cast<uint8_t>(column);
      count += hn::AllFalse(D{}, hn::Lt(hn::LoadU(D{}, panel + (column * kWidth)), last)) ? 0 : 1;
    }
    V least[kRanks];
    V places[kRanks];
    LANEFOLD_UNROLL for (int64_t i = 0; i < kRanks; ++i) {
      least[i] = hn::LoadU(D{}, distances + (i * kRows));
      places[i] = hn::LoadU(D{}, indices + (i * kRows));
    }
    for (int64_t turn = 0; turn < count; ++turn) {
      const int64_t column = kRanks == 1 ? turn : entering[turn];
      const V next = hn::LoadU(D{}, panel + (column * kWidth));
      const V place = hn::Set(D{}, static_cast<T>(columns.first + column));
      LANEFOLD_UNROLL for (int64_t i = kRanks - 1; i >= 0; --i) {
        const auto enters = hn::Lt(next, least[i]);
        if (i + 1 < kRanks) {
          least[i + 1] = hn::IfThenElse(enters, least[i], least[i + 1]);
          places[i + 1] = hn::IfThenElse(enters, places[i], places[i + 1]);
        }
        least[i] = hn::IfThenElse(enters, next, least[i]);
        places[i] = hn::IfThenElse(enters, place, places[i]);
      }
    }
    LANEFOLD_UNROLL for (int64_t i = 0; i < kRanks; ++i) {
      hn::StoreU(least[i], D{}, distances + (i * kRows));
      hn::StoreU(places[i], D{}, indices + (i * kRows));
    }
  }

  static HWY_FLATTEN void run(ShortRows<T>& group) {
    const int64_t k = group.k;
    constexpr std::array<int64_t, 7> kRanks = {1, 4, 8, 12, 16, 20, kMostShortList};
    constexpr std::array kInserts = {insert<kRanks[0]>, insert<kRanks[1]>, insert<kRanks[2]>,
                                     insert<kRanks[3]>, insert<kRanks[4]>, insert<kRanks[5]>,
                                     insert<kRanks[6]>};
    const int64_t choice = std::ranges::lower_bound(kRanks, k) - kRanks.begin();
    const int64_t ranks = kRanks[choice];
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
          kInserts[choice](panel + lane, columns, k, &group.distances[first + lane],
                           &group.indices[first + lane]);
        }
      }
    }
  }

 public:
  static constexpr ShortRowLoop<T> kKernel = &run;
};

}  // namespace lanefold::detail::cpu::HWY_NAMESPACE
