// The pairwise inner loop: a register tile of pairs, fed by packed panels.
// Included once for each target, by per_target-inl.h.

namespace lanefold::detail::cpu::HWY_NAMESPACE {

/// Above this cost a formula fills the registers by itself, so tiles shrink.
inline constexpr size_t kHeavyCost = 20;

/// Step takes (sum, x, y, scale) and then kParams parameters. Merge is a map program.
template <class Step, size_t kParams, bool kScaled, class Merge>
struct FoldLoop {
  using T = TypeOf<Step>;
  static constexpr size_t kLanes = kLanesOfWidth<sizeof(T)>;
  static_assert(kWidest<Step> == sizeof(T), "lanefold: a metric cannot widen its compute type");
  static constexpr size_t kWidth = kLanes * kPanelVectors;
  static constexpr size_t kTileRows = kCost<Step> > kHeavyCost ? 1 : kRegisters / 4;
  using Row = Pack<T, kLanes, kPanelVectors>;

  template <size_t kRows, bool kPaired>
  static HWY_INLINE void strip(const FoldArgs& args, int64_t first_row, const Param* params) {
    constexpr int64_t kRowStep = kPaired ? kWidth : 1;
    const int64_t features = args.features;
    const int64_t panel_pitch = args.panel_depth * kWidth;
    const int64_t pitch = args.panel_count * kWidth;
    const Row initial = splat<T, kLanes, kPanelVectors>(args.initial.as<T>());
    const T* rows[kRows];
    LANEFOLD_UNROLL for (size_t r = 0; r < kRows; ++r) {
      rows[r] = static_cast<const T*>(args.rows) +
                ((first_row + static_cast<int64_t>(r)) * args.row_pitch) +
                (args.first_feature * kRowStep);
    }
    const T* panel = static_cast<const T*>(args.panels) + (args.first_feature * kWidth);
    T* sums = static_cast<T*>(args.sums) + (first_row * pitch);
    const T* scales = kScaled ? static_cast<const T*>(args.scales) + (first_row * pitch) : nullptr;

    for (int64_t column = 0; column < pitch; column += kWidth, panel += panel_pitch) {
      Row tile[kRows];
      LANEFOLD_UNROLL for (size_t r = 0; r < kRows; ++r) tile[r] = initial;
      int64_t k = 0;
      do {
        const Row y = load<T, kLanes, kPanelVectors>(panel + (k * kWidth));
        LANEFOLD_UNROLL for (size_t r = 0; r < kRows; ++r) {
          const Row x = kPaired ? load<T, kLanes, kPanelVectors>(rows[r] + (k * kWidth))
                                : splat<T, kLanes, kPanelVectors>(rows[r][k]);
          const Row scale =
              kScaled ? load<T, kLanes, kPanelVectors>(scales + (r * pitch) + column) : initial;
          tile[r] = evaluate<Step>(bind(params, tile[r], x, y, scale));
        }
      } while (++k < features);
      LANEFOLD_UNROLL for (size_t r = 0; r < kRows; ++r)
          store(tile[r], sums + (r * pitch) + column);
      if constexpr (kPaired) rows[0] += panel_pitch;
    }
  }

  static void outer(const FoldArgs& args, const Param* params) {
    const LocalParams<kParams> local(params);
    constexpr int64_t kRows = kScaled ? 1 : kTileRows;
    int64_t row = 0;
    if constexpr (kRows > 1) {
      for (; row + kRows <= args.row_count; row += kRows)
        strip<kRows, false>(args, row, local.values);
    }
    for (; row < args.row_count; ++row) strip<1, false>(args, row, local.values);
  }

  static void paired(const FoldArgs& args, const Param* params) {
    const LocalParams<kParams> local(params);
    strip<1, true>(args, 0, local.values);
  }

  static constexpr FoldKernel kKernel = {.outer = &outer,
                                         .paired = &paired,
                                         .merge = MapLoop<Merge>::kKernel,
                                         .initial = {},
                                         .lanes = kLanes,
                                         .tile_rows = kTileRows,
                                         .cost = kCost<Step>};
};

}  // namespace lanefold::detail::cpu::HWY_NAMESPACE
