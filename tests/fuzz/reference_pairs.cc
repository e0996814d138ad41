#include "gradient_sums.h"
#include "metrics.h"
#include "reference.h"
#include "reference_softmin.h"

namespace lanefold::fuzz {
namespace {

// Rows are numbered through all batches.
class Pairs {
 public:
  Pairs(const Meaning& meaning, const Array& x1, const Array& x2)
      : meaning_(meaning),
        x1_(x1),
        x2_(x2),
        batch_(without_last(meaning.domain, 2)),
        batch1_(without_last(x1.shape, 2)),
        batch2_(without_last(x2.shape, 2)) {}

  int64_t rows() const { return static_cast<int64_t>(count_of(batch_)) * from_end(x1_.shape, 2); }
  int64_t columns() const { return from_end(x2_.shape, 2); }
  int64_t within_batch(int64_t row) const { return row % from_end(x1_.shape, 2); }

  /// Where the points start among their input's values.
  int64_t row_place(int64_t row) const {
    return ((batch_in(batch1_, row) * from_end(x1_.shape, 2)) + within_batch(row)) *
           meaning_.features;
  }
  int64_t column_place(int64_t row, int64_t column) const {
    return ((batch_in(batch2_, row) * columns()) + column) * meaning_.features;
  }
  int64_t bias_place(const Array& bias, int64_t row) const {
    return batch_in(without_last(bias.shape, 1), row) * columns();
  }

  Distance distance(int64_t row, int64_t column) const {
    const int64_t first = row_place(row);
    const int64_t second = column_place(row, column);
    if (const auto& metric = meaning_.metric) {
      const auto row_at = [&](const Array& points, int64_t place) {
        return std::span(points.values).subspan(place, meaning_.features);
      };
      return {allowed_distance(*metric, type(), row_at(x1_, first), row_at(x2_, second)), type(),
              metric->counts()};
    }
    std::vector<Real> differences(meaning_.features);
    for (int64_t i = 0; i < meaning_.features; ++i) {
      const Real a = x1_.values[first + i];
      const Real b = x2_.values[second + i];
      // Rounding twice could break a tie for the largest.
      differences[i] = std::isinf(meaning_.p) && x1_.type.bits == 64
                           ? static_cast<double>(a) - static_cast<double>(b)
                           : a - b;
    }
    return {meaning_, x1_.type, std::move(differences)};
  }

  std::vector<Distance> distances(int64_t row) const {
    std::vector<Distance> all;
    all.reserve(columns());
    for (int64_t column = 0; column < columns(); ++column) all.push_back(distance(row, column));
    return all;
  }

  int64_t first_column(int64_t row) const {
    return meaning_.signature->family == Family::kPdist ? within_batch(row) + 1 : 0;
  }

  SoftminRow softmin(int64_t row, const std::vector<Distance>& distances,
                     const std::optional<Array>& bias, const Clouds& clouds) const {
    // A pair that does not count is as good as masked.
    std::vector<Real> biases(columns(), -kInf);
    for (int64_t column = 0; column < columns(); ++column) {
      if (clouds.meet(row, column) && !(meaning_.exclude_self && column == within_batch(row)))
        biases[column] = bias ? bias->values[bias_place(*bias, row) + column] : 0;
    }
    return {meaning_, type(), distances, biases};
  }

 private:
  // Packed bits give float64.
  const Type& type() const { return x1_.type.is_float() ? x1_.type : kTypes[kFloatTypes - 1]; }

  int64_t batch_in(const Shape& part, int64_t row) const {
    return place_in(part, batch_, row / from_end(x1_.shape, 2));
  }

  const Meaning& meaning_;
  const Array& x1_;
  const Array& x2_;
  Shape batch_;
  Shape batch1_;
  Shape batch2_;
};

// Whether a stable sort, with NaN last, must put the first before the second.
bool surely_before(const Allowed& a, int64_t a_index, const Allowed& b, int64_t b_index,
                   const Type& type) {
  if (!a.promised || !b.promised) return false;
  if (std::isnan(a.low)) return std::isnan(b.low) && a_index < b_index;
  if (std::isnan(b.low)) return true;
  const Real most = type.computed().rounded(a.high);
  const Real least = type.computed().rounded(b.low);
  return most < least || (most == least && a_index < b_index);
}

// Each index is allowed if no point that is still left must come before it.
void expect_neighbours(const Pairs& pairs, int64_t row, bool exclude_self, const Arrays& outputs,
                       Expectation& expected) {
  const Array& dist = *outputs[0];
  const Array& index = *outputs[1];
  std::vector<std::optional<Allowed>> left;
  for (const Distance& distance : pairs.distances(row)) left.emplace_back(distance.allowed());
  if (exclude_self) left[pairs.within_batch(row)].reset();
  const int64_t k = index.shape.back();
  for (int64_t place = row * k; place < (row + 1) * k; ++place) {
    const auto chosen = static_cast<int64_t>(index.values[place]);
    bool allowed = chosen >= 0 && chosen < pairs.columns() && left[chosen];
    for (int64_t other = 0; allowed && other < pairs.columns(); ++other)
      allowed =
          !left[other] || !surely_before(*left[other], other, *left[chosen], chosen, dist.type);
    // The 16-bit types rank by distances that the output does not show.
    if (allowed && place > row * k && dist.type.bits > 16) {
      allowed = !surely_before(Allowed::exactly(dist.values[place]), chosen,
                               Allowed::exactly(dist.values[place - 1]),
                               static_cast<int64_t>(index.values[place - 1]), dist.type);
    }
    expected[0].push_back(allowed ? *left[chosen] : Allowed::anything());
    expected[1].push_back(Allowed::exactly(allowed ? chosen : kNaN));
    if (allowed) left[chosen].reset();
  }
}

Expectation forward(const Meaning& meaning, const Arrays& inputs, const Arrays& outputs) {
  const Family family = meaning.signature->family;
  const Pairs pairs(meaning, *inputs[0], *inputs[family == Family::kPdist ? 0 : 1]);
  const Clouds clouds = clouds_of(meaning, inputs);
  Expectation expected(outputs.size());
  for (int64_t row = 0; row < pairs.rows(); ++row) {
    if (family == Family::kKnn) {
      expect_neighbours(pairs, row, meaning.exclude_self, outputs, expected);
    } else if (family == Family::kSoftmin) {
      expected[0].push_back(pairs.softmin(row, pairs.distances(row), inputs[2], clouds).result());
    } else {
      for (int64_t column = pairs.first_column(row); column < pairs.columns(); ++column)
        expected[0].push_back(pairs.distance(row, column).allowed());
    }
  }
  return expected;
}

class Backward {
 public:
  Backward(const Meaning& meaning, const Arrays& inputs)
      : meaning_(meaning),
        inputs_(inputs),
        family_(meaning.signature->family),
        grad_(*inputs[0]),
        pairs_(meaning, *inputs[1], *inputs[family_ == Family::kPdist ? 1 : 2]) {
    for (size_t i = 1; i <= meaning.outputs.size() && inputs[i]; ++i)
      sums_.emplace_back(*inputs[i]);
  }

