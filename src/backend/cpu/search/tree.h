// A k-d tree over the points of one cloud, with coordinates of type U.
#pragma once

#include "backend/cpu/search/loops.h"
#include "backend/cpu/search/placer.h"

namespace lanefold::detail::cpu {

/// A query's row is kept in the low bits of its place in the order, and its leaf in the rest.
inline constexpr int kRowBits = 36;
inline constexpr int64_t kMostTreePoints = INT32_MAX;

template <class U>
class Tree : public TreeView<U> {
 public:
  struct Header {
    int64_t count;
    /// Coordinates are those of the Embedding, less the centre, times this power of two.
    double scale;
    /// The most that any point adds to the Embedding's slack.
    double slack;
    /// Whether the coordinates are the rows themselves.
    bool is_verbatim;
  };

  static Footprint footprint(int64_t dimensions);
  static Footprint spare_footprint(const SearchJob& job);
  static void build(const SearchJob& job, const Cloud& cloud, std::byte* structures,
                    std::byte* spare, const Crew& crew);

  Tree(const SearchJob& job, const Cloud& cloud, std::byte* structures, bool is_built = true);

  /// Whether this search's rows are their own coordinates, with no rounding.
  bool is_exact() const { return header->is_verbatim && (sizeof(U) == 8) == job_.is_double(); }
  /// Writes a row's coordinates `stride` apart, and returns its own part of the slack.
  double locate(Placer& placer, const RowReader& reader, const std::byte* row, U* to,
                int64_t stride) const;
  /// Writes each query's leaf and row.
  void find_leaves(Placer& placer, const std::byte* queries, Range positions,
                   uint64_t* order) const;

  Header* header;
  double* centre;

 private:
  void set_count(int64_t points);

  const SearchJob& job_;
};

/// Finds the candidates of a group of queries, which come in the order of their leaves.
template <class U>
class TreeFilter {
 public:
  TreeFilter(const SearchJob& job, Arena& arena);

  void run(const Cloud& cloud, std::byte* structures, std::span<Query> queries, Exact& exact);
  /// An estimate for each query, from walks with the cloud's own points. They stop once it is above
  /// `enough`.
  double cycles(const Cloud& cloud, std::byte* structures, double enough);

 private:
  using Word = typename TreeView<U>::Word;
  struct Lane {
    Query* query;
    double slack;
    int64_t candidates;
  };

  void open(const Cloud& cloud, std::byte* structures);
  void add_lane(Query& query);
  void search_packet();
  void walk_packet();
  bool take_nearest(int lane);
  double reach_of_subtree(int lane) const;
  void collect();
  void offer(int lane, U value, int64_t position);
  double cycles_per_work() const { return 1 + (2.2 * real_of(embedding_.dimensions)); }
  U value_of(double norm) const { return static_cast<U>(is_squared_ ? norm * norm : norm); }

  const SearchJob& job_;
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

  // The current cloud's. Lengths are in the tree's units.
  const Cloud* cloud_ = nullptr;
  Exact* exact_ = nullptr;
  std::optional<Tree<U>> tree_;
  double slack_ = 0;
  double stretch_ = 1;
  /// Before the slack: the norms beyond which nothing is kept, and within which everything is.
  double outer_ = 0;
  double inner_ = 0;
  /// Beyond it distances may overflow and tie, or rows that the tree left out may be nearer.
  double safe_ = 0;
  bool gives_bits_ = false;
};

}  // namespace lanefold::detail::cpu
