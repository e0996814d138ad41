// A Slope's parts on one thread's values.
#pragma once

#include "lanefold/detail/core/long_sum.h"
#include "lanefold/detail/cuda/metric.h"

namespace lanefold::detail::cuda {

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

// A term that a condition sets to zero is added only where the condition fails.
template <class T, class Condition, class Otherwise>
struct AddTerm<expr::Node<op::Where, T, Condition, expr::Constant<T, 0>, Otherwise>> {
  template <class S>
  static LANEFOLD_DEVICE T run(T sum, const S& scope) {
    const T with_term = AddTerm<Otherwise>::run(sum, scope);
    return evaluate<Condition>(scope) ? sum : with_term;
  }
};

template <class Request>
struct SlopeParts;

template <class Term, size_t kCount, size_t kParams, class Weights, class PlainWeights,
          class Careful, class Repairer>
struct SlopeParts<Slope<Term, kCount, kParams, Weights, PlainWeights, Careful, Repairer>> {
  using T = TypeOf<Term>;
  static constexpr int kWeights = kCount;
  static constexpr int kCost = detail::kCost<Term>;
  /// True for the repair kernel. Fast kernels leave out-of-range weights to that kernel.
  static constexpr bool kRepairs = std::is_same_v<Term, typename Repairer::Term>;
  static constexpr bool kRaisesFlags = !kRepairs && !std::is_void_v<typename Repairer::Term>;
  using PairWeights = Values<T, kWeights>;

  static LANEFOLD_DEVICE bool needs_distance(const PairArgs& args) {
    return reads_distance<Weights, PlainWeights>(args.root);
  }

  /// A retry scales a repair's term through a copy of its parameters, and the others through `g`.
  using RepairParams = Param[kRepairExponentParam + 1];
  static LANEFOLD_DEVICE const Param* params_for(const GradientArgs& args, bool retry,
                                                 RepairParams& copy) {
    LANEFOLD_UNROLL_ALL for (int i = 0; i <= kRepairExponentParam; ++i) copy[i] =
        args.slope_params[i];
    if (retry) copy[kRepairExponentParam].real += kRetryExponent;
    return kRepairs ? copy : args.slope_params;
  }

  /// Returns whether it had to leave the pair out. `find_pair()` gives its rows.
  template <class FindPair>
  static LANEFOLD_DEVICE bool weigh(const GradientArgs& args, T g, [[maybe_unused]] T distance,
                                    bool retry, PairWeights& weights,
                                    [[maybe_unused]] FindPair find_pair) {
    const bool lost = retry && g != 0 && g < kSmallestInRetry<T> && -g < kSmallestInRetry<T>;
    if (retry && !kRepairs) g *= static_cast<T>(kRetryScale);
    bool flagged = false;
    if constexpr (!std::is_void_v<Weights>) {
      if (needs_distance(args))
        flagged = unpack<Weights>(cuda::bind(args.slope_params, g, distance), weights);
    }
    if constexpr (!std::is_void_v<PlainWeights>) {
      if (!needs_distance(args)) flagged = unpack<PlainWeights>(cuda::bind(nullptr, g), weights);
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
    return std::is_void_v<Careful> || weights.at[0] != 0 ? with_term : sum;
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
  static LANEFOLD_DEVICE PairWeights weights_beyond_range(const GradientArgs& args,
                                                          const Pair& pair, T g, T distance) {
    using M = MetricParts<typename Repairer::DistanceFold>;
    T scale = M::Norm::largest_difference(args, pair);
    if (!is_finite(scale)) return {{g, 0, scale * 0}};
    // Below 1 the sum itself is far inside the range, and dividing could lose terms that matter.
    const T largest = scale;
    if (args.root_degree < 1 && distance > 1) scale = 1;
    T sum = 0;
    LANEFOLD_UNROLL_BY(1) for (;; scale = largest) {
      sum = M::Norm::scaled_sum(args, pair, 0, M::blocks(args), scale);
      if (is_finite(sum) || scale == largest) break;
    }
    int exponent = 0;
    const double remainder =
        (log2(double{sum}) / args.root_degree) + log2(2 * frexp(double{scale}, &exponent));
    const double whole = nearbyint(remainder);
    return {{g, static_cast<T>(whole + exponent - 1), static_cast<T>(remainder - whole)}};
  }
};

/// Where a value of the rows' gradient is, from its number in C order.
struct GradientPlace {
  int64_t batch;
  int64_t feature;
  int64_t row;

  LANEFOLD_DEVICE GradientPlace(const GradientArgs& args, int64_t index)
      : batch(index),
        feature(take_digit(batch, args.feature_count)),
        row(take_digit(batch, args.row_count)) {}
};

/// Gives each value of the rows' gradient to a thread, which stores `compute(its number)` there.
template <class Compute>
LANEFOLD_DEVICE void store_each_gradient(const GradientArgs& args, Compute compute) {
  const int64_t values = args.batch.size * args.rows.size * args.features.size;
  LANEFOLD_UNROLL_BY(1)
  for (int64_t index = grid_thread(); index < values; index += grid_threads()) {
    const auto sum = compute(index);
    const GradientPlace at(args, index);
    std::byte* const row = row_start(args, at.batch, at.row, kRowGradient);
    store_value(sum, row + (at.feature * feature_stride(args, kRowGradient)), args.dtype);
  }
}

}  // namespace lanefold::detail::cuda
