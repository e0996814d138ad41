// What several metrics are made of.
#pragma once

#include "metrics/engine/recipe.h"

namespace lanefold::detail {

/// Powers of p, and their sum or largest, with no overflow or underflow on the way to the root.
class Norm {
 public:
  /// It may widen the pair, so it comes before anything that depends on the type.
  Norm(Pair& pair, double p, bool root);

  /// The first two settings of a metric that takes p and root.
  static void check_settings(std::string_view name, const std::vector<double>& settings);

  /// Of a row of differences.
  Term operator()(Term row) const;
  /// `scaled` is the differences times the weights' roots. Its own slope in a weight of 0 is
  /// infinite, so the gradient comes from the other two.
  Term weighted(Term scaled, Term differences, Term weights) const;
  /// The same value as the call. Its derivatives hold where the norm itself leaves the range, since
  /// the scale never meets a tangent. Those that do not exist, at 0, are 0. For a finite p.
  Term with_scale_free_slopes(Term row) const;

 private:
  using Scale = std::function<Term(Term)>;
  /// Gives the sum of powers from a function that scales differences.
  using Surrogate = std::function<Term(const Scale&)>;
  struct Rooted {
    Scale scale;
    /// Both are of the scaled row.
    Term total, root;
    Term value;
  };

  Rooted rooted(Term row, const Surrogate& surrogate) const;
  Term of(Term row, const Surrogate& surrogate) const;
  Term power(Term x) const;
  Term sum_of_powers(Term row, Id needed = kAbsent) const;

  Pair& pair_;
  double p_;
  bool root_;
  Term exponent_;
};

/// Whether all parameters but the `exempt` ones are within a factor of 2^`octaves` of 1. By default
/// float32 then holds them, with room to multiply by them.
inline bool are_moderate(Items<double> values, std::optional<double> exempt, int octaves = 60) {
  return std::ranges::all_of(values, [&](double value) {
    return value == exempt || std::abs(std::log2(value)) < octaves;
  });
}

/// The row times a power of two that brings its largest magnitude near 1.
inline Term near_one(Term row) { return row * inverse_scale(largest(abs(row))); }

/// A Recipe's `prepare`, for a metric whose values are a weight for each feature.
void check_weights(std::string_view name, std::span<const double> weights,
                   std::vector<double>& settings);

/// For a metric that does not change if all its weights are scaled alike: those, with the largest
/// near 1. It may widen the pair.
Term relative_weights(Pair& pair);

/// One less the cosine of the angle between two rows whose squares are in range. As half the
/// squared distance of unit vectors, it keeps its digits near 0.
Term one_less_cosine(Pair& pair, Term of_u, Term of_v);

}  // namespace lanefold::detail
