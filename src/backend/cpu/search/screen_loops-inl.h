// The screen's arithmetic. Included once for each target, by loops-inl.h.

namespace lanefold::detail::cpu::HWY_NAMESPACE {

/// With kVnni, a query's codes have 8 bits. Without it they have 7, so that a sum of two products
/// fits 16 bits.
template <bool kVnni, bool kIsCoarse = false>
struct CodeProducts {
  using D = hn::ScalableTag<float>;
  using Words = hn::RebindToSigned<D>;
  using W = hn::Vec<Words>;
  static constexpr int64_t kLanes = hn::MaxLanes(D{});
  static constexpr int64_t kVectors = PanelEnd::kPoints / kLanes;
  static constexpr int kShiftBits = kVnni ? 7 : 6;

  /// Adds the products of each lane's four unsigned and four signed bytes.
  static HWY_INLINE W add_products(W sum, W query, W point) {
#if HWY_TARGET == HWY_AVX3
    if constexpr (kVnni) {
      // Not an intrinsic, which would need the whole loop compiled for VNNI.
      asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(query.raw), "v"(point.raw));
      return sum;
    }
    sum = hn::Add(sum, W{_mm512_madd_epi16(_mm512_maddubs_epi16(query.raw, point.raw),
                                           _mm512_set1_epi16(1))});
    asm("" : "+v"(sum.raw));
#elif HWY_TARGET == HWY_AVX2
    sum = hn::Add(sum, W{_mm256_madd_epi16(_mm256_maddubs_epi16(query.raw, point.raw),
                                           _mm256_set1_epi16(1))});
    asm("" : "+x"(sum.raw));  // Or GCC would compute many products ahead, and spill them.
#else
    for (int byte = 0; byte < 4; ++byte) {
      sum = hn::Add(sum, hn::Mul(hn::ShiftRight<24>(query), hn::ShiftRight<24>(point)));
      const hn::RebindToUnsigned<D> bits;
      query = hn::BitCast(Words{}, hn::ShiftLeft<8>(hn::BitCast(bits, query)));
      point = hn::BitCast(Words{}, hn::ShiftLeft<8>(hn::BitCast(bits, point)));
    }
#endif
    return sum;
  }

