// The norms as CUDA kernels. Several files share the work of compiling them.
#pragma once

#include "backend/cuda/pairwise/gradient_kernel.h"
#include "lanefold/ops/compile_cuda.h"
#include "metrics/minkowski/formulas.h"

namespace lanefold::detail::cuda {

template <class Norm, class T, class Finisher = Unchanged, class Redo = void>
using MetricOf =
    Metric<expr::Constant<T, 0>, TraceStep<PlainStep<Norm>, T>, kPowerParams,
           TraceProgram<MergeOf<Norm>, List<T, T>>, TraceWithPower<Finisher, T, 1>, Redo>;

template <class Norm, class T>
constexpr auto metric_of() {
  if constexpr (Norm::kHasRoot) {
    return MetricOf<Norm, T, Finish<Norm>,
                    Rescaling<TraceWithPower<Finish<void>, T, 1>, TraceStep<PlainStep<MaxNorm>, T>,
                              TraceWithPower<Settle, T, 3>, TraceStep<ScaledStep<Norm>, T>,
                              TraceWithPower<Rescale<Norm, true>, T, 4>,
                              TraceWithPower<RescaleWithoutRoot<Norm>, T, 4>>>{};
  } else {
    return MetricOf<Norm, T>{};
  }
}

// A term that ends in a product is fused into its sum.
template <class Term>
struct AddTerm {
  template <class T, class S>
  static LANEFOLD_DEVICE T run(T sum, const S& scope) {
    return sum + evaluate<Term>(scope);
  }
};
template <class T, class A, class B>
struct AddTerm<expr::Node<op::Mul, T, A, B>> {
  template <class S>
  static LANEFOLD_DEVICE T run(T sum, const S& scope) {
    return scalar::apply<op::Fma, T>(evaluate<A>(scope), evaluate<B>(scope), sum);
  }
};

// One that may be zero is added only where it is not.
template <class T, class Condition, class Otherwise>
struct AddTerm<expr::Node<op::Where, T, Condition, expr::Constant<T, 0>, Otherwise>> {
  template <class S>
  static LANEFOLD_DEVICE T run(T sum, const S& scope) {
    const T with_term = AddTerm<Otherwise>::run(sum, scope);
    return evaluate<Condition>(scope) ? sum : with_term;
  }
};

/// What GradientKernel needs of a norm.
template <class Norm, class Real>
struct NormTerms {
  using T = Real;
  using Term = TraceTerm<Norm, T>;
  static constexpr int kWeights = Norm::kWeights;
  static constexpr int kCost = detail::kCost<Term>;
  /// The general norm serves every pair. Whole p leave it those whose weight cannot be held.
  static constexpr bool kRepairs = std::is_same_v<Norm, GeneralNorm>;
  static constexpr bool kRaisesFlags = Norm::kHasRoot && !kRepairs;
  using PairWeights = Values<T, kWeights>;

  static LANEFOLD_DEVICE bool needs_distance(const PairArgs& args) {
    return std::is_same_v<Norm, MaxNorm> || (Norm::kHasRoot && args.root);
  }

  /// A retry scales the general term through its power, and the others through `g`.
  static LANEFOLD_DEVICE void scale_params(const GradientArgs& args, bool retry, Param* params) {
    LANEFOLD_UNROLL_ALL for (size_t i = 0; i < kPowerParams; ++i) params[i] = args.term_params[i];
    static_assert(kRetryScale == 0x1p-40);
    if (retry) params[kPowerParams - 1].real -= 40;
  }

