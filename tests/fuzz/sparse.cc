#include "sparse.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include "metric_calls.h"
#include "tally.h"

namespace lanefold::fuzz {
namespace {

using OwnedIndex = std::unique_ptr<lf_index, decltype(&lf_index_destroy)>;

class SparseCalls : MetricCalls {
 public:
  explicit SparseCalls(Choices& choices)
      : MetricCalls(choices),
        type_(kTypes[choices.between(2, 3)]),
        rows_(choices.pick({1, 2, 9, 70, 290})),
        features_(choices.pick({1, 3, 40})),
        dense_(rows_ * features_) {
    method_ = choices.pick({LF_AUTO, LF_BRUTE});
  }
  SparseCalls(const SparseCalls&) = delete;
  SparseCalls& operator=(const SparseCalls&) = delete;
  ~SparseCalls() { lf_sparse_destroy(&sparse_); }

  void check() {
    ++tally_of("sparse neighbours").calls;
    if (!draw_rows()) return;
    const Held dense = hold(choices_, type_, {rows_, features_}, dense_);
    call_.inputs = {dense.operand, dense.operand};
    const bool is_norm = choices_.one_in(3);
    if (is_norm) metric_ = {real("p", choices_.pick({2.0, 1.0, HUGE_VAL, 3.0, 0.0}))};
    if (!is_norm && !draw_a_metric()) return;
    const std::vector<Held> matrix = run("cdist", {sparse_, sparse_}, metric_, !is_norm);
    if (matrix.empty()) return;
    const std::vector<Real> distances = matrix[0].values();
    const auto is_close = [](Real a, Real b) { return std::abs(a - b) <= 2e-5L * b; };
    if (is_norm &&
        !std::ranges::equal(
            distances, run("cdist", {dense.tensor(), dense.tensor()}, metric_, false)[0].values(),
            is_close))
      report_finding(call_, "sparse rows have other distances than dense ones");
    check_index(distances);
  }

 private:
  // Columns come in any order, and repeat. Small whole values add up exactly.
  bool draw_rows() {
    std::vector<Real> values;
    std::vector<Real> columns;
    std::vector<Real> starts = {0};
    for (int64_t row = 0; row < rows_; ++row) {
      for (int64_t left = choices_.random_below(7); left > 0; --left) {
        const int64_t column = choices_.random_below(features_);
        columns.push_back(column);
        dense_[(row * features_) + column] += values.emplace_back(choices_.random_below(9) - 2);
      }
      starts.push_back(std::ssize(values));
    }
    const bool is_broken = choices_.one_in(5);
    const Real entries = std::ssize(values);
    if (is_broken && !columns.empty() && choices_.one_in(2))
      choices_.among(columns) = choices_.pick<Real>({-1, Real(features_), INT32_MAX, INT32_MIN});
    else if (is_broken)
      choices_.among(starts) = choices_.pick<Real>({-1, entries + 1, INT32_MAX, INT32_MIN});
    const Held own_values = held(type_, values);
    const Held own_columns = held(kTypes[choices_.between(6, 7)], columns);
    const Held own_starts = held(kTypes[choices_.between(6, 7)], starts);
    const std::array given = {own_values.tensor(), own_columns.tensor(), own_starts.tensor()};
    if (lf_sparse_create(given.data(), &given[1], &given[2], features_, &sparse_) !=
        (is_broken ? LF_VALUE_ERROR : LF_OK))
      report_finding(call_, "sparse rows were misjudged");
    return !is_broken;
  }

  // In a layout that keeps every value.
  static Held held(const Type& type, const std::vector<Real>& values) {
    const Operand operand{to_dlpack(type), {std::ssize(values)}};
    Held array{operand, Memory(operand, 0)};
    if (!values.empty()) array.memory.write(values);
    return array;
  }

  // It holds the rows twice, less some that are removed and some that a filter hides.
  OwnedIndex changed_index(std::vector<int64_t>& shown) {
    std::vector<Real> removed;
    std::vector<Real> allowed;
    for (int64_t id = 0; id < 2 * rows_; ++id) {
      const bool is_removed = choices_.random_below(4) == 0;
      const bool is_allowed = choices_.random_below(4) != 0;
      if (is_removed) removed.push_back(id);
      if (is_allowed) allowed.push_back(id);
      if (is_allowed && !is_removed) shown.push_back(id);
    }
    OwnedIndex index(nullptr, lf_index_destroy);
    lf_index* next = nullptr;
    const auto take = [&](lf_status status) {
      if (status != LF_OK) report_finding(call_, lf_last_error());
      index.reset(next);
    };
    const std::vector<lf_attribute> options = with_metric({});
    const std::array ids = {held(kInt64, removed), held(kInt64, allowed)};
    const std::array tensors = {ids[0].tensor(), ids[1].tensor()};
    take(lf_index_create(&sparse_, options.data(), options.size(), &next));
    take(lf_index_add(index.get(), &sparse_, nullptr, &next));
    take(lf_index_remove(index.get(), tensors.data(), &next));
    if (!removed.empty() && lf_index_remove(index.get(), tensors.data(), &next) != LF_VALUE_ERROR)
      report_finding(call_, "an id was removed twice");
    take(lf_index_filter(index.get(), &tensors[1], &next));
    return index;
  }

  void check_index(const std::vector<Real>& distances) {
    std::vector<int64_t> shown;
    const OwnedIndex index = changed_index(shown);
    DLTensor points = sparse_;
    lf_attribute metric{};
    lf_index_operands(index.get(), &points, &metric);
    const int64_t k = choices_.between(1, 9);
    const std::vector<Real> found =
        run("nearest", {sparse_, points}, {metric, integer("k", k)}, false).at(1).values();
    std::vector<Real> wanted;
    for (int64_t row = 0; row < rows_; ++row) {
      std::vector<int64_t> ids = shown;
      std::ranges::stable_sort(ids, {}, [&](int64_t id) {
        const Real distance = distances[(row * rows_) + (id % rows_)];
        return std::pair(std::isnan(distance), std::isnan(distance) ? 0 : distance);
      });
      ids.resize(k, -1);
      wanted.insert(wanted.end(), ids.begin(), ids.end());
    }
    if (found != wanted) report_finding(call_, "an index of sparse rows does not follow cdist");
    ++tally_of("sparse neighbours").ran;
    tally_of("sparse neighbours").compared += std::ssize(wanted);
  }

  Type type_;
  int64_t rows_;
  int64_t features_;
  std::vector<Real> dense_;
  DLTensor sparse_ = Operand{to_dlpack(type_), {}}.tensor();
};

}  // namespace

void try_sparse_rows(Choices& choices) { SparseCalls(choices).check(); }

}  // namespace lanefold::fuzz
