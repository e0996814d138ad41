// Gradients that are summed over slabs.
#pragma once

#include "operator/steps/steps.h"

namespace lanefold::detail {

struct Gradient {
  /// May be absent.
  Window output;
  /// Whether the two parts of its total must be dense. Otherwise the output holds one of them.
  bool dense = false;
  /// Multiplies the finished total.
  double factor = 1;
  /// Whether `add_to` gives each value just one part, which is then the sum.
  bool has_one_part = false;
};

/// A sum, with the rounding errors of its additions kept apart.
struct Total {
  Window high;
  /// Absent if each value has one part.
  Window low;
};

struct Totals {
  /// The place of a metric's parameters. The points' gradients come first.
  static constexpr size_t kParameters = 3;

  /// One for each gradient, and empty for one that is absent.
  std::array<std::optional<Total>, 4> of = {};
  /// Whether the parts must be multiplied by kRetryScale.
  bool scaled_down = false;
};

/// Adds a slab's part, summing it first over the axes along which the total repeats.
void add_to(const Steps& steps, Script& script, const std::optional<Total>& total, Window part);

using AddParts = std::function<void(Script&, const Totals&)>;

/// Plans a sum over the slabs of a matrix of `shape`. `add_parts` writes what one slab adds to the
/// totals. Totals that are not finite are retried as long_sum.h describes.
Planned sum_over_slabs(const Steps& steps, std::string_view name, const Dims& shape,
                       const Dims& slab, const std::vector<Gradient>& gradients,
                       const AddParts& add_parts, bool above_diagonal = false);

}  // namespace lanefold::detail
