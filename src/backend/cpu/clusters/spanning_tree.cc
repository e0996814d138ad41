// Borůvka's algorithm: in each round every component but the largest adds its lightest edge.
//
// Each point keeps a few of its lightest edges, and a bound that all its others reach. A
// component's lightest is the best of those, unless a point's bound is lower. Only such points
// search again, among the other components. Equal edges may close a cycle, and then the last is
// left out.
#include <numeric>

#include "backend/cpu/clusters/point_set.h"
#include "core/components.h"
#include "core/radix_sort.h"

namespace lanefold::detail::cpu {
namespace {

template <class T>
class Boruvka {
  using Order = OrderKey<T>;
  using Key = typename Order::Key;

 public:
  Boruvka(const ClusterRun& run, const SpanningTreeJob& job)
      : run_(run),
        job_(job),
        points_(run),
        count_(run.rows()),
        width_(list_width()),
        memory_(run.backend.scratch(count_ * width_ * int64_t{sizeof(Link)})),
        links_(reinterpret_cast<Link*>(memory_.get())),
        states_(count_),
        cores_(job.min_samples > 1 ? count_ : 0),
        groups_(count_),
        sizes_(count_, 1) {
    std::iota(groups_.begin(), groups_.end(), 0);
    edges_.reserve(count_);
  }

  void run() {
    list_nearest();
    while (sizes_.size() > 1) {
      find_lightest();
      join_components();
    }
    write();
  }

 private:
  struct Link {
    Key key;
    int32_t to;
  };
  struct State {
    /// What its edges that are not listed weigh at least, or kNone if it has no more.
    Key bound;
    /// Its listed edges that may still leave its component.
    uint8_t first;
    uint8_t end;
  };
  struct Edge {
    Key key;
    int32_t from;
    int32_t to;
  };

  int64_t list_width() const {
    const int64_t least = !points_.has_tree() ? 12 : run_.features() <= 4 ? 5 : 7;
    return std::min(std::clamp<int64_t>(job_.min_samples + 1, least, 32), count_ - 1);
  }
  std::span<Link> links_of(int64_t point) const {
    return {links_ + (point * width_), states_[point].end};
  }
  Key weight_of(int64_t point, Link link) const {
    return cores_.empty() ? link.key : std::max({link.key, cores_[point], cores_[link.to]});
  }
  static Key key_of(double distance) { return Order::of(static_cast<T>(distance)); }

  // In the first search the other points' cores are not known yet, so it keeps distances.
  void keep(Query& query) {
    query.sort();
    const int64_t point = query.row;
    const std::span found(query.entries, query.size);
    Key bound = query.size == query.k    ? key_of(found.back().distance())
                : query.limit < HUGE_VAL ? key_of(query.limit) + 1
                                         : Order::kNone;
    if (!cores_.empty() && query.groups == nullptr) {
      const int64_t rank = job_.min_samples - 2;
      cores_[point] =
          key_of(rank < query.size ? job_.core_scale * found[rank].distance() : HUGE_VAL);
    } else if (!cores_.empty()) {
      for (Neighbour& entry : found) {
        const Link link{key_of(entry.distance()), static_cast<int32_t>(entry.column)};
        entry = Neighbour::of(Order::distance(weight_of(point, link)), entry.column);
      }
      query.sort();
    }
    const int64_t kept = std::min(query.size, width_);
    if (kept < query.size) bound = std::min(bound, key_of(found[kept].distance()));
    states_[point] = {cores_.empty() ? bound : std::max(bound, cores_[point]), 0,
                      static_cast<uint8_t>(kept)};
    for (int64_t i = 0; i < kept; ++i)
      links_of(point)[i] = {key_of(found[i].distance()), static_cast<int32_t>(found[i].column)};
  }

  void search(int64_t count, const Consumer::Demand& demand, bool exclude_self) {
    // A tree is quick only within a limit. Other sources cost the same without one, and then find
    // edges for later rounds too.
    const auto set_limit = [&](Query& query) {
      if (query.groups == nullptr || !points_.has_tree()) return;
      const Key best = lightest_[query.own_group].key;
      if (best != Order::kNone) query.limit = Order::distance(best);
    };
    const EachList lister(demand, set_limit, [&](Query& query) { keep(query); });
    points_.search(count, lister, exclude_self);
  }

  void list_nearest() {
    const int64_t k = std::max(width_, job_.min_samples - 1);
    search(count_, {.k = k, .seeks_nearest = true}, true);
    run_.for_each(std::ssize(cores_), 16 * width_, [&](int64_t point) {
      const std::span<Link> links = links_of(point);
      for (size_t i = 0; i < links.size(); ++i) {
        const Link link{weight_of(point, links[i]), links[i].to};
        size_t hole = i;
        for (; hole > 0 && link.key < links[hole - 1].key; --hole) links[hole] = links[hole - 1];
        links[hole] = link;
      }
    });
  }

  void offer(int32_t point) {
    const State state = states_[point];
    if (state.first == state.end) return;
    const Link link = links_[(point * width_) + state.first];
    Edge& best = lightest_[groups_[point]];
    if (link.key < best.key) best = {link.key, point, link.to};
  }

  bool is_in_doubt(int32_t point) const {
    return states_[point].bound < lightest_[groups_[point]].key;
  }

