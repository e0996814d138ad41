// The inner loop of the pairwise backward pass, which feeds both gradients from one difference.
// Included once for each target, by per_target-inl.h.

namespace lanefold::detail::cpu::HWY_NAMESPACE {

template <class Term>
struct Terms : Evaluator<Term> {};

#if HWY_TARGET == HWY_AVX3
template <class A, class B>
using FlippedSign =
    expr::Node<op::BitCast, float,
               expr::Node<op::Xor, uint32_t, expr::Node<op::BitCast, uint32_t, A>,
                          expr::Node<op::And, uint32_t, expr::Node<op::BitCast, uint32_t, B>,
                                     expr::Constant<uint32_t, kSignBit<float>>>>>;

// The terms of p = 1 and inf: a test and one masked instruction, where compilers make three.
template <class Test, class Left, class Right, class A, class B>
  requires(std::is_same_v<Test, op::Equal> || std::is_same_v<Test, op::Less>)
struct Terms<expr::Node<op::Where, float, expr::Node<Test, Mask<float>, Left, Right>,
                        expr::Constant<float, 0>, FlippedSign<A, B>>> {
  template <class S>
  static HWY_INLINE PackOf<A, S> run(const S& scope) {
    constexpr int kFails = std::is_same_v<Test, op::Equal> ? _CMP_NEQ_UQ : _CMP_NLT_UQ;
    constexpr int kAndThenXor = (0xF0 & 0xCC) ^ 0xAA;  // A truth table.
    const auto left = evaluate<Left>(scope);
    const auto right = evaluate<Right>(scope);
    const auto signs = evaluate<B>(scope);
    auto terms = evaluate<A>(scope);
    LANEFOLD_UNROLL for (size_t u = 0; u < S::kVectors; ++u) {
      terms.v[u].raw = _mm512_castsi512_ps(_mm512_maskz_ternarylogic_epi32(
          _mm512_cmp_ps_mask(left.v[u].raw, right.v[u].raw, kFails),
          _mm512_castps_si512(signs.v[u].raw), _mm512_set1_epi32(INT32_MIN),
          _mm512_castps_si512(terms.v[u].raw), kAndThenXor));
    }
    return terms;
  }
};
#endif

// Adds a term to each row's sum and takes them all from the column's.
template <class Term>
struct Spread {
  template <class S, class V>
  static HWY_INLINE void run(const S& scope, PackOf<Term, S>& row_sums, V& column_sum) {
    const auto terms = Terms<Term>::run(scope);
    LANEFOLD_UNROLL for (size_t u = 0; u < S::kVectors; ++u) {
      row_sums.v[u] = hn::Add(row_sums.v[u], terms.v[u]);
      column_sum = hn::Sub(column_sum, terms.v[u]);
    }
  }
};
// A term that ends in a product fuses it into both sums.
template <class T, class A, class B>
struct Spread<expr::Node<op::Mul, T, A, B>> {
  template <class S, class V>
  static HWY_INLINE void run(const S& scope, PackOf<A, S>& row_sums, V& column_sum) {
    const auto a = evaluate<A>(scope);
    const auto b = evaluate<B>(scope);
    LANEFOLD_UNROLL for (size_t u = 0; u < S::kVectors; ++u) {
      row_sums.v[u] = hn::MulAdd(a.v[u], b.v[u], row_sums.v[u]);
      column_sum = hn::NegMulAdd(a.v[u], b.v[u], column_sum);
    }
  }
};

#if HWY_TARGET == HWY_AVX3
// One instruction looks up a difference's sign by its class, which leaves two multiply-adds.
template <>
struct Spread<SignTerm> {
  template <class S, class V>
  static HWY_INLINE void run(const S& scope, PackOf<SignTerm, S>& row_sums, V& column_sum) {
    // From the left: positive, negative, infinity, -infinity, 1, zero, and two kinds of NaN.
    const __m512i signs = _mm512_set1_epi32(static_cast<int>(0xA9A9A8AA));
    const auto d =
        evaluate<expr::Node<op::Sub, float, expr::Arg<0, float>, expr::Arg<1, float>>>(scope);
    const auto weights = evaluate<expr::Arg<2, float>>(scope);
    LANEFOLD_UNROLL for (size_t u = 0; u < S::kVectors; ++u) {
      const V sign{_mm512_fixupimm_ps(d.v[u].raw, d.v[u].raw, signs, 0)};
      row_sums.v[u] = hn::MulAdd(sign, weights.v[u], row_sums.v[u]);
      column_sum = hn::NegMulAdd(sign, weights.v[u], column_sum);
    }
  }
};
#elif HWY_TARGET == HWY_AVX2
// One integer instruction turns 2 into -2 or 0 by the sign of a difference, where a test and a flip
// take four. Adding 0 to x, which is done once for all columns, keeps the difference from being -0.
template <>
struct Spread<SignTerm> {
  /// The sums come out twice as large.
  static constexpr bool kDoubles = true;

