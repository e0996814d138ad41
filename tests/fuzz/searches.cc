#include "searches.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "clouds.h"
#include "draw_values.h"
#include "metric_calls.h"
#include "tally.h"

namespace lanefold::fuzz {
namespace {

struct Entry {
  Real distance;
  int64_t column;
};

class Searches : MetricCalls {
 public:
  explicit Searches(Choices& choices)
      : MetricCalls(choices),
        type_(kTypes[choices.between(2, 3)]),
        batch_(choices.pick({1, 1, 2})),
        columns_(choices.pick({0, 1, 17, 33, 100, 280})),
        exclude_self_(columns_ < 100 && choices.one_in(3)),
        rows_(exclude_self_ ? columns_ : choices.pick({0, 1, 5, 20})),
        features_(choices.pick({0, 1, 2, 2, 3, 3, 5, 18})) {}
  Searches(const Searches&) = delete;
  Searches& operator=(const Searches&) = delete;
  ~Searches() { lf_index_destroy(index_); }

  void check() {
    ValueDrawer drawer(choices_, type_);
    const Held x1 =
        hold(choices_, type_, {batch_, rows_, features_}, drawer.draw(batch_ * rows_ * features_));
    const int64_t sets = choices_.pick({int64_t{1}, batch_});
    const Held x2 = hold(choices_, type_, {sets, columns_, features_},
                         drawer.draw(sets * columns_ * features_));
    call_.inputs = {x1.operand, x2.operand};
    if (!draw_a_metric()) return;
    inputs_ = {x1.tensor(), x2.tensor(), {}, {}, {}, {}};
    const std::vector<Held> matrix = run("cdist", {inputs_[0], inputs_[1]}, metric_, true);
    if (matrix.empty()) return;
    distances_ = matrix[0].values();
    draw_clouds();
    if (choices_.one_in(3) && !use_index()) return;
    const Real drawn =
        distances_.empty() ? 1 : distances_[choices_.random_below(std::ssize(distances_))];
    const auto r = static_cast<double>(drawn >= 0 ? drawn : kInf);
    check_nearest(r);
    check_radius(r);
  }

 private:
  void draw_clouds() {
    const HeldClouds& clouds = clouds_.emplace(choices_, Shape{batch_, rows_, columns_});
    for (size_t i = 0; i < kTables; ++i) inputs_[2 + i] = clouds.tensor(i);
    is_damaged_ = !clouds.are_valid();
  }

  bool use_index() {
    call_.op = "lf_index_create";
    std::vector<lf_attribute> attributes = metric_;
    attributes.push_back(integer("method", method_));
    if (lf_index_create(&*inputs_[1], attributes.data(), attributes.size(), &index_) != LF_OK) {
      if (!cannot_serve()) report_finding(call_, lf_last_error());
      return false;
    }
    for (lf_attribute& attribute : metric_) lf_metric_destroy(&attribute);
    metric_.resize(1);
    return lf_index_operands(index_, &*inputs_[1], metric_.data()) == LF_OK;
  }

  std::vector<lf_attribute> with(std::vector<lf_attribute> own) const {
    own.push_back(integer("exclude_self", exclude_self_ ? 1 : 0));
    return with_metric(std::move(own));
  }

  // `position` counts the rows of all the batch.
  std::vector<Entry> neighbours(int64_t position, std::optional<double> limit) const {
    std::vector<Entry> found;
    for (int64_t column = 0; column < columns_; ++column) {
      const Real distance = distances_[(position * columns_) + column];
      if (clouds_->meet(position, column) && !(exclude_self_ && column == position % rows_) &&
          (!limit || distance <= *limit))
        found.push_back({distance, column});
    }
    std::ranges::stable_sort(found, [](const Entry& a, const Entry& b) {
      return a.distance < b.distance || (!std::isnan(a.distance) && std::isnan(b.distance));
    });
    return found;
  }

  void expect(const std::vector<Held>& outputs, const std::vector<Entry>& wanted) const {
    const std::vector<Real> distances = outputs[0].values();
    const std::vector<Real> indices = outputs[1].values();
    if (distances.size() != wanted.size()) report_finding(call_, "the count is wrong");
    for (size_t i = 0; i < wanted.size(); ++i) {
      const bool is_same = distances[i] == wanted[i].distance ||
                           (std::isnan(distances[i]) && std::isnan(wanted[i].distance));
      if (!is_same || indices[i] != wanted[i].column)
        report_finding(call_, "entry " + std::to_string(i) + " is not that of a sorted cdist");
    }
    Tally& tally = tally_of("searches");
    ++tally.ran;
    tally.values += std::ssize(wanted);
    tally.compared += std::ssize(wanted);
  }