  /// Returns whether it had to leave the pair out. `find_pair()` gives its rows.
  template <class FindPair>
  static LANEFOLD_DEVICE bool weigh(const GradientArgs& args, T g, T distance, bool retry,
                                    PairWeights& weights, [[maybe_unused]] FindPair find_pair) {
    constexpr T kScale = kRetryScale;
    constexpr T kSmallest = kSmallestNormal<T> / kScale;
    const bool lost = retry && g != 0 && g < kSmallest && -g < kSmallest;
    if (retry && !kRepairs) g *= kScale;
    bool flagged = false;
    if constexpr (!std::is_same_v<Norm, L1Norm>) {
      if (needs_distance(args))
        flagged = unpack<TraceProgram<Weights<Norm>, List<T, T>>>(cuda::bind(nullptr, g, distance),
                                                                  weights);
    }
    if constexpr (!std::is_same_v<Norm, MaxNorm>) {
      if (!needs_distance(args))
        flagged = unpack<TraceProgram<WeightsWithoutRoot<Norm>, List<T>>>(cuda::bind(nullptr, g),
                                                                          weights);
    }
    if constexpr (kRepairs) {
      if (flagged) weights = weights_beyond_range(args, find_pair(), g, distance);
    }
    return flagged || lost;
  }

  static LANEFOLD_DEVICE T add_term(const Param* params, T sum, T x, T y,
                                    const PairWeights& weights) {
    const T with_term = AddTerm<Term>::run(
        sum, Binder<T, T, Several<T, kWeights>>::scope(params, {x}, {y}, weights));
    return Norm::kZeroWeightAddsZero || weights.at[0] != 0 ? with_term : sum;
  }

 private:
  // Takes the weights from a program's outputs, and returns its flag if it has one.
  template <class Traced, class S>
  static LANEFOLD_DEVICE bool unpack(const S& scope, PairWeights& weights) {
    const auto outputs = evaluate<Traced>(scope);
    memcpy(&weights, &outputs, sizeof weights);
    if constexpr (sizeof outputs > sizeof weights)
      return slot<kWeights>(outputs);
    else
      return false;
  }

  // For a distance that is subnormal or infinite: its logarithm is found from the pair's rows.
  // The norm below 2 is the careful one, and is right for any p.
  static LANEFOLD_DEVICE PairWeights weights_beyond_range(const GradientArgs& args,
                                                          const Pair& pair, T g, T distance) {
    using M = MetricParts<decltype(metric_of<BelowTwoNorm, T>())>;
    T scale = M::Norm::largest_difference(args, pair);
    if (!is_finite(scale)) return {{g, 0, scale * 0}};
    // Below 1 the sum itself is far inside the range, and dividing could lose terms that matter.
    const T largest = scale;
    if (args.p < 1 && distance > 1) scale = 1;
    T sum = 0;
    LANEFOLD_UNROLL_BY(1) for (;; scale = largest) {
      sum = M::Norm::scaled_sum(args, pair, 0, M::blocks(args), scale);
      if (is_finite(sum) || scale == largest) break;
    }
    int exponent = 0;
    const double remainder =
        (log2(double{sum}) / args.p) + log2(2 * frexp(double{scale}, &exponent));
    const double whole = nearbyint(remainder);
    return {{g, static_cast<T>(whole + exponent - 1), static_cast<T>(remainder - whole)}};
  }
};

template <class T, class... Norm>
bool attach_distances(List<Norm...> /*norms*/) {
  ((compiled_norm<Norm, T> = kernels_for(metric_of<Norm, T>())), ...);
  return true;
}

template <class T, class Norm>
constexpr GradientKernels gradient_kernels_of() {
  using Own = std::conditional_t<std::is_base_of_v<GeneralNorm, Norm>, GeneralNorm, Norm>;
  GradientKernels kernels{
      kKernelOf<GradientKernel<NormTerms<Own, T>>>, {}, kKernelOf<CloseKernel<T>>};
  if constexpr (NormTerms<Own, T>::kRaisesFlags)
    kernels.general = kKernelOf<GradientKernel<NormTerms<GeneralNorm, T>>>;
  return kernels;
}

template <class T, class... Norm>
bool attach_gradients(List<Norm...> /*norms*/) {
  ((compiled_gradient<Norm, T> = gradient_kernels_of<T, Norm>()), ...);
  return true;
}

using CommonNorms = List<L1Norm, WholeNorm<2>, WholeNorm<3>, MaxNorm>;
using OtherNorms = List<WholeNorm<4>, WholeNorm<5>, WholeNorm<6>, BelowTwoNorm, AboveTwoNorm>;

}  // namespace lanefold::detail::cuda
