// Lagrange's reduction. Each step picks a vector t, and takes the square of At / sqrt|t'At| off the
// form, which lowers its rank by one. For a positive definite matrix that is Cholesky's method with
// the largest pivot first.
#include "metrics/engine/signed_squares.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/threads/run_context.h"
#include "lanefold/detail/core/long_sum.h"

namespace lanefold::detail {
namespace {

// Twice the digits of a double, by Dekker's methods.
struct Twofold {
  double high = 0;
  double low = 0;

  explicit operator double() const { return high; }
  Twofold operator-() const { return {-high, -low}; }

  friend Twofold operator+(Twofold a, Twofold b) {
    const double sum = a.high + b.high;
    return tidied(sum, rounded_away(a.high, b.high, sum) + (a.low + b.low));
  }
  friend Twofold operator*(Twofold a, Twofold b) {
    const auto [a1, a2] = halves(a.high);
    const auto [b1, b2] = halves(b.high);
    const double product = a.high * b.high;
    const double lost = ((((a1 * b1) - product) + (a1 * b2)) + (a2 * b1)) + (a2 * b2);
    return {product, lost + ((a.high * b.low) + (a.low * b.high))};
  }

 private:
  static Twofold tidied(double large, double small) {
    const double sum = large + small;
    return {sum, rounded_away(large, small, sum)};
  }
  static std::pair<double, double> halves(double value) {
    const double lifted = value * (0x1p27 + 1);
    const double upper = lifted - (lifted - value);
    return {upper, value - upper};
  }
};

double inverse_root(double value) { return 1 / std::sqrt(value); }

Twofold inverse_root(Twofold value) {
  const Twofold guess{inverse_root(value.high)};
  return guess + (guess * (Twofold{1} + -(value * guess * guess)) * Twofold{0.5});
}

// A feature whose diagonal entry is too small for its other entries gets a larger unit.
std::vector<double> units_of(std::span<const double> matrix, int64_t n) {
  std::vector<double> roots(n);
  for (int64_t i = 0; i < n; ++i) roots[i] = std::sqrt(std::abs(matrix[(i * n) + i]));
  std::vector<double> units = roots;
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = 0; j < i; ++j) {
      const double entry = std::abs((matrix[(i * n) + j] / 2) + (matrix[(j * n) + i] / 2));
      if (entry <= roots[i] * roots[j]) continue;
      units[i] = std::max(units[i], entry / std::max(roots[j], std::sqrt(entry)));
      units[j] = std::max(units[j], entry / std::max(roots[i], std::sqrt(entry)));
    }
    note_work(0, 8 * i);
  }
  return units;
}

// Features that are done with move to the front of `order_`, and only those from `done_` on are
// computed. Each is held times a power of two, which brings its unit near 1.
template <class Real>
class Elimination {
 public:
  Elimination(std::span<const double> matrix, const std::vector<double>& units)
      : matrix_(matrix),
        units_(units),
        n_(std::ssize(units)),
        order_(n_),
        scales_(n_),
        diagonal_(n_) {
    std::iota(order_.begin(), order_.end(), 0);
    for (int64_t i = 0; i < n_; ++i) {
      scales_[i] = units[i] > 0 ? std::ldexp(1.0, -std::ilogb(units[i])) : 1;
      diagonal_[i] = entry(i, i);
    }
  }

  /// False as soon as a pivot is below about `least_pivot` times its diagonal entry.
  bool run(double least_pivot) {
    while (done_ < n_ && std::ssize(rows_) < n_) {
      bring_to_front(largest(done_, [&](int64_t i) { return size_of(diagonal_[i], i, i); }));
      std::vector<Real> row = column(done_);
      const int64_t other = largest(done_, [&](int64_t i) { return size_of(row[i], done_, i); });
      const double own = size_of(row[done_], done_, done_);
      const double widest = size_of(row[other], done_, other);
      if (std::abs(static_cast<double>(row[done_])) < least_pivot) return false;
      if (is_noise(row)) {
        ++done_;
      } else if (widest <= 2 * own) {
        const Real pivot = row[done_];
        take_off(std::move(row), pivot);
        ++done_;
      } else {
        // This t is the sum of two axes, in the features' own units.
        const Real ratio{scales_[order_[done_]] / scales_[order_[other]]};
        const std::vector<Real> second = column(other);
        for (int64_t i = done_; i < n_; ++i) row[i] = row[i] + (ratio * second[i]);
        const Real pivot = row[done_] + (ratio * row[other]);
        take_off(std::move(row), pivot);
      }
    }
    return true;
  }