  template <class S, class V>
  static HWY_INLINE void run(const S& scope, PackOf<SignTerm, S>& row_sums, V& column_sum) {
    using X = expr::Node<op::Add, float, expr::Arg<0, float>, expr::Constant<float, 0>>;
    const auto d = evaluate<expr::Node<op::Sub, float, X, expr::Arg<1, float>>>(scope);
    const auto weights = evaluate<expr::Arg<2, float>>(scope);
    LANEFOLD_UNROLL for (size_t u = 0; u < S::kVectors; ++u) {
      const V twice{_mm256_castsi256_ps(_mm256_sign_epi32(_mm256_castps_si256(_mm256_set1_ps(2)),
                                                          _mm256_castps_si256(d.v[u].raw)))};
      row_sums.v[u] = hn::MulAdd(twice, weights.v[u], row_sums.v[u]);
      column_sum = hn::NegMulAdd(twice, weights.v[u], column_sum);
    }
  }
};
#endif

/// For a term that is 0 wherever a magnitude is below a limit, as it is at p = inf for all but one
/// feature of a pair: a value whose sign bit is set there. The limit must be 0 or more. Subtracting
/// the bits takes two thirds of the time of comparing.
template <class Term>
struct Shortfall {
  using Type = void;
};
template <class T, class Value, class Limit, class Otherwise>
struct Shortfall<
    expr::Node<op::Where, T, expr::Node<op::Less, Mask<T>, expr::Node<op::Abs, T, Value>, Limit>,
               expr::Constant<T, 0>, Otherwise>> {
  using Type = decltype(expr::bit_cast<T>(bits(abs(Value{})) - bits(Limit{})));
};

/// Term takes (x, y), then kWeights values of the pair, then kParams parameters.
template <class Term, size_t kWeights, size_t kParams>
struct GradientLoop {
  using T = TypeOf<Term>;
  using Short = typename Shortfall<Term>::Type;
  static constexpr size_t kLanes = kLanesOfWidth<sizeof(T)>;
  static constexpr bool kHeavy = kCost<Term> > kHeavyCost;
  static constexpr bool kDoubles = requires { Spread<Term>::kDoubles; };
  static constexpr int64_t kVector = kLanes;
  static constexpr int64_t kSteps = 4;

  template <bool kAcrossFeatures, size_t U>
  static HWY_INLINE Pack<T, kLanes, U> read_weights(const T* first, int64_t pitch) {
    const Tag<T, kLanes> d;
    Pack<T, kLanes, U> pack;
    LANEFOLD_UNROLL for (size_t u = 0; u < U; ++u) {
      pack.v[u] =
          kAcrossFeatures ? hn::Set(d, first[u * pitch]) : hn::LoadU(d, first + (u * pitch));
    }
    return pack;
  }

  template <bool kAcrossFeatures, size_t kGroups, size_t U, class... Weights>
  static HWY_INLINE void add_column(const Pack<T, kLanes, U> (&x)[kGroups],
                                    Pack<T, kLanes, U> (&sums)[kGroups], const T* column,
                                    T* column_sums, int64_t pitch, const Param* params,
                                    Weights... weights) {
    const Tag<T, kLanes> d;
    const auto y = repeat<T, kLanes, U>(hn::LoadU(d, column));
    auto column_sum = kDoubles ? hn::Zero(d) : hn::LoadU(d, column_sums);
    LANEFOLD_UNROLL for (size_t g = 0; g < kGroups; ++g) {
      Spread<Term>::run(bind(params, x[g], y,
                             read_weights<kAcrossFeatures, U>(weights + (g * U * pitch), pitch)...),
                        sums[g], column_sum);
      if constexpr (!kHeavy) issue_now(sums[g]);
    }
    if constexpr (kDoubles)
      column_sum = hn::MulAdd(column_sum, hn::Set(d, T{0.5}), hn::LoadU(d, column_sums));
    hn::StoreU(column_sum, d, column_sums);
  }

