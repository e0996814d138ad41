#include "clusters.h"

#include <algorithm>
#include <cmath>

#include "draw_values.h"
#include "metric_calls.h"
#include "tally.h"

namespace lanefold::fuzz {
namespace {

class Clusters : MetricCalls {
 public:
  explicit Clusters(Choices& choices)
      : MetricCalls(choices),
        type_(kTypes[choices.between(2, 3)]),
        rows_(choices.pick({1, 2, 5, 33, 70, 140})),
        features_(choices.pick({0, 1, 2, 3, 3, 5, 18})) {}

  void check() {
    std::vector<Real> values = ValueDrawer(choices_, type_).draw(rows_ * features_);
    if (!choices_.one_in(8)) std::ranges::replace_if(values, is_not_finite, 1);
    const Held x = hold(choices_, type_, {rows_, features_}, values);
    is_damaged_ = std::ranges::any_of(x.values(), is_not_finite);
    call_.inputs = {x.operand, x.operand};
    if (choices_.one_in(3)) return check_means(x);
    if (!draw_a_metric()) return;
    const std::vector<Held> matrix = run("cdist", {x.tensor(), x.tensor()}, metric_, true);
    if (matrix.empty()) return;
    distances_ = matrix[0].values();
    // Both need a symmetric metric.
    for (int64_t pair = 0; pair < rows_ * rows_; ++pair)
      is_defined_ &= distances_[pair] == distance(pair % rows_, pair / rows_);
    min_samples_ = choices_.between(1, std::min<int64_t>(rows_, 9));
    choices_.one_in(2) ? check_tree(x) : check_dbscan(x);
  }

 private:
  static bool is_not_finite(Real value) { return !std::isfinite(value); }
  Real distance(int64_t i, int64_t j) const { return distances_[(i * rows_) + j]; }

  void compare(const char* name, const std::vector<Real>& found, const std::vector<Real>& wanted) {
    if (found != wanted) report_finding(call_, "the result is not that of a plain loop");
    ++tally_of(name).ran;
    tally_of(name).compared += std::ssize(wanted);
  }

  // By Prim's algorithm.
  std::vector<Real> tree_weights() const {
    std::vector<Real> cores(rows_);
    for (int64_t i = 0; i < rows_; ++i) {
      std::vector<Real> row(&distances_[i * rows_], &distances_[i * rows_] + rows_);
      row[i] = -kInf;
      std::ranges::sort(row);
      cores[i] = row[min_samples_ - 1];
    }
    std::vector<std::pair<Real, int64_t>> left;
    for (int64_t row = 1; row < rows_; ++row) left.emplace_back(kInf, row);
    std::vector<Real> weights;
    for (int64_t last = 0; !left.empty();) {
      for (auto& [weight, row] : left)
        weight = std::min(weight, std::max({distance(last, row), cores[last], cores[row]}));
      const auto lightest = std::ranges::min_element(left);
      weights.push_back(lightest->first);
      last = lightest->second;
      left.erase(lightest);
    }
    std::ranges::sort(weights);
    return weights;
  }

  void check_tree(const Held& x) {
    ++tally_of("edges").calls;
    const std::vector<Held> found =
        run("spanning_tree", {x.tensor()}, with_metric({integer("min_samples", min_samples_)}),
            !is_defined_);
    if (!found.empty() && is_defined_) compare("edges", found[0].values(), tree_weights());
  }

  std::vector<Real> dense_labels(Real r) const {
    std::vector<bool> is_core(rows_);
    for (int64_t i = 0; i < rows_; ++i) {
      is_core[i] = std::ranges::count_if(std::span(distances_).subspan(i * rows_, rows_),
                                         [&](Real d) { return d <= r; }) >= min_samples_;
    }
    std::vector<Real> labels(rows_, -1);
    for (int64_t start = 0, count = 0; start < rows_; ++start) {
      if (!is_core[start] || labels[start] >= 0) continue;
      labels[start] = count++;
      for (std::vector open = {start}; !open.empty();) {
        const int64_t i = open.back();
        open.pop_back();
        for (int64_t j = 0; j < rows_; ++j) {
          if (labels[j] >= 0 || distance(i, j) > r) continue;
          labels[j] = labels[start];
          if (is_core[j]) open.push_back(j);
        }
      }
    }
    return labels;
  }

  void check_dbscan(const Held& x) {
    const Real drawn = distances_[choices_.random_below(rows_ * rows_)];
    const auto r = static_cast<double>(drawn >= 0 ? drawn : kInf);
    const Held ones = hold(choices_, kTypes[3], {rows_}, std::vector<Real>(rows_, 1));
    ++tally_of("densities").calls;
    const std::vector<Held> found = run(
        "dbscan", {x.tensor(), choices_.one_in(2) ? std::optional(ones.tensor()) : std::nullopt},
        with_metric({real("r", r), integer("min_samples", min_samples_)}), false);
    if (!found.empty() && is_defined_) compare("densities", found[0].values(), dense_labels(r));
  }

  // Sums may overflow, so the call may be refused.
  void check_means(const Held& x) {
    const int64_t count = choices_.between(1, rows_);
    std::vector<Real> first = x.values();
    first.resize(count * features_);
    const Held centres = hold(choices_, type_, {count, features_}, first);
    ++tally_of("labels").calls;
    const std::vector<Held> found =
        run("kmeans", {x.tensor(), centres.tensor()},
            with_metric({integer("iterations", choices_.below(9))}), true);
    if (found.empty()) return;
    const auto nearest = run("knn", {x.tensor(), found[0].tensor()}, {integer("k", 1)}, false);
    compare("labels", found[1].values(), nearest.at(1).values());
  }

  Type type_;
  int64_t rows_;
  int64_t features_;
  int64_t min_samples_ = 1;
  std::vector<Real> distances_;
  bool is_defined_ = true;
};

}  // namespace

void try_clusters(Choices& choices) { Clusters(choices).check(); }

}  // namespace lanefold::fuzz
