// The pairwise inner loop: a register tile of pairs, fed by packed panels.
// Included once for each target, by per_target-inl.h.

namespace lanefold::detail::cpu::HWY_NAMESPACE {

/// Up to this cost a loop's own instructions show beside the formula's, so it is unrolled. With
/// more registers the tiles are large enough to hide them.
inline constexpr size_t kUnrolledCost = HWY_TARGET == HWY_AVX2 ? 7 : 0;

template <class Step>
inline constexpr bool kAddsSquare = false;
template <class T, class A, class Sum>
inline constexpr bool kAddsSquare<expr::Node<op::MulAdd, T, A, A, Sum>> = true;

/// A map program from a sum to a result, and perhaps a flag, that runs on sums still in registers.
template <class Program>
struct Epilogue {
  static constexpr bool kExists = false;
  static constexpr bool kFlags = false;
};
template <class Inputs, class Params, class Value, class... Condition>
struct Epilogue<
    Program<Inputs, Params,
            expr::Node<op::Outputs, void, Value, expr::Node<op::Flag, void, Condition>...>>> {
  static constexpr bool kExists = true;
  static constexpr bool kFlags = sizeof...(Condition) != 0;

  template <class Sums>
  static HWY_INLINE Sums result(const Sums& sums, const Param* params) {
    return evaluate<Value>(bind(params, sums));
  }
  template <class Sums, size_t kCount>
  static HWY_INLINE bool flags([[maybe_unused]] const Sums (&sums)[kCount]) {
    return (holds_anywhere<Condition>(sums) || ...);
  }

 private:
  template <class Test, class Sums, size_t kCount>
  static HWY_INLINE bool holds_anywhere(const Sums (&sums)[kCount]) {
    auto any = evaluate<Test>(bind(nullptr, sums[0]));
    LANEFOLD_UNROLL for (size_t i = 1; i < kCount; ++i) any =
        apply_each<op::Or, TypeOf<Test>>(any, evaluate<Test>(bind(nullptr, sums[i])));
    return any_of(any);
  }
};

/// Step takes (sum, x, y, scale) and then kParams parameters. Merge is a map program, and so is
/// Finish unless it is void. A cell is one row against one panel.
template <class Step, size_t kParams, bool kScaled, class Merge, class Finish>
struct FoldLoop {
  using T = TypeOf<Step>;
  using End = Epilogue<Finish>;
  static constexpr size_t kLanes = kLanesOfWidth<sizeof(T)>;
  static constexpr int64_t kWidth = kLanes * kPanelVectors;
  static constexpr bool kTiled = kCost<Step> <= kHeavyCost && !kScaled;
  static constexpr int64_t kTileRows = kTiled ? kRegisters / 4 : 2;
  static constexpr int64_t kUnroll = kCost<Step> <= kUnrolledCost ? 4 : 1;
  // Two rows against two panels take fewer instructions than four against one, since an x86
  // subtraction can read the panel itself. They take more loads, which a mere square cannot hide.
  static constexpr bool kWide = kUnroll > 1 && kTiled && !kAddsSquare<Step>;

  static constexpr bool kNarrows = End::kExists && kAvxTarget && std::is_same_v<T, float>;

  using Cell = Pack<T, kLanes, kPanelVectors>;

  struct Place {
    int64_t row;
    int64_t panel;
  };

  template <bool kPaired>
  static HWY_INLINE const T* row_at(const FoldArgs& args, Place place) {
    return kPaired ? static_cast<const T*>(args.rows) + panel_offset(args, place.panel)
                   : static_cast<const T*>(args.rows) + (place.row * args.row_pitch) +
                         args.first_feature;
  }
  static HWY_INLINE int64_t panel_offset(const FoldArgs& args, int64_t panel) {
    return ((panel * args.panel_depth) + args.first_feature) * kWidth;
  }
  static HWY_INLINE int64_t offset_of(Place place, int64_t pitch) {
    return (place.row * pitch) + (place.panel * kWidth);
  }

  template <class Stored, size_t kPanels, size_t kCells>
  static HWY_INLINE void write_results(const FoldResults& results, Place first,
                                       const Cell (&distances)[kCells]) {
    using Narrowed =
        std::conditional_t<kIsHalf<Stored>, expr::Node<op::Cast, Stored, expr::Arg<0, T>>,
                           expr::Arg<0, T>>;
    constexpr int64_t kBytes = kWidth * sizeof(Stored);
    std::byte* row = results.data + (first.row * results.byte_pitch) + (first.panel * kBytes);
    LANEFOLD_UNROLL for (size_t c = 0; c < kCells; c += kPanels, row += results.byte_pitch) {
      // The hardware does not foresee a strip's first stores to each of its rows.
      fetch<kPanels * kBytes>(row, kTileRows * results.byte_pitch);
      LANEFOLD_UNROLL for (size_t p = 0; p < kPanels; ++p) {
        store(evaluate<Narrowed>(bind(nullptr, distances[c + p])),
              reinterpret_cast<Lane<Stored>*>(row + (p * kBytes)));
      }
    }
  }

