// Three searches, none of which stores a pair: one finds the core points, one joins them, and one
// labels the others. A point leaves the first two once it has met enough neighbours, so dense data
// costs no more than sparse data.
#include <numeric>

#include "backend/cpu/clusters/point_set.h"
#include "core/components.h"

namespace lanefold::detail::cpu {
namespace {

// Calls `take(query, column)` for each pair, and `close(query)` after a row's last.
template <class Take, class Close>
class EachPair : public Consumer {
 public:
  EachPair(Demand wanted, Take take_one, Close close_one)
      : Consumer(wanted), take_(take_one), close_(close_one) {}

  void take(Query& query) const override {
    for (const Neighbour& entry : std::span(query.entries, std::exchange(query.size, 0)))
      take_(query, static_cast<int32_t>(entry.column));
  }
  void close(std::span<Query> queries, const HostOperands& /*operands*/) const override {
    for (Query& query : queries) {
      take(query);
      close_(query);
    }
  }

 private:
  Take take_;
  Close close_;
};

class Dbscan {
 public:
  Dbscan(const ClusterRun& run, std::vector<double> weights)
      : run_(run), weights_(std::move(weights)), points_(run), groups_(run.rows()) {}

  void find_cores(int64_t min_samples) {
    // Weights add up as integers, so that the order of the pairs cannot matter. They are rounded
    // up, so that ten weights of a tenth make one.
    const bool only_grow = std::ranges::all_of(weights_, [](double weight) { return weight >= 0; });
    double total = real_of(min_samples);
    for (double& weight : weights_) {
      if (only_grow) weight = std::min(weight, real_of(min_samples));
      total += std::abs(weight);
    }
    const int exponent = weights_.empty() ? 0 : 61 - std::min(std::ilogb(total), 1100);
    const int64_t needed =
        weights_.empty() ? min_samples : std::llround(std::ldexp(real_of(min_samples), exponent));
    std::vector<int64_t> units(weights_.size());
    for (int64_t point = 0; point < std::ssize(units); ++point)
      units[point] = std::llround(std::ceil(std::ldexp(weights_[points_.row_of(point)], exponent)));
    const EachPair counter(
        {.only_counts = units.empty(), .enough = only_grow ? needed : INT64_MAX},
        [&](Query& query, int32_t column) { query.counted += units.empty() ? 1 : units[column]; },
        [&](const Query& query) {
          groups_[query.row] =
              query.counted >= needed ? static_cast<int32_t>(query.row) : Groups::kHidden;
        });
    points_.search(run_.rows(), counter);
  }

  // A point that was not left early has met all its neighbours. The others meet those of other
  // components in the next round.
  void join_cores() {
    constexpr int64_t kEnough = 16;
    Components components(run_.rows());
    std::vector<int32_t> open =
        places_where(run_.rows(), [&](int32_t point) { return groups_[point] != Groups::kHidden; });
    std::vector<uint8_t> is_done(run_.rows());
    while (!open.empty()) {
      const EachPair joiner(
          {.rows = open.data(), .groups = points_.mask_of(groups_), .enough = kEnough},
          [&](Query& query, int32_t column) {
            components.join(static_cast<int32_t>(query.row), column);
            ++query.counted;
          },
          [&](const Query& query) { is_done[query.row] = query.has_enough() ? 0 : 1; });
      points_.search(std::ssize(open), joiner);
      run_.for_each(run_.rows(), 8, [&](int64_t point) {
        int32_t& group = groups_[point];
        group = group != Groups::kHidden ? components.root_of(group) : group;
      });
      std::erase_if(open, [&](int32_t point) { return is_done[point] != 0; });
      // Those in one component have nothing to gain from each other, and the others are done.
      if (std::ranges::all_of(open,
                              [&](int32_t point) { return groups_[point] == groups_[open[0]]; }))
        break;
    }
  }

  // In the order of their first core point in x.
  void number_clusters() {
    std::vector<int32_t> at_row(run_.rows());
    for (int64_t point = 0; point < run_.rows(); ++point)
      at_row[points_.row_of(point)] = groups_[point];
    std::vector<int32_t> numbers(run_.rows(), -1);
    for (int32_t count = 0; const int32_t root : at_row) {
      if (root != Groups::kHidden && numbers[root] < 0) numbers[root] = count++;
    }
    for (int32_t& group : groups_) group = group != Groups::kHidden ? numbers[group] : group;
  }

  void write() {
    const std::vector<int32_t> others =
        places_where(run_.rows(), [&](int32_t point) { return groups_[point] == Groups::kHidden; });
    // One more than the lowest label in reach. Several threads may take a row's columns.
    std::vector<std::atomic<int32_t>> borders(run_.rows());
    const EachPair labeller(
        {.rows = others.data(), .groups = points_.mask_of(groups_)},
        [&](const Query& query, int32_t column) {
          std::atomic<int32_t>& lowest = borders[query.row];
          const int32_t label = groups_[column] + 1;
          for (int32_t seen = lowest;
               (seen == 0 || label < seen) && !lowest.compare_exchange_weak(seen, label);) {
          }
        },
        [](const Query& /*query*/) {});
    if (std::ssize(others) < run_.rows()) points_.search(std::ssize(others), labeller);
    for (int64_t point = 0; point < run_.rows(); ++point) {
      const bool is_core = groups_[point] != Groups::kHidden;
      write_at(run_.output(0, points_.row_of(point)),
               int64_t{is_core ? groups_[point] : borders[point] - 1});
      write_at(run_.output(1, points_.row_of(point)), is_core);
    }
  }

 private:
  const ClusterRun& run_;
  std::vector<double> weights_;
  OwnPoints points_;
  /// A core point's component, and then its label. The other points are hidden.
  std::vector<int32_t> groups_;
};

}  // namespace

void run_clustering(const ClusterRun& run, const DbscanJob& job) {
  Dbscan dbscan(run, run.weights(-HUGE_VAL));
  dbscan.find_cores(job.min_samples);
  dbscan.join_cores();
  dbscan.number_clusters();
  dbscan.write();
}

}  // namespace lanefold::detail::cpu
