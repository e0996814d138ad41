// Moves values between points and the grid. Included once for each target, by fixed_loops-inl.h.

namespace lanefold::detail::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Points that share a window go together, so a block of its nodes stays in registers.
template <class T>
class WindowLoops {
  using D = hn::ScalableTag<T>;
  using Vec = hn::Vec<D>;
  static constexpr int64_t kLanes = hn::MaxLanes(D{});
  // Longer plain sums would lose digits.
  static constexpr int64_t kMostTogether = 64;

  /// As [point][axis][node].
  using Weights = T[kMostTogether][3][kLastWindow<T>];

  // 2^(rate * gap^2), by Taylor's series. Far beyond the window, along the last axis, it is 0, so
  // that no product is subnormal.
  static HWY_INLINE Vec weight_at(Vec gap) {
    constexpr int kTerms = sizeof(T) == 4 ? 8 : 14;
    constexpr auto kSeries = [] {
      std::array<T, kTerms> series{};
      double term = 1;
      for (int i = 0; i < kTerms; term *= std::numbers::ln2 / ++i) series[i] = static_cast<T>(term);
      return series;
    }();
    const Vec rate = hn::Set(D{}, static_cast<T>(-0.5 * std::numbers::log2e / kWindowVariance<T>));
    const Vec exponent = hn::Mul(hn::Mul(gap, rate), gap);
    const Vec least = hn::Set(D{}, sizeof(T) == 4 ? -44 : -88);
    const Vec rounder = hn::Set(D{}, kRounder<T>);
    const Vec rounded = hn::Add(exponent, rounder);
    const Vec rest = hn::Sub(exponent, hn::Sub(rounded, rounder));
    Vec sum = hn::Set(D{}, kSeries[kTerms - 1]);
    LANEFOLD_UNROLL for (int i = kTerms - 2; i >= 0; --i) sum =
        hn::MulAdd(sum, rest, hn::Set(D{}, kSeries[i]));
    const auto bits = hn::BitCast(hn::RebindToUnsigned<D>{}, rounded);
    return hn::IfThenElseZero(
        hn::Gt(exponent, least),
        hn::Mul(sum, hn::BitCast(D{}, hn::ShiftLeft<kFractionBits<T>>(bits))));
  }

  // Calls `work(points, weights)` for each run of points that share a window.
  template <class Work>
  static HWY_INLINE void for_each_run(const WindowArgs<T>& args, Work work) {
    alignas(64) Weights weights;
    const int first_axis = args.shape[0] > 1 ? 0 : args.shape[1] > 1 ? 1 : 2;
    for (std::span rest = args.points; !rest.empty();) {
      size_t count = 0;
      for (; count < std::min<size_t>(rest.size(), kMostTogether) &&
             rest[count].corner == rest[0].corner;
           ++count) {
        weights[count][0][0] = weights[count][1][0] = 1;
        for (int axis = first_axis; axis < 3; ++axis) {
          LANEFOLD_UNROLL for (int i = 0; i < kLastWindow<T>; i += kLanes) {
            const Vec gap = hn::Sub(hn::Iota(D{}, i), hn::Set(D{}, rest[count].offset[axis]));
            hn::Store(weight_at(gap), D{}, weights[count][axis] + i);
          }
        }
      }
      work(rest.first(count), weights);
      rest = rest.subspan(count);
      note_work(0, static_cast<int64_t>(count) * 1024);
    }
  }

  // Calls `work(x, y, z, node)` for the blocks of a window, which run along the middle axis.
  template <int kBlock, class Work>
  static HWY_INLINE void for_each_block(const WindowArgs<T>& args, int64_t corner, Range planes,
                                        Work work) {
    for (int64_t x = planes.first; x < planes.end(); ++x) {
      for (int64_t y = 0; y < (kBlock == 1 ? 1 : kWindow<T>); y += kBlock) {
        for (int64_t z = 0; z < kLastWindow<T>; z += kLanes)
          work(x, y, z, corner + (((x * args.shape[1]) + y) * args.shape[2]) + z);
      }
    }
  }

