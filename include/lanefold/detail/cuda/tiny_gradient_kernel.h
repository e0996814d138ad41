// The pairwise schedule going backward, for batch entries of a few pairs. A thread owns one value
// of the gradient, and walks its entry's columns.
#pragma once

#include "lanefold/detail/cuda/slope.h"

namespace lanefold::detail::cuda {

/// Repair is void where the Request can hold every weight.
template <class Request, class Repair>
struct TinyGradientKernel : KernelBody<GradientArgs> {
  using T = typename SlopeParts<Request>::T;

  // There are at most kSumBlock columns, so a plain sum does.
  template <class Terms>
  static LANEFOLD_DEVICE T sum_columns(const Args& args, const GradientPlace& at, bool& flagged) {
    T sum = 0;
    LANEFOLD_UNROLL_BY(1) for (int attempt = args.scaled_down ? 1 : 0; attempt < 2; ++attempt) {
      typename Terms::RepairParams copy;
      const Param* const params = Terms::params_for(args, attempt == 1, copy);
      sum = 0;
      LANEFOLD_UNROLL_BY(1) for (int64_t column = 0; column < args.columns.size; ++column) {
        const Pair pair(args, at.batch, at.row, column);
        const auto of_pair = [&](int operand, DType dtype) {
          return load_value<T>(pair_address(args, at.batch, at.row, column, operand), dtype);
        };
        const auto of_point = [&](const std::byte* point, int operand) {
          return load_value<T>(point + (at.feature * feature_stride(args, operand)), args.dtype);
        };
        typename Terms::PairWeights weights;
        flagged |=
            Terms::weigh(args, of_pair(kPairData, args.dtype),
                         Terms::needs_distance(args) ? of_pair(kDistances, DType::kFloat32) : 0,
                         attempt == 1, weights, [&] { return pair; });
        sum = Terms::add_term(params, sum, of_point(pair.x, kRowData),
                              of_point(pair.y, kColumnData), weights);
      }
      if (attempt == 0 && is_finite(sum)) return sum;
    }
    return args.scaled_down ? sum : sum * static_cast<T>(1 / kRetryScale);
  }

  static LANEFOLD_DEVICE void run(const Args& args, Shared& /*shared*/) {
    store_each_gradient(args, [&](int64_t index) {
      const GradientPlace at(args, index);
      bool flagged = false;
      T sum = sum_columns<SlopeParts<Request>>(args, at, flagged);
      if constexpr (!std::is_void_v<Repair>) {
        if (flagged) sum = sum_columns<SlopeParts<Repair>>(args, at, flagged);
      }
      return sum;
    });
  }
};

}  // namespace lanefold::detail::cuda