  template <bool kTests, int64_t kRows, int64_t kPanels>
  static HWY_INLINE void tile(const ScreenArgs& args, int64_t row, int64_t panel) {
    constexpr int64_t kRun = 4 * PanelEnd::kPoints;
    constexpr int64_t kWide = kPanels * kVectors;
    const int64_t pitch = (args.runs * kRun) + int64_t{sizeof(PanelEnd)};
    const auto vector = [&](int64_t v, int64_t offset) {
      return args.panels + ((panel + (v / kVectors)) * pitch) + (v % kVectors * 4 * kLanes) +
             offset;
    };
    const auto words = [&](int64_t v, int64_t offset) HWY_ATTR {
      return hn::Load(Words{}, reinterpret_cast<const int32_t*>(vector(v, offset)));
    };
    const auto floats = [&](int64_t v, int64_t member) HWY_ATTR {
      return hn::Load(D{}, reinterpret_cast<const float*>(vector(v, (args.runs * kRun) + member)));
    };
    // The processor's own prefetching reaches under half the memory's rate on these streams.
    const bool prefetches = row == 0 && args.next_panels != nullptr;
    const int64_t ahead = prefetches && panel + kPanels == args.panel_count
                              ? args.next_panels - vector(0, 0)
                              : kPanels * pitch;
    const auto prefetch = [&](int64_t run) HWY_ATTR {
      LANEFOLD_UNROLL for (int64_t p = 0; p < kPanels; ++p)
          __builtin_prefetch(vector(p * kVectors, (run * kRun) + ahead));
      asm volatile("");  // Or GCC drops the whole call, as having no effect.
    };
    for (int64_t run = args.runs; prefetches && run * kRun < pitch; ++run) prefetch(run);
    W sums[kRows * kWide];
    LANEFOLD_UNROLL for (int64_t i = 0; i < kRows * kWide; ++i) sums[i] =
        hn::Sub(hn::Set(Words{}, args.rows[row + (i / kWide)].offset),
                hn::ShiftLeft<kShiftBits>(words(i % kWide, args.runs * kRun)));
    if (kRows == 1 && args.products != nullptr) {
      const int32_t* const given =
          args.products + (row * ScreenArgs::kBlock) + (panel * PanelEnd::kPoints);
      LANEFOLD_UNROLL for (int64_t v = 0; v < kWide; ++v) sums[v] =
          hn::Add(sums[v], hn::LoadU(Words{}, given + (v * kLanes)));
    }
    for (int64_t run = 0; run < args.runs; ++run) {
      if (prefetches) prefetch(run);
      W points[kWide];
      LANEFOLD_UNROLL for (int64_t v = 0; v < kWide; ++v) points[v] = words(v, run * kRun);
      const auto add = [&](int64_t feature, auto codes_in) HWY_ATTR {
        LANEFOLD_UNROLL for (int64_t r = 0; r < kRows; ++r) {
          const auto four = read_at<int32_t>(bytes_of(args.rows[row + r].codes + feature));
          LANEFOLD_UNROLL for (int64_t v = 0; v < kWide; ++v) sums[(r * kWide) + v] =
              add_products(sums[(r * kWide) + v], hn::Set(Words{}, four), codes_in(points[v]));
        }
      };
      if constexpr (kIsCoarse) {
        const W halves = hn::Set(Words{}, ~0x0f0f0f0f);
        add(8 * run, [&](W both) HWY_ATTR { return hn::And(hn::ShiftLeft<4>(both), halves); });
        add((8 * run) + 4, [&](W both) HWY_ATTR { return hn::And(both, halves); });
      } else {
        add(4 * run, [](W codes) HWY_ATTR { return codes; });
      }
    }
    LANEFOLD_UNROLL for (int64_t r = 0; r < kRows; ++r) {
      const ScreenRow& query = args.rows[row + r];
      const int64_t first = ((row + r) * args.panel_count) + panel;
      [[maybe_unused]] uint64_t discarded = 0;
      LANEFOLD_UNROLL for (int64_t v = 0; v < kWide; ++v) {
        const auto product = hn::Mul(hn::ConvertTo(D{}, sums[(r * kWide) + v]),
                                     floats(v, offsetof(PanelEnd, steps)));
        auto value = hn::Mul(floats(v, offsetof(PanelEnd, bases)), hn::Set(D{}, query.per_base));
        value = hn::MulAdd(floats(v, offsetof(PanelEnd, remainders)),
                           hn::Set(D{}, query.per_remainder), value);
        value = hn::MulAdd(product, hn::Set(D{}, query.per_product), value);
        if constexpr (kTests) {
          discarded |= uint64_t{bits_of(D{}, hn::Gt(value, hn::Set(D{}, query.limit)))}
                       << (v * kLanes);
        } else {
          hn::StoreU(value, D{}, args.values + (first * PanelEnd::kPoints) + (v * kLanes));
        }
      }
      LANEFOLD_UNROLL for (int64_t p = 0; p < (kTests ? kPanels : 0); ++p) args.masks[first + p] =
          static_cast<uint16_t>(~discarded >> (p * PanelEnd::kPoints));
    }
  }

  template <bool kTests, int64_t kRows>
  static HWY_INLINE void strip(const ScreenArgs& args, int64_t row) {
    constexpr int64_t kPanels = kLanes == 16 ? 4 : kLanes == 8 && kRows == 1 ? 2 : 1;
    int64_t panel = 0;
    for (; panel + kPanels <= args.panel_count; panel += kPanels)
      tile<kTests, kRows, kPanels>(args, row, panel);
    for (; kPanels > 1 && panel < args.panel_count; ++panel)
      tile<kTests, kRows, 1>(args, row, panel);
  }

  template <bool kTests>
  static HWY_FLATTEN void run(const ScreenArgs& given) {
    const ScreenArgs args = given;
    if constexpr (kLanes >= 8 && !kIsCoarse) {
      if (args.row_count == ScreenArgs::kRows && args.products == nullptr)
        return strip<kTests, ScreenArgs::kRows>(args, 0);
    }
    for (int64_t row = 0; row < args.row_count; ++row) strip<kTests, 1>(args, row);
  }
};