  SignedSquares result() const {
    SignedSquares squares{std::vector<double>(n_ * n_), signs_, units_};
    squares.signs.resize(n_, 1);
    for (int64_t k = 0; k < std::ssize(rows_); ++k) {
      for (int64_t i = 0; i < n_; ++i)
        squares.rows[(k * n_) + order_[i]] = static_cast<double>(rows_[k][i]) / scales_[order_[i]];
    }
    return squares;
  }

 private:
  Real entry(int64_t a, int64_t b) const {
    const int64_t i = order_[a];
    const int64_t j = order_[b];
    const auto half = [&](double value) { return Real{value * scales_[i] * scales_[j] / 2}; };
    return half(matrix_[(i * n_) + j]) + half(matrix_[(j * n_) + i]);
  }

  // Pivots go by their true size, so that a feature that holds only noise comes last.
  double size_of(Real value, int64_t a, int64_t b) const {
    return std::abs(static_cast<double>(value)) / scales_[order_[a]] / scales_[order_[b]];
  }

  int64_t largest(int64_t first, const auto& size) const {
    int64_t best = first;
    for (int64_t i = first + 1; i < n_; ++i) best = size(i) > size(best) ? i : best;
    return best;
  }

  void bring_to_front(int64_t place) {
    std::swap(order_[done_], order_[place]);
    std::swap(diagonal_[done_], diagonal_[place]);
    for (std::vector<Real>& row : rows_) std::swap(row[done_], row[place]);
  }

  // Of what is left of the form.
  std::vector<Real> column(int64_t place) const {
    std::vector<Real> values(n_);
    for (int64_t i = done_; i < n_; ++i) values[i] = entry(place, i);
    for (size_t k = 0; k < rows_.size(); ++k) {
      const Real* const row = rows_[k].data();
      const Real factor = signs_[k] > 0 ? -row[place] : row[place];
      if (static_cast<double>(factor) == 0) continue;
      for (int64_t i = done_, end = n_; i < end; ++i) values[i] = values[i] + (factor * row[i]);
    }
    note_work(0, std::ssize(rows_) * (n_ - done_));
    return values;
  }

  // Whether it is within the rounding of the matrix's own entries.
  bool is_noise(const std::vector<Real>& values) const {
    const auto root = [&](int64_t place) {
      return std::sqrt(std::abs(static_cast<double>(entry(place, place))));
    };
    for (int64_t i = done_; i < n_; ++i) {
      if (std::abs(static_cast<double>(values[i])) > (0x1p-51 * root(done_) * root(i)) + 0x1p-90)
        return false;
    }
    return true;
  }

  void take_off(std::vector<Real> row, Real pivot) {
    const bool is_negative = static_cast<double>(pivot) < 0;
    const Real factor = inverse_root(is_negative ? -pivot : pivot);
    for (int64_t i = done_; i < n_; ++i) {
      row[i] = (row[i] * factor) + Real{0};
      diagonal_[i] = diagonal_[i] + (is_negative ? row[i] * row[i] : -(row[i] * row[i]));
    }
    rows_.push_back(std::move(row));
    signs_.push_back(is_negative ? -1 : 1);
  }

  std::span<const double> matrix_;
  const std::vector<double>& units_;
  int64_t n_;
  std::vector<int64_t> order_;
  std::vector<double> scales_;
  std::vector<Real> diagonal_;
  std::vector<std::vector<Real>> rows_;
  std::vector<double> signs_;
  int64_t done_ = 0;
};

}  // namespace

SignedSquares signed_squares(std::span<const double> matrix, int64_t side) {
  const std::vector<double> units = units_of(matrix, side);
  // A small pivot is what cancellation has left, so it needs more digits.
  if (Elimination<double> quick(matrix, units); quick.run(0x1p-16)) return quick.result();
  Elimination<Twofold> careful(matrix, units);
  careful.run(0);
  return careful.result();
}

}  // namespace lanefold::detail
