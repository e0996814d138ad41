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

/// Term takes (x, y), then kWeights values of the pair, then kParams parameters.
template <class Term, size_t kWeights, size_t kParams>
struct GradientLoop {
  using T = TypeOf<Term>;
  static constexpr size_t kLanes = kLanesOfWidth<sizeof(T)>;
  static constexpr bool kHeavy = kCost<Term> > kHeavyCost;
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
    auto column_sum = hn::LoadU(d, column_sums);
    LANEFOLD_UNROLL for (size_t g = 0; g < kGroups; ++g) {
      Spread<Term>::run(bind(params, x[g], y,
                             read_weights<kAcrossFeatures, U>(weights + (g * U * pitch), pitch)...),
                        sums[g], column_sum);
      if constexpr (!kHeavy) issue_now(sums[g]);
    }
    hn::StoreU(column_sum, d, column_sums);
  }

  // One slab against kGroups * U rows. The U rows of a group are evaluated together.
  template <bool kAcrossFeatures, size_t kGroups, size_t U, size_t... kPlane>
  static HWY_INLINE void tile(const GradientArgs& args, int64_t slab, int64_t first_row,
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
    const int64_t end = args.columns * kDepth;
    const T* weights = static_cast<const T*>(args.weights) + (first_row * pitch);
    const T* columns = static_cast<const T*>(args.slabs) + (slab * args.slab_pitch);
    T* column_sums = static_cast<T*>(args.slab_sums) + (slab * args.slab_pitch);
    int64_t at = 0;
    if constexpr (kAcrossFeatures && kGroups > 1 && kCost<Term> <= kUnrolledCost) {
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

    T* to = static_cast<T*>(args.row_sums) + (first_row * args.row_sum_pitch) + (slab * kDepth);
    LANEFOLD_UNROLL for (size_t r = 0; r < kGroups * U; ++r, to += args.row_sum_pitch) {
      const auto sum = sums[r / U].v[r % U];
      if constexpr (kAcrossFeatures)
        hn::StoreU(args.fresh ? sum : hn::Add(hn::LoadU(d, to), sum), d, to);
      else
        *to = (args.fresh ? 0 : *to) + hn::GetLane(hn::SumOfLanes(d, sum));
    }
  }

  // Fetches the next strip's gradient and distances ahead, one cache line of each row for each
  // slab, so that the wait for memory is spread over the arithmetic.
  template <int64_t kRows>
  static HWY_INLINE void fetch_upcoming(const GradientArgs& args, int64_t slab, int64_t first_row) {
    if (slab * 64 >= (args.columns * int64_t{sizeof(T)}) + 64) return;
    for (const auto& [data, pitch] : args.upcoming) {
      if (data == nullptr) continue;
      LANEFOLD_UNROLL for (int64_t row = 0; row < kRows; ++row)
          fetch<1>(data, ((args.row_count + first_row + row) * pitch) + (slab * 64));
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
    for (int64_t slab = 0; slab < args.slab_count; ++slab) {
      int64_t row = 0;
      for (; row + kRows <= args.row_count; row += kRows) {
        if constexpr (kAcrossFeatures) fetch_upcoming<kRows>(args, slab, row);
        tile<kAcrossFeatures, kGroups, kTogether>(args, slab, row, local.values, kPlanes);
      }
      for (; row < args.row_count; ++row)
        tile<kAcrossFeatures, 1, 1>(args, slab, row, local.values, kPlanes);
    }
  }

  static constexpr GradientKernel kKernel = {.across_features = {&run<true>},
                                             .across_pairs = {&run<false>},
                                             .weights = kWeights,
                                             .cost = kCost<Term>};
};

}  // namespace lanefold::detail::cpu::HWY_NAMESPACE