  void check_nearest(double r) {
    const bool cuts = r < HUGE_VAL && choices_.one_in(2);
    const int64_t k = std::min(choices_.pick({1, 3, 20, 270}) * int64_t{1},
                               cuts ? 300 : columns_ - (exclude_self_ ? 1 : 0));
    if (k < 0) return;
    const auto outputs =
        run("nearest", inputs_, with({integer("k", k), real("max_distance", cuts ? r : HUGE_VAL)}),
            false);
    if (outputs.empty() || is_damaged_) return;
    std::vector<Entry> wanted;
    for (int64_t position = 0; position < batch_ * rows_; ++position) {
      std::vector<Entry> row = neighbours(position, cuts ? std::optional(r) : std::nullopt);
      row.resize(k, {kInf, -1});
      wanted.insert(wanted.end(), row.begin(), row.end());
    }
    expect(outputs, wanted);
  }

  void check_radius(double r) {
    std::vector<Real> radii(batch_ * rows_, kInf);
    std::optional<Held> held_radii;
    if (!distances_.empty() && choices_.one_in(3)) {
      for (Real& radius : radii)
        radius = std::fmax(distances_[choices_.random_below(std::ssize(distances_))], 0);
      held_radii = hold(choices_, type_, {batch_, rows_}, radii);
    }
    Inputs inputs = inputs_;
    inputs.push_back(held_radii ? std::optional(held_radii->tensor()) : std::nullopt);
    std::vector<Held> starts = run("radius_starts", inputs, with({real("r", r)}), false);
    if (starts.empty()) return;
    std::vector<Entry> wanted;
    std::vector<Real> wanted_starts = {0};
    for (int64_t position = 0; position < batch_ * rows_; ++position) {
      std::ranges::copy(neighbours(position, std::min(r, static_cast<double>(radii[position]))),
                        std::back_inserter(wanted));
      wanted_starts.push_back(wanted.size());
    }
    if (starts[0].values() != wanted_starts) report_finding(call_, "the starts are wrong");
    std::vector<Real> counts(wanted_starts.size());
    std::adjacent_difference(wanted_starts.begin(), wanted_starts.end(), counts.begin());
    counts.erase(counts.begin());
    if (run("count_within", inputs, with({real("r", r)}), false).at(0).values() != counts)
      report_finding(call_, "the counts are wrong");
    inputs.emplace(inputs.end() - 1, starts[0].tensor());
    const auto attributes = with({real("r", r), integer("total", std::ssize(wanted))});
    const std::vector<Held> outputs = run("radius", inputs, attributes, false);
    if (outputs.empty()) return;
    expect(outputs, wanted);
    check_gradient(outputs[1], starts[0]);

    choices_.among(wanted_starts) = choices_.pick({int64_t{-1}, std::ssize(wanted) + 1, INT64_MAX});
    starts[0].memory.write(wanted_starts);
    is_damaged_ = true;
    run("radius", inputs, attributes, false);
    run("radius_backward",
        {outputs[0].tensor(), inputs[0], inputs[1], outputs[1].tensor(), inputs[6]}, metric_,
        false);
  }

  // With one pair's weight, no sum has an order.
  void check_gradient(const Held& indices, const Held& starts) {
    const int64_t total = indices.operand.shape[0];
    if (total == 0) return;
    const int64_t pair = choices_.random_below(total);
    const std::vector<Real> firsts = starts.values();
    const int64_t row =
        std::ranges::upper_bound(firsts, static_cast<Real>(pair)) - firsts.begin() - 1;
    std::vector<Real> listed(total);
    std::vector<Real> dense(distances_.size());
    listed[pair] = dense[(row * columns_) + static_cast<int64_t>(indices.values()[pair])] = 1;
    const Held of_list = hold(choices_, type_, {total}, listed);
    const Held of_matrix = hold(choices_, type_, {batch_, rows_, columns_}, dense);
    const auto wanted =
        run("cdist_backward", {of_matrix.tensor(), inputs_[0], inputs_[1]}, metric_, false);
    const auto found =
        run("radius_backward",
            {of_list.tensor(), inputs_[0], inputs_[1], indices.tensor(), starts.tensor()}, metric_,
            false);
    for (size_t side = 0; side < 2; ++side) {
      const std::vector<Real> theirs = wanted.at(side).values();
      const std::vector<Real> ours = found.at(side).values();
      Real largest = type_.least_normal() * 0x1p30;
      for (const Real value : theirs)
        largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : kInf;
      for (size_t i = 0; i < ours.size() && largest < kInf; ++i) {
        if (!(std::abs(ours[i] - theirs[i]) <= 8 * type_.tolerance() * largest))
          report_finding(call_, "a gradient is not that of cdist");
      }
    }
  }

  Type type_;
  int64_t batch_;
  int64_t columns_;
  bool exclude_self_;
  int64_t rows_;
  int64_t features_;
  lf_index* index_ = nullptr;
  Inputs inputs_;
  std::optional<HeldClouds> clouds_;
  std::vector<Real> distances_;
};

}  // namespace

void try_searches(Choices& choices) {
  ++tally_of("searches").calls;
  Searches(choices).check();
}

}  // namespace lanefold::fuzz