  template <int kBlock>
  static HWY_FLATTEN void spread_in(const WindowArgs<T>& args) {
    const int64_t pitch = args.shape[2];
    for_each_run(args, [&](std::span<const GridPoint<T>> points, Weights& weights) HWY_ATTR {
      for (size_t p = 0; p < points.size(); ++p) {
        const T value = args.values[points[p].number] * args.factor;
        const Vec factor = hn::Set(D{}, args.takes_magnitudes ? std::abs(value) : value);
        LANEFOLD_UNROLL for (int i = 0; i < kLastWindow<T>; i += kLanes)
            hn::Store(hn::Mul(hn::Load(D{}, weights[p][2] + i), factor), D{}, weights[p][2] + i);
      }
      const int64_t plane = points[0].corner / (args.shape[1] * pitch);
      const int64_t first = std::max<int64_t>(args.planes.first - plane, 0);
      const int64_t end = std::min<int64_t>(args.planes.end() - plane, kWindow<T>);
      for_each_block<kBlock>(
          args, points[0].corner, {first, end - first},
          [&](int64_t x, int64_t y, int64_t z, int64_t node) HWY_ATTR {
            T* const totals = args.grid + node;
            T* const lost = args.lost + node;
            Vec sums[kBlock];
            LANEFOLD_UNROLL for (int i = 0; i < kBlock; ++i) sums[i] = hn::Zero(D{});
            for (size_t p = 0; p < points.size(); ++p) {
              const Vec line =
                  hn::Mul(hn::Load(D{}, weights[p][2] + z), hn::Set(D{}, weights[p][0][x]));
              LANEFOLD_UNROLL for (int i = 0; i < kBlock; ++i) sums[i] =
                  hn::MulAdd(line, hn::Set(D{}, weights[p][1][y + i]), sums[i]);
            }
            // A node gets only one shorter run from each window, so plain sums suit those.
            if (points.size() < kMostTogether) {
              LANEFOLD_UNROLL for (int i = 0; i < kBlock; ++i)
                  hn::StoreU(hn::Add(hn::LoadU(D{}, totals + (i * pitch)), sums[i]), D{},
                             totals + (i * pitch));
              return;
            }
            LANEFOLD_UNROLL for (int i = 0; i < kBlock; ++i) {
              const Vec added = hn::Add(sums[i], hn::LoadU(D{}, lost + (i * pitch)));
              const Vec before = hn::LoadU(D{}, totals + (i * pitch));
              const Vec after = hn::Add(before, added);
              hn::StoreU(after, D{}, totals + (i * pitch));
              hn::StoreU(hn::Sub(added, hn::Sub(after, before)), D{}, lost + (i * pitch));
            }
          });
    });
  }

  template <int kBlock>
  static HWY_FLATTEN void gather_in(const WindowArgs<T>& args) {
    const int64_t pitch = args.shape[2];
    for_each_run(args, [&](std::span<const GridPoint<T>> points, Weights& weights) HWY_ATTR {
      alignas(64) T sums[kMostTogether][kLastWindow<T>];
      std::fill_n(sums[0], points.size() * kLastWindow<T>, T{0});
      for_each_block<kBlock>(
          args, points[0].corner, {0, args.shape[0] > 1 ? kWindow<T> : 1},
          [&](int64_t x, int64_t y, int64_t z, int64_t node) HWY_ATTR {
            Vec nodes[kBlock];
            LANEFOLD_UNROLL for (int i = 0; i < kBlock; ++i) nodes[i] =
                hn::LoadU(D{}, args.grid + node + (i * pitch));
            for (size_t p = 0; p < points.size(); ++p) {
              Vec halves[2] = {hn::Zero(D{}), hn::Zero(D{})};
              LANEFOLD_UNROLL for (int i = 0; i < kBlock; ++i) halves[i % 2] =
                  hn::MulAdd(nodes[i], hn::Set(D{}, weights[p][1][y + i]), halves[i % 2]);
              hn::Store(hn::MulAdd(hn::Add(halves[0], halves[1]), hn::Set(D{}, weights[p][0][x]),
                                   hn::Load(D{}, sums[p] + z)),
                        D{}, sums[p] + z);
            }
          });
      for (size_t p = 0; p < points.size(); ++p) {
        Vec total = hn::Zero(D{});
        LANEFOLD_UNROLL for (int z = 0; z < kLastWindow<T>; z += kLanes) total =
            hn::MulAdd(hn::Load(D{}, sums[p] + z), hn::Load(D{}, weights[p][2] + z), total);
        args.values[&points[p] - args.points.data()] = hn::GetLane(hn::SumOfLanes(D{}, total));
      }
    });
  }

 public:
  // Plain code, which the compiler turns into this target's vectors.
  static void place(const T* HWY_RESTRICT values, int64_t count, const GridAxis& axis, bool is_last,
                    int32_t* HWY_RESTRICT firsts, T* HWY_RESTRICT offsets) {
    const auto [feature, step, origin, nodes, lengthscale] = axis;
    const double per_step = 1 / step;
    const double end = real_of(nodes - 1);
    const int32_t whole = is_last ? -kWindowStep : -1;
    for (int64_t i = 0; i < count; ++i) {
      const double node = ((values[i] - (origin * step)) * per_step) + (1 - (kWindow<T> / 2.0));
      const double above = node > 0 ? node : 0;
      const int32_t first = static_cast<int32_t>(above < end ? above : end) & whole;
      offsets[i] = static_cast<T>((values[i] - ((origin + first) * step)) * per_step);
      firsts[i] = first;
    }
  }

  static void spread(const WindowArgs<T>& args) {
    args.shape[1] > 1 ? spread_in<kWindowBlock>(args) : spread_in<1>(args);
  }
  static void gather(const WindowArgs<T>& args) {
    args.shape[1] > 1 ? gather_in<kWindowBlock>(args) : gather_in<1>(args);
  }
};

}  // namespace lanefold::detail::cpu::HWY_NAMESPACE