  void search_again(const std::vector<int32_t>& points, int64_t k, const Groups& mask) {
    search(std::ssize(points),
           {.k = k, .seeks_nearest = true, .rows = points.data(), .groups = mask}, false);
    for (const int32_t point : points) offer(point);
    std::erase_if(doubts_, [&](int32_t point) { return !is_in_doubt(point); });
  }

  void find_lightest() {
    const auto largest = static_cast<int32_t>(std::ranges::max_element(sizes_) - sizes_.begin());
    lightest_.assign(sizes_.size(), {Order::kNone, 0, 0});
    lightest_[largest].key = std::numeric_limits<Key>::min();
    run_.for_each(count_, 16, [&](int64_t point) {
      const int32_t own = groups_[point];
      State& state = states_[point];
      while (own != largest && state.first < state.end &&
             groups_[links_[(point * width_) + state.first].to] == own)
        ++state.first;
    });
    for (int32_t point = 0; point < count_; ++point) {
      if (groups_[point] != largest) offer(point);
    }
    doubts_ = places_where(count_, [&](int32_t point) { return is_in_doubt(point); });
    lightest_[largest].key = Order::kNone;
    if (!doubts_.empty()) settle_doubts();
  }

  void settle_doubts() {
    const Groups mask = points_.mask_of(groups_);
    int64_t k = !points_.has_tree() ? width_ : cores_.empty() ? 1 : 3;
    // A few points of each large component go first, and find a limit for the others.
    for (const int32_t stride : {1024, 32}) {
      if (!points_.has_tree()) break;
      std::vector<int32_t> seen(sizes_.size());
      std::vector<int32_t> some;
      for (const int32_t point : doubts_) {
        if (sizes_[groups_[point]] >= stride && seen[groups_[point]]++ % stride == 0)
          some.push_back(point);
      }
      search_again(some, k, mask);
    }
    // A point is still in doubt if its nearest all have cores that are farther.
    for (; !doubts_.empty(); k = std::min(4 * k, count_))
      search_again(std::vector(doubts_), k, mask);
  }

  void join_components() {
    Components joined(std::ssize(sizes_));
    const size_t before = edges_.size();
    for (const Edge& edge : lightest_) {
      if (edge.key != Order::kNone && joined.join(groups_[edge.from], groups_[edge.to]))
        edges_.push_back(edge);
    }
    if (edges_.size() == before) refuse_stray();
    std::vector<int32_t> numbers(sizes_.size());
    int32_t count = 0;
    for (int32_t group = 0; group < std::ssize(numbers); ++group) {
      const int32_t root = joined.root_of(group);
      const int32_t size = std::exchange(sizes_[group], 0);
      sizes_[numbers[group] = root == group ? count++ : numbers[root]] += size;
    }
    sizes_.resize(count);
    run_.for_each(count_, 2, [&](int64_t point) { groups_[point] = numbers[groups_[point]]; });
  }

  [[noreturn]] void refuse_stray() const {
    const auto smallest = std::ranges::min_element(sizes_) - sizes_.begin();
    fail<ValueError>(run_.search.op, "row ",
                     points_.row_of(std::ranges::find(groups_, smallest) - groups_.begin()),
                     " of x cannot be joined to the others, since their distances are NaN");
  }

  void write() {
    using Unsigned = std::make_unsigned_t<Key>;
    constexpr int kBits = 8 * sizeof(Key);
    std::vector<Edge> spare(edges_.size());
    radix_sort(std::span(edges_), spare.data(), kBits, [](const Edge& edge) {
      return static_cast<Unsigned>(edge.key) ^ (Unsigned{1} << (kBits - 1));
    });
    run_.in_pieces(std::ssize(edges_), 32, [&](Range some) {
      std::vector<T> weights(some.count);
      for (int64_t i = 0; i < some.count; ++i) {
        const auto [key, from, to] = edges_[some.first + i];
        weights[i] = Order::distance(key);
        const int64_t a = points_.row_of(from);
        const int64_t b = points_.row_of(to);
        write_at(run_.output(1, some.first + i, 0), std::min(a, b));
        write_at(run_.output(1, some.first + i, 1), std::max(a, b));
      }
      run_.store(weights.data(), some.count, run_.output(0, some.first),
                 run_.outputs[0].value().byte_strides[0]);
    });
  }

  const ClusterRun& run_;
  SpanningTreeJob job_;
  OwnPoints points_;
  int64_t count_;
  int64_t width_;
  std::shared_ptr<std::byte> memory_;
  /// [point][width], lightest first.
  Link* links_;
  std::vector<State> states_;
  /// Empty if edges weigh their distances.
  std::vector<Key> cores_;
  /// Each point's component, and by component its points and its lightest edge so far.
  std::vector<int32_t> groups_;
  std::vector<int32_t> sizes_;
  std::vector<Edge> lightest_;
  std::vector<int32_t> doubts_;
  std::vector<Edge> edges_;
};

}  // namespace

void run_clustering(const ClusterRun& run, const SpanningTreeJob& job) {
  if (run.rows() == 1) return;
  if (run.search.dtype == DType::kFloat64)
    Boruvka<double>(run, job).run();
  else
    Boruvka<float>(run, job).run();
}

}  // namespace lanefold::detail::cpu