// What `screen` would give, from the estimates for the same rows with no `per_remainder`.
inline void screen_estimates(const ScreenArgs& args) {
  const hn::ScalableTag<float> d;
  constexpr int64_t kLanes = hn::MaxLanes(hn::ScalableTag<float>{});
  const int64_t pitch = (4 * args.runs * PanelEnd::kPoints) + int64_t{sizeof(PanelEnd)};
  for (int64_t row = 0, at = 0; row < args.row_count; ++row) {
    const auto per_remainder = hn::Set(d, args.rows[row].per_remainder);
    const auto limit = hn::Set(d, args.rows[row].limit);
    for (int64_t panel = 0; panel < args.panel_count; ++panel, ++at) {
      const auto* const end =
          reinterpret_cast<const PanelEnd*>(args.panels + ((panel + 1) * pitch)) - 1;
      uint64_t discarded = 0;
      for (int64_t i = 0; i < PanelEnd::kPoints; i += kLanes) {
        const auto value = hn::MulAdd(hn::Load(d, end->remainders + i), per_remainder,
                                      hn::LoadU(d, args.values + (at * PanelEnd::kPoints) + i));
        discarded |= uint64_t{bits_of(d, hn::Gt(value, limit))} << i;
      }
      args.masks[at] = static_cast<uint16_t>(~discarded);
    }
  }
}

// The threshold is taken among the minima of interleaved groups, which are fewer to select from.
inline Marks mark_least(const float* values, int64_t panel_count, int64_t wanted) {
  const hn::ScalableTag<float> d;
  constexpr int64_t kLanes = hn::MaxLanes(hn::ScalableTag<float>{});
  const int64_t count = panel_count * PanelEnd::kPoints;
  const int64_t groups = std::min(round_up(4 * wanted, kLanes), count);
  HWY_ALIGN float minima[ScreenArgs::kBlock];
  for (int64_t group = 0; group < groups; group += kLanes) {
    auto least = hn::Set(d, INFINITY);
    for (int64_t i = group; i < count; i += groups) {
      const auto value = hn::LoadU(d, values + i);
      least = hn::IfThenElse(hn::Lt(value, least), value, least);  // Never NaN.
    }
    hn::Store(least, d, minima + group);
  }
  const auto last =
      hn::Set(d, Ranking<float>::kKernel(minima, groups, std::min(wanted, groups) - 1).key);
  Marks marks{};
  for (int64_t i = 0; i < count; i += kLanes)
    marks[i / 64] |= uint64_t{bits_of(d, hn::Le(hn::LoadU(d, values + i), last))} << (i % 64);
  return marks;
}

template <class T, bool kVnni>
struct Screening {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  static constexpr int64_t kLanes = hn::MaxLanes(D{});

  static HWY_INLINE auto total(auto d, auto vector) {
    return hn::GetLane(hn::SumOfLanes(d, vector));
  }