  Expectation expected() && {
    for (int64_t row = 0, place = 0; row < pairs_.rows(); ++row) {
      if (family_ == Family::kKnn) {
        add_neighbours(row);
      } else if (family_ == Family::kSoftmin) {
        add_softmin(row);
      } else {
        for (int64_t column = pairs_.first_column(row); column < pairs_.columns(); ++column)
          add_pair(row, column, pairs_.distance(row, column), {grad_.values[place++]});
      }
    }
    Expectation expected;
    for (const GradientSums& sums : sums_) expected.push_back(sums.allowed());
    return expected;
  }

 private:
  void add_pair(int64_t row, int64_t column, const Distance& distance, Weight weight) {
    GradientSums& of_rows = sums_[0];
    GradientSums& of_columns = sums_[family_ == Family::kPdist ? 0 : 1];
    const int64_t first = pairs_.row_place(row);
    const int64_t second = pairs_.column_place(row, column);
    if (weight.value == 0 && weight.slack == 0) return;
    if (!Distance::is_bounded(meaning_.p)) weight = {kNaN};
    for (int64_t i = 0; i < meaning_.features; ++i) {
      if (distance.has_finite_differences()) {
        const Real slope = distance.slope(i);
        of_rows.add(first + i, weight, slope, distance.slope_tolerance());
        of_columns.add(second + i, weight, -slope, distance.slope_tolerance());
      } else {
        of_rows.give_up(first + i);
        of_columns.give_up(second + i);
      }
    }
  }

  void add_neighbours(int64_t row) {
    const int64_t k = grad_.shape.back();
    for (int64_t place = row * k; place < (row + 1) * k; ++place) {
      const auto column = static_cast<int64_t>(inputs_[3]->values[place]);
      if (column >= 0 && column < pairs_.columns()) {
        add_pair(row, column, pairs_.distance(row, column), {grad_.values[place]});
      } else if (column != -1 && meaning_.p != 0 &&
                 !(meaning_.metric && meaning_.metric->counts()) && grad_.values[place] != 0) {
        for (int64_t i = 0; i < meaning_.features; ++i)
          sums_[0].demand_nan(pairs_.row_place(row) + i);
      }
    }
  }

  void add_softmin(int64_t row) {
    const std::optional<Array>& bias = inputs_[3];
    const std::vector<Distance> distances = pairs_.distances(row);
    const SoftminRow softmin = pairs_.softmin(row, distances, bias, clouds_);
    for (int64_t column = 0; column < pairs_.columns(); ++column) {
      const Weight weight = softmin.incoming(column, grad_.values[row]);
      add_pair(row, column, distances[column], weight);
      if (bias)
        sums_[2].add(pairs_.bias_place(*bias, row) + column, weight, -1, grad_.type.tolerance());
    }
  }

  const Meaning& meaning_;
  const Arrays& inputs_;
  Family family_;
  const Array& grad_;
  Pairs pairs_;
  Clouds clouds_ = clouds_of(meaning_, inputs_);
  std::vector<GradientSums> sums_;
};

}  // namespace

Clouds clouds_of(const Meaning& meaning, const Arrays& inputs) {
  Clouds clouds{meaning.domain};
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (meaning.signature->is_table(i))
      clouds.tables[i - meaning.signature->first_table()] = inputs[i];
  }
  return clouds;
}

Expectation expect_of_pairs(const Meaning& meaning, const Arrays& inputs, const Arrays& outputs) {
  return meaning.signature->backward ? Backward(meaning, inputs).expected()
                                     : forward(meaning, inputs, outputs);
}

std::vector<Real> exact_distances(const Meaning& meaning, const Array& x1, const Array& x2) {
  const Pairs pairs(meaning, x1, x2);
  std::vector<Real> values;
  for (int64_t row = 0; row < pairs.rows(); ++row) {
    for (const Distance& distance : pairs.distances(row)) values.push_back(distance.value());
  }
  return values;
}

}  // namespace lanefold::fuzz
