// The tree as a source of pairs, for few features.
#pragma once

#include "backend/cpu/search/placed_tree.h"
#include "backend/cpu/search/query_group.h"

namespace lanefold::detail::cpu {

/// Finds the candidates of a group of queries, which come in the order of their leaves.
template <class U>
class TreeSource {
 public:
  TreeSource(const SearchRun& run, Arena& arena);

  void feed(QueryGroup& group, const Cloud& cloud, Range columns);
  /// Estimates the cycles for each query, from walks with the cloud's own points. The walks stop
  /// once the estimate is above `enough`.
  double cycles(const Cloud& cloud, double enough);

 private:
  using Word = typename Tree<U>::Word;
  struct Lane {
    Query* query;
    double slack;
    int64_t candidates;
  };

  void open(const Cloud& cloud);
  void take_off_selves(std::span<Query> queries);
  void add_lane(Query& query);
  void search_packet();
  void walk_packet();
  bool take_nearest(int lane);
  double reach_of_subtree(int lane) const;
  void collect();
  void offer(int lane, U value, int64_t position);
  double cycles_per_work() const { return 1 + (2.2 * real_of(embedding_.dimensions)); }
  U value_of(double norm) const { return static_cast<U>(is_squared_ ? norm * norm : norm); }

  const SearchRun& run_;
  const SearchJob& job_;
  const Consumer::Demand& demand_;
  const Embedding& embedding_;
  TreeLoops<U> loops_;
  Placer placer_;
  bool is_squared_;
  U* coordinates_;
  U* periods_;
  U* slacks_;
  U* certain_;
  Packet<U> packet_;
  std::array<Lane, kMostLanes> lanes_{};
  int used_ = 0;
  /// After packets that cost more than brute force: how many to leave to that now, and next time.
  int64_t skipping_ = 0;
  int64_t next_skip_ = 0;

  // The rest describes the current cloud. Lengths are in the tree's units.
  const Cloud* cloud_ = nullptr;
  Source points_{};
  Exact* exact_ = nullptr;
  std::optional<PlacedTree<U>> tree_;
  double slack_ = 0;
  double stretch_ = 1;
  /// Before the slack: the norms beyond which nothing is kept, and within which everything is.
  double outer_ = 0;
  double inner_ = 0;
  /// Beyond this norm distances may overflow and tie, or rows that the tree left out may be nearer.
  double safe_ = 0;
  bool gives_bits_ = false;
};

}  // namespace lanefold::detail::cpu