  // Calls `step(chain, x, y)` on all features. Several chains hide the latency of a sum.
  static HWY_INLINE void each(const T* x, const T* y, int64_t count, auto step) {
    int64_t i = 0;
    for (; i + (4 * kLanes) <= count; i += 4 * kLanes) {
      LANEFOLD_UNROLL for (int64_t chain = 0; chain < 4; ++chain)
          step(chain, hn::LoadU(D{}, x + i + (chain * kLanes)),
               hn::LoadU(D{}, y + i + (chain * kLanes)));
    }
    for (; i + kLanes <= count; i += kLanes) step(0, hn::LoadU(D{}, x + i), hn::LoadU(D{}, y + i));
    if (i < count && i > 0) {
      const auto seen = hn::FirstN(D{}, i + kLanes - count);
      step(1, hn::IfThenZeroElse(seen, hn::LoadU(D{}, x + count - kLanes)),
           hn::IfThenZeroElse(seen, hn::LoadU(D{}, y + count - kLanes)));
      return;
    }
    const auto first = hn::FirstN(D{}, 1);
    for (; i < count; ++i)
      step(1, hn::IfThenElseZero(first, hn::Set(D{}, x[i])),
           hn::IfThenElseZero(first, hn::Set(D{}, y[i])));
  }
  static HWY_INLINE T total(const V (&sums)[4]) {
    return total(D{}, hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3])));
  }

  static HWY_FLATTEN T differences(const T* x, const T* y, int64_t count) {
    const V zero = hn::Zero(D{});
    V sums[4] = {zero, zero, zero, zero};
    each(x, y, count, [&](int64_t chain, V a, V b) HWY_ATTR {
      sums[chain] = hn::MulAdd(hn::Sub(a, b), hn::Sub(a, b), sums[chain]);
    });
    return total(sums);
  }

  static HWY_FLATTEN std::array<T, 2> products(const T* x, const T* y, int64_t count) {
    const V zero = hn::Zero(D{});
    V mixed[4] = {zero, zero, zero, zero};
    V squares[4] = {zero, zero, zero, zero};
    each(x, y, count, [&](int64_t chain, V a, V b) HWY_ATTR {
      mixed[chain] = hn::MulAdd(a, b, mixed[chain]);
      squares[chain] = hn::MulAdd(b, b, squares[chain]);
    });
    return {total(mixed), total(squares)};
  }

  static HWY_FLATTEN float centred(const T* row, T factor, const T* centre, int64_t count,
                                   float* values) {
    const hn::ScalableTag<float> d;
    const int64_t padded = round_up(count, kMostLanes);
    for (int64_t i = 0; i < count; ++i)
      values[i] = static_cast<float>((row[i] * factor) - centre[i]);
    std::fill(values + count, values + padded, 0);
    auto top = hn::Set(d, 0x1p-40F);
    for (int64_t i = 0; i < padded; i += int64_t{hn::MaxLanes(d)})
      top = hn::Max(hn::Abs(hn::Load(d, values + i)), top);
    return hn::GetLane(hn::MaxOfLanes(d, top));
  }

  static HWY_FLATTEN Rounded round(const float* values, int64_t count, float step, int largest,
                                   int8_t* codes) {
    const hn::ScalableTag<float> d;
    const hn::RebindToSigned<decltype(d)> words;
    const hn::Rebind<int8_t, decltype(d)> bytes;
    constexpr int64_t kStep = hn::MaxLanes(hn::ScalableTag<float>{});
    const int64_t padded = round_up(count, kMostLanes);
    const auto inverse = hn::Set(d, 1 / step);
    const auto most = hn::Set(words, largest);
    auto sum = hn::Zero(words);
    auto squares = hn::Zero(words);
    auto remainder = hn::Zero(d);
    for (int64_t i = 0; i < padded; i += kStep) {
      const auto value = hn::Load(d, values + i);
      const auto code =
          hn::Min(hn::Max(hn::NearestInt(hn::Mul(value, inverse)), hn::Neg(most)), most);
      const auto rest = hn::NegMulAdd(hn::ConvertTo(d, code), hn::Set(d, step), value);
      remainder = hn::MulAdd(rest, rest, remainder);
      sum = hn::Add(sum, code);
      squares = hn::Add(squares, hn::Mul(code, code));
      hn::StoreU(hn::DemoteTo(bytes, code), bytes, codes + i);
    }
    return {step, total(words, sum), total(words, squares),
            step * static_cast<float>(largest) < 0x1p40F ? total(d, remainder) : NAN};
  }

  static constexpr ScreenLoops<T> kKernel = {&differences,
                                             &CentreScanning<T>::run,
                                             &products,
                                             &centred,
                                             &round,
                                             &turn_bytes,
                                             &multiply_bytes<CodeProducts<kVnni>>,
                                             &CodeProducts<kVnni>::template run<true>,
                                             &CodeProducts<kVnni, true>::template run<true>,
                                             &CodeProducts<kVnni>::template run<false>,
                                             &screen_estimates,
                                             &mark_least,
                                             1 << CodeProducts<kVnni>::kShiftBits};
};

}  // namespace lanefold::detail::cpu::HWY_NAMESPACE
