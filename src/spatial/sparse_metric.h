// Distances of sparse rows, in float64.
//
// A distance follows from a summary of each row, and one sum over the columns that both have. That
// sum is taken in the order of the columns, so every method gives the same bits. Where it
// would cancel or leave the range, the pair is measured over all its columns instead.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "spatial/counts.h"
#include "spatial/sparse_rows.h"

namespace lanefold::detail::spatial {

struct SparseMetric {
  /// kSquares is the norm with p = 2, kLargest that with infinity, and kPowers any other.
  enum class Kind : uint8_t { kSquares, kPowers, kLargest, kHamming, kCosine, kInner, kCounts };

  struct Summary {
    /// The row's distance from 0, with no root. NaN if all its pairs must be measured whole.
    double own = 0;
    /// What its values are multiplied by, one after the other.
    double unit = 1;
    double factor = 1;
  };
  struct Row : SparseRow {
    Summary summary;
  };

  Kind kind;
  /// Whether the results are float64.
  bool is_double = false;
  double features = 0;
  double p = 2;
  bool root = true;
  CountFormula of_counts = nullptr;

  Summary summary_of(SparseRow row) const;
  /// An entry as the shared sum takes it.
  double value_of(const Row& row, int64_t i) const {
    if (kind == Kind::kLargest || kind == Kind::kCounts) return 1;
    return row.values[i] * row.summary.unit * row.summary.factor;
  }
  /// Whether distances fall as the product of the rows rises.
  bool is_of_products() const {
    return kind == Kind::kSquares || kind == Kind::kCosine || kind == Kind::kInner;
  }
  bool multiplies() const { return kind != Kind::kPowers && kind != Kind::kHamming; }
  /// A term of the shared sum.
  double term(double u, double v) const {
    if (multiplies()) return u * v;
    return kind == Kind::kHamming ? (u != v ? -1 : -2) : power(u - v) - (power(u) + power(v));
  }

  /// The distance from the shared sum and each row's own part, unless those do not settle it.
  template <Kind kKind>
  std::optional<double> from_sum(double sum, double a, double b) const {
    if constexpr (kKind == Kind::kSquares || kKind == Kind::kPowers) {
      const double total = a + b + (kKind == Kind::kSquares ? -2 * sum : sum);
      if (!(total > (a + b) * (is_double ? 0x1p-4 : 0x1p-20) && total > 0x1p-900 &&
            total < 0x1p1000))
        return {};
      return kKind == Kind::kSquares && root ? std::sqrt(total) : rooted(total);
    } else if constexpr (kKind == Kind::kLargest) {
      return sum == 0 && a + b >= 0 ? std::optional(std::max(a, b)) : std::nullopt;
    } else if constexpr (kKind == Kind::kHamming) {
      return (a + b + sum) / features;
    } else if constexpr (kKind == Kind::kCosine) {
      if (std::isnan(a + b)) return NAN;
      return 1 - sum > (is_double ? 0x1p-7 : 0x1p-24) ? std::optional(std::min(1 - sum, 2.0))
                                                      : std::nullopt;
    } else if constexpr (kKind == Kind::kInner) {
      return std::abs(sum) < HUGE_VAL && a + b >= 0 ? std::optional(0 - sum) : std::nullopt;
    } else {
      return of_counts({features, sum, a - sum, b - sum});
    }
  }
  /// Whether the row is so long that a plain sum with another such could lose the last digits.
  bool is_long(SparseRow row) const {
    return is_double && row.size() > 4096 && kind != Kind::kHamming && kind != Kind::kCounts;
  }
  double measured_whole(const Row& u, const Row& v) const;
  /// The distance of two rows whose shared sum is known.
  double distance(const Row& u, const Row& v, double sum) const;

  /// Calls `visit.operator()<kind>()`.
  template <Kind kFrom = Kind::kSquares>
  auto with_kind(auto visit) const {
    if constexpr (kFrom != Kind::kCounts) {
      if (kind != kFrom) return with_kind<static_cast<Kind>(static_cast<int>(kFrom) + 1)>(visit);
    }
    return visit.template operator()<kFrom>();
  }

 private:
  double power(double x) const {
    if (p == 0) return x != 0 ? 1 : 0;
    return p == 2 ? x * x : p == 1 ? std::abs(x) : std::pow(std::abs(x), p);
  }
  double rooted(double total) const {
    return !root || p == 0 || p == 1 ? total : std::pow(total, 1 / p);
  }
  double whole_norm(const Row& u, const Row& v) const;
};

}  // namespace lanefold::detail::spatial