  template <size_t kPanels, size_t kCells>
  static HWY_INLINE void finish(const FoldArgs& args, Place first, const Cell (&sums)[kCells],
                                const Param* params) {
    if (HWY_UNLIKELY(End::flags(sums))) {
      args.flagged->include({first.row, first.row + int64_t{kCells / kPanels}, first.panel * kWidth,
                             (first.panel + int64_t{kPanels}) * kWidth});
    }
    Cell distances[kCells];
    LANEFOLD_UNROLL for (size_t c = 0; c < kCells; ++c) distances[c] = End::result(sums[c], params);
    if constexpr (kNarrows) {
      if (args.results.dtype == DType::kFloat16)
        return write_results<Float16, kPanels>(args.results, first, distances);
      if (args.results.dtype == DType::kBFloat16)
        return write_results<BFloat16, kPanels>(args.results, first, distances);
    }
    write_results<T, kPanels>(args.results, first, distances);
  }

  // Stores rows of kPanels cells, of which `first` is the top left one.
  template <size_t kPanels, size_t kCells>
  static HWY_INLINE void write(const FoldArgs& args, Place first, const Cell (&sums)[kCells],
                               const Param* params) {
    if (End::kFlags || !End::kExists || args.results.data == nullptr) {
      T* row = static_cast<T*>(args.sums) + offset_of(first, args.sum_pitch);
      LANEFOLD_UNROLL for (size_t c = 0; c < kCells; c += kPanels, row += args.sum_pitch) {
        LANEFOLD_UNROLL for (size_t p = 0; p < kPanels; ++p) store(sums[c + p], row + (p * kWidth));
      }
    }
    if constexpr (End::kExists) {
      if (args.results.data != nullptr) finish<kPanels>(args, first, sums, params);
    }
  }

  // Folds in features [k, k + kSteps), and moves the panels on.
  template <int64_t kSteps, size_t kRows, size_t kPanels>
  static HWY_INLINE void advance(Cell* cells, const T* (&rows)[kRows], const T* (&panels)[kPanels],
                                 int64_t k, const Param* params) {
    LANEFOLD_UNROLL for (int64_t step = 0; step < kSteps; ++step) {
      LANEFOLD_UNROLL for (size_t r = 0; r < kRows; ++r) {
        const Cell x = splat<T, kLanes, kPanelVectors>(rows[r][k + step]);
        LANEFOLD_UNROLL for (size_t p = 0; p < kPanels; ++p) {
          if constexpr (kPanels > 1) read_anew(panels[p]);
          const Cell y = load<T, kLanes, kPanelVectors>(panels[p] + (step * kWidth));
          Cell& cell = cells[(r * kPanels) + p];
          cell = evaluate<Step>(in_order(bind(params, cell, x, y, /*unused scale*/ x)));
          keep_in_registers(cell);
        }
      }
    }
    LANEFOLD_UNROLL for (const T*& panel : panels) panel += kSteps * kWidth;
  }

  template <size_t kRows, size_t kPanels, int64_t kSteps>
  static HWY_INLINE void tile(const FoldArgs& args, Place first, const Param* params) {
    // The initial value is read from memory each time: in a register it would push a sum out.
    const T value = args.initial.as<T>();
    const T* start = &value;
    read_anew(start);
    const Cell initial = splat<T, kLanes, kPanelVectors>(*start);
    Cell cells[kRows * kPanels];
    const T* rows[kRows];
    const T* panels[kPanels];
    LANEFOLD_UNROLL for (Cell& cell : cells) cell = initial;
    LANEFOLD_UNROLL for (size_t r = 0; r < kRows; ++r) rows[r] =
        row_at<false>(args, first) + (static_cast<int64_t>(r) * args.row_pitch);
    LANEFOLD_UNROLL for (size_t p = 0; p < kPanels; ++p) panels[p] =
        static_cast<const T*>(args.panels) + panel_offset(args, first.panel + int64_t(p));

    int64_t k = 0;
    if constexpr (kSteps > 1) {
      for (; k + kSteps <= args.features; k += kSteps)
        advance<kSteps>(cells, rows, panels, k, params);
    }
    for (; k < args.features; ++k) advance<1>(cells, rows, panels, k, params);
    write<kPanels>(args, first, cells, params);
  }

