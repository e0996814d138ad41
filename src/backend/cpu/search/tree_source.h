// The tree as a source of pairs, for few features.
#pragma once

#include "backend/cpu/search/placed_tree.h"
#include "backend/cpu/search/query_group.h"

namespace lanefold::detail::cpu {

/// A longer list would cost more to keep in order than the pairs that it saves.
inline constexpr int64_t kLongestList = 255;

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
  void offer_listed(int64_t count);
  void keep_listed(int64_t count);
  int64_t offer_lanes(int64_t place);
  void offer(int lane, U value, int64_t position);
  U& coordinate(int64_t axis, int64_t lane) const {
    return packet_.coordinates[(axis * loops_.lanes) + lane];
  }
  double cycles_per_work() const { return 1 + (2.2 * real_of(embedding_.dimensions)); }
  U value_of(double norm) const { return static_cast<U>(is_squared_ ? norm * norm : norm); }

  const SearchRun& run_;
  const SearchJob& job_;
  const Consumer::Demand& demand_;
  const Embedding& embedding_;
  TreeLoops<U> loops_;
  Placer placer_;
  bool is_squared_;
  Packet<U> packet_;
  Deal<U>* deal_;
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
  TreeBounds bounds_;
  double stretch_ = 1;
};

}  // namespace lanefold::detail::cpu
