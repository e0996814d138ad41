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
  static constexpr size_t kWidth = kLanes * kPanelVectors;
  static constexpr bool kHeavy = kCost<Step> > kHeavyCost;
  static constexpr size_t kTileRows = kHeavy ? 2 : kRegisters / 4;

  // kGroups * kTogether rows against every panel. The rows of a group are evaluated together.
  template <size_t kGroups, size_t kTogether, bool kPaired>
  static HWY_INLINE void strip(const FoldArgs& args, int64_t first_row, const Param* params) {
    constexpr size_t kRows = kGroups * kTogether;
    constexpr size_t kVectors = kTogether * kPanelVectors;
    constexpr int64_t kRowStep = kPaired ? kWidth : 1;
    using Group = Pack<T, kLanes, kVectors>;
    const Tag<T, kLanes> d;
    const int64_t features = args.features;
    const int64_t panel_pitch = args.panel_depth * kWidth;
    const int64_t pitch = args.panel_count * kWidth;
    const Group initial = splat<T, kLanes, kVectors>(args.initial.as<T>());
    const T* rows[kRows];
    rows[0] = static_cast<const T*>(args.rows) + (first_row * args.row_pitch) +
              (args.first_feature * kRowStep);
    LANEFOLD_UNROLL for (size_t r = 1; r < kRows; ++r) rows[r] = rows[r - 1] + args.row_pitch;
    const T* panel = static_cast<const T*>(args.panels) + (args.first_feature * kWidth);
    T* const sums = static_cast<T*>(args.sums) + (first_row * pitch);
    const T* const scales =
        kScaled ? static_cast<const T*>(args.scales) + (first_row * pitch) : nullptr;

    for (int64_t column = 0; column < pitch; column += kWidth, panel += panel_pitch) {
      Group tile[kGroups];
      LANEFOLD_UNROLL for (Group& group : tile) group = initial;
      int64_t k = 0;
      do {
        LANEFOLD_UNROLL for (size_t g = 0; g < kGroups; ++g) {
          Group x;
          Group y;
          Group scale = initial;
          LANEFOLD_UNROLL for (size_t v = 0; v < kVectors; ++v) {
            const size_t row = (g * kTogether) + (v / kPanelVectors);
            const size_t lane = v % kPanelVectors * kLanes;
            x.v[v] =
                kPaired ? hn::LoadU(d, rows[row] + (k * kWidth) + lane) : hn::Set(d, rows[row][k]);
            y.v[v] = hn::LoadU(d, panel + (k * kWidth) + lane);
            if constexpr (kScaled)
              scale.v[v] = hn::LoadU(d, scales + (row * pitch) + column + lane);
          }
          tile[g] = evaluate<Step>(bind(params, tile[g], x, y, scale));
          keep_in_registers(tile[g]);
        }
      } while (++k < features);
      LANEFOLD_UNROLL for (size_t v = 0; v < kRows * kPanelVectors; ++v) {
        hn::StoreU(tile[v / kVectors].v[v % kVectors], d,
                   sums + (v / kPanelVectors * pitch) + column + (v % kPanelVectors * kLanes));
      }
      if constexpr (kPaired) rows[0] += panel_pitch;
    }
  }

  static HWY_FLATTEN void outer(const FoldArgs& args, const Param* params) {
    const LocalParams<kParams> local(params);
    int64_t row = 0;
    if constexpr (!kScaled || kHeavy) {
      for (; row + int64_t{kTileRows} <= args.row_count; row += kTileRows) {
        strip<kHeavy ? 1 : kTileRows, kHeavy ? kTileRows : 1, false>(args, row, local.values);
      }
    }
    for (; row < args.row_count; ++row) strip<1, 1, false>(args, row, local.values);
  }

  static HWY_FLATTEN void paired(const FoldArgs& args, const Param* params) {
    const LocalParams<kParams> local(params);
    strip<1, 1, true>(args, 0, local.values);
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