  static HWY_INLINE void strip(const FoldArgs& args, int64_t row, const Param* params) {
    int64_t panel = 0;
    if constexpr (kWide) {
      for (; panel + 2 <= args.panel_count; panel += 2) {
        _Pragma("GCC unroll 1") for (int64_t half = row; half < row + kTileRows; half += 2)
            tile<2, 2, kUnroll>(args, {half, panel}, params);
      }
    }
    for (; panel < args.panel_count; ++panel)
      tile<kTileRows, 1, kWide ? 1 : kUnroll>(args, {row, panel}, params);
  }

  // Walks the cells from `first_row` on, wherever they lie, enough at once to hide the formula's
  // latency. The last cell stands in for any that are missing.
  template <bool kPaired>
  static HWY_INLINE void loose_cells(const FoldArgs& args, int64_t first_row, const Param* params) {
    constexpr size_t kCells = (kTiled ? 4 : 2) / (kPaired ? 2 : 1);
    constexpr size_t kVectors = kCells * kPanelVectors;
    constexpr size_t kGroupVectors = kTiled ? kPanelVectors : kVectors;
    using Group = Pack<T, kLanes, kGroupVectors>;
    const Tag<T, kLanes> d;
    const Group initial = splat<T, kLanes, kGroupVectors>(args.initial.as<T>());

    for (Place next{first_row, 0}; next.row < args.row_count && next.panel < args.panel_count;) {
      Place places[kCells];
      const T* rows[kCells];
      const T* panels[kCells];
      LANEFOLD_UNROLL for (size_t c = 0; c < kCells; ++c) {
        places[c] = c == 0 || next.panel < args.panel_count ? next : places[c - 1];
        rows[c] = row_at<kPaired>(args, places[c]);
        panels[c] = static_cast<const T*>(args.panels) + panel_offset(args, places[c].panel);
        if (++next.row == args.row_count) next = {first_row, next.panel + 1};
      }
      Group groups[kVectors / kGroupVectors];
      LANEFOLD_UNROLL for (Group& group : groups) group = initial;
      for (int64_t k = 0; k < args.features; ++k) {
        LANEFOLD_UNROLL for (size_t g = 0; g < kVectors / kGroupVectors; ++g) {
          Group x;
          Group y;
          Group scale = initial;
          LANEFOLD_UNROLL for (size_t v = 0; v < kGroupVectors; ++v) {
            const size_t c = ((g * kGroupVectors) + v) / kPanelVectors;
            const size_t lane = v % kPanelVectors * kLanes;
            x.v[v] = kPaired ? hn::LoadU(d, rows[c] + (k * kWidth) + lane) : hn::Set(d, rows[c][k]);
            y.v[v] = hn::LoadU(d, panels[c] + (k * kWidth) + lane);
            if constexpr (kScaled) {
              scale.v[v] = hn::LoadU(d, static_cast<const T*>(args.scales) +
                                            offset_of(places[c], args.sum_pitch) + lane);
            }
          }
          groups[g] = evaluate<Step>(bind(params, groups[g], x, y, scale));
          keep_in_registers(groups[g]);
        }
      }
      LANEFOLD_UNROLL for (size_t c = 0; c < kCells; ++c) {
        Cell cell[1];
        LANEFOLD_UNROLL for (size_t v = 0, at = c * kPanelVectors; v < kPanelVectors; ++v, ++at)
            cell[0]
                .v[v] = groups[at / kGroupVectors].v[at % kGroupVectors];
        write<1>(args, places[c], cell, params);
      }
    }
  }

  // The arguments are copied, or every store of a vector might change them.
  static HWY_FLATTEN void outer(const FoldArgs& given, const Param* params, Context /*unused*/) {
    const FoldArgs args = given;
    const LocalParams<kParams> local(params);
    int64_t row = 0;
    if constexpr (kTiled) {
      for (; row + kTileRows <= args.row_count; row += kTileRows) strip(args, row, local.values);
    }
    loose_cells<false>(args, row, local.values);
  }

  static HWY_FLATTEN void paired(const FoldArgs& given, const Param* params, Context /*unused*/) {
    FoldArgs args = given;
    args.row_count = 1;
    args.results = {};
    const LocalParams<kParams> local(params);
    loose_cells<true>(args, 0, local.values);
  }

  static constexpr DistanceKernel kKernel = {.outer = {&outer},
                                             .paired = {&paired},
                                             .merge = MapLoop<Merge>::kKernel,
                                             .initial = {},
                                             .finishes = End::kExists,
                                             .narrows = kNarrows,
                                             .lanes = kLanes,
                                             .tile_rows = kTileRows,
                                             .cost = kCost<Step>};
};

}  // namespace lanefold::detail::cpu::HWY_NAMESPACE