  template <size_t kGroups, size_t U, class... Weights>
  static HWY_INLINE bool has_terms(const Pack<T, kLanes, U> (&x)[kGroups], const T* column,
                                   int64_t pitch, const Param* params, Weights... weights) {
    const Tag<T, kLanes> d;
    const auto y = repeat<T, kLanes, U>(hn::LoadU(d, column));
    auto signs = hn::SignBit(d);
    LANEFOLD_UNROLL for (size_t g = 0; g < kGroups; ++g) {
      const auto shortfall = evaluate<Short>(
          bind(params, x[g], y, read_weights<true, U>(weights + (g * U * pitch), pitch)...));
      LANEFOLD_UNROLL for (size_t u = 0; u < U; ++u) signs = hn::And(signs, shortfall.v[u]);
    }
    const Tag<Bits<T>, kLanes> words;
    return !hn::AllFalse(words, hn::Eq(hn::BitCast(words, signs), hn::Zero(words)));
  }

  // One slab against kGroups * U rows. The U rows of a group are evaluated together. With kSifts it
  // first lists the columns that have any terms. Returns the number of columns that it added.
  template <bool kAcrossFeatures, bool kSifts, size_t kGroups, size_t U, size_t... kPlane>
  static HWY_INLINE int64_t tile(const GradientArgs& args, int64_t slab, int64_t first_row,
                                 const Param* params, std::index_sequence<kPlane...> /*planes*/) {
    const Tag<T, kLanes> d;
    constexpr int64_t kDepth = kAcrossFeatures ? kLanes : 1;
    Pack<T, kLanes, U> x[kGroups];
    Pack<T, kLanes, U> sums[kGroups];
    const T* from =
        static_cast<const T*>(args.rows) + (first_row * args.row_pitch) + (slab * kDepth);
    LANEFOLD_UNROLL for (size_t r = 0; r < kGroups * U; ++r, from += args.row_pitch) {
      x[r / U].v[r % U] = kAcrossFeatures ? hn::LoadU(d, from) : hn::Set(d, *from);
      sums[r / U].v[r % U] = hn::Zero(d);
    }

    const int64_t pitch = args.weight_pitch;
    const int64_t plane = args.weight_plane;
    const T* weights = static_cast<const T*>(args.weights) + (first_row * pitch);
    const T* columns = static_cast<const T*>(args.slabs) + (slab * args.slab_pitch);
    T* column_sums = static_cast<T*>(args.slab_sums) + (slab * args.slab_pitch);
    int64_t at = 0;
    // The last column is in the lowest bit.
    [[maybe_unused]] uint64_t earlier = 0;
    [[maybe_unused]] uint64_t later = 0;
    const auto add_columns_up_to = [&](int64_t end) HWY_ATTR {
      if constexpr (kSifts) {
        for (; at < end; at += kLanes, ++weights) {
          earlier = (earlier << 1) | (later >> 63);
          later =
              (later << 1) |
              (has_terms(x, columns + at, pitch, params, (weights + (kPlane * plane))...) ? 1 : 0);
        }
      } else if constexpr (kAcrossFeatures && kGroups > 1 &&
                           (kDoubles || kCost<Term> <= kUnrolledCost)) {
        for (; at + (kSteps * kVector) <= end; at += kSteps * kVector, weights += kSteps) {
          LANEFOLD_UNROLL for (int64_t step = 0; step < kSteps; ++step) {
            add_column<kAcrossFeatures>(x, sums, columns + at + (step * kVector),
                                        column_sums + at + (step * kVector), pitch, params,
                                        (weights + (kPlane * plane) + step)...);
          }
        }
      }
      for (; at < end; at += kLanes, weights += kLanes / kDepth) {
        add_column<kAcrossFeatures>(x, sums, columns + at, column_sums + at, pitch, params,
                                    (weights + (kPlane * plane))...);
      }
    };
    if constexpr (kAcrossFeatures) {
      // Fetching for more than four rows at once would stall, so they take turns between the
      // columns.
      constexpr int64_t kRows = kGroups * U;
      constexpr int64_t kTurns = kRows > 4 ? kRows : 1;
      const int64_t share = (args.columns + kTurns - 1) / kTurns;
      _Pragma("GCC unroll 1") for (int64_t turn = 0; turn < kTurns; ++turn) {
        for (int64_t row = turn; row < kRows; row += kTurns)
          fetch_for_row(args, slab, first_row + row);
        add_columns_up_to(HWY_MIN((turn + 1) * share, args.columns) * kDepth);
      }
    } else {
      add_columns_up_to(args.columns);
    }
    int64_t count = kSifts ? 0 : args.columns;
    for (; kSifts && (earlier | later) != 0; ++count) {
      const int64_t back =
          earlier != 0 ? 128 - std::countl_zero(earlier) : 64 - std::countl_zero(later);
      later ^= earlier != 0 ? 0 : uint64_t{1} << ((back - 1) & 63);
      earlier &= ~(uint64_t{1} << ((back - 1) & 63));
      add_column<kAcrossFeatures>(x, sums, columns + at - (back * kVector),
                                  column_sums + at - (back * kVector), pitch, params,
                                  (weights + (kPlane * plane) - back)...);
    }

    int64_t place = (first_row * args.row_sums.pitch) + (slab * kDepth);
    LANEFOLD_UNROLL for (size_t r = 0; r < kGroups * U; ++r, place += args.row_sums.pitch) {
      T* const to = static_cast<T*>(args.row_sums.high) + place;
      auto sum = sums[r / U].v[r % U];
      if constexpr (kDoubles) sum = hn::Mul(sum, hn::Set(d, T{0.5}));
      if constexpr (kAcrossFeatures)
        add_to_row(args.row_sums, place, sum);
      else
        *to = (args.row_sums.fresh ? 0 : *to) + hn::GetLane(hn::SumOfLanes(d, sum));
    }
    return count;
  }

  static HWY_INLINE void add_to_row(const RowSums& sums, int64_t place, Register<T, kLanes> value) {
    const Tag<T, kLanes> d;
    T* const high = static_cast<T*>(sums.high) + place;
    const auto before = sums.fresh ? hn::Zero(d) : hn::LoadU(d, high);
    const auto sum = sums.fresh ? value : hn::Add(before, value);
    hn::StoreU(sum, d, high);
    if (sums.low == nullptr) return;
    T* const low = static_cast<T*>(sums.low) + place;
    using Error = decltype(rounded_away(expr::Arg<0, T>{}, expr::Arg<1, T>{}, expr::Arg<2, T>{}));
    using One = Pack<T, kLanes, 1>;
    const One error = evaluate<Error>(bind(nullptr, One{{before}}, One{{value}}, One{{sum}}));
    hn::StoreU(sums.fresh ? before : hn::Add(hn::LoadU(d, low), error.v[0]), d, low);
  }

  // Fetches a row's sums, its features in the next slab or else the next strip, and a cache line of
  // the next strip's gradient and distances.
  static HWY_INLINE void fetch_for_row(const GradientArgs& args, int64_t slab, int64_t row) {
    constexpr int64_t kSize = sizeof(T);
    const int64_t next =
        slab + 1 < args.slab_count ? (slab + 1) * kVector : args.row_count * args.row_pitch;
    fetch<1>(args.rows, ((row * args.row_pitch) + next + kVector - 1) * kSize);
    const int64_t place = ((row * args.row_sums.pitch) + (slab * kVector)) * kSize;
    fetch<1>(args.row_sums.high, place);
    if (args.row_sums.low != nullptr) fetch<1>(args.row_sums.low, place);
    if (slab * 64 >= (args.columns * kSize) + 64) return;
    for (const auto& [data, pitch] : args.upcoming) {
      if (data != nullptr) fetch<1>(data, ((args.row_count + row) * pitch) + (slab * 64));
    }
  }

  template <bool kAcrossFeatures>
  static HWY_FLATTEN void run(const GradientArgs& given, const Param* params, Context /*unused*/) {
    constexpr size_t kGroups = kHeavy ? 1 : kRegisters / 4;
    constexpr size_t kTogether = kHeavy ? 4 : 1;
    constexpr int64_t kRows = kGroups * kTogether;
    constexpr std::make_index_sequence<kWeights> kPlanes;
    const GradientArgs args = given;
    const LocalParams<kParams> local(params);
    [[maybe_unused]] bool sifts = args.slab_count > kRows && args.columns <= kSumBlock;
    for (int64_t slab = 0; slab < args.slab_count; ++slab) {
      int64_t row = 0;
      for (; row + kRows <= args.row_count; row += kRows) {
        if constexpr (kAcrossFeatures && !std::is_void_v<Short>) {
          if (sifts) {
            // Few features, or many ties, leave too many columns for the test to pay.
            sifts =
                2 * tile<true, true, kGroups, kTogether>(args, slab, row, local.values, kPlanes) <
                args.columns;
            continue;
          }
        }
        tile<kAcrossFeatures, false, kGroups, kTogether>(args, slab, row, local.values, kPlanes);
      }
      for (; row < args.row_count; ++row)
        tile<kAcrossFeatures, false, 1, 1>(args, slab, row, local.values, kPlanes);
    }
  }

  static constexpr GradientKernel kKernel = {.across_features = {&run<true>},
                                             .across_pairs = {&run<false>},
                                             .weights = kWeights,
                                             .cost = kCost<Term>};
};

}  // namespace lanefold::detail::cpu::HWY_NAMESPACE
