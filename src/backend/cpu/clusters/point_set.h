// Points with their tree or codes, for the series of searches that a clustering makes.
#pragma once

#include "backend/cpu/clusters/run.h"

namespace lanefold::detail::cpu {

/// A search like those, from which their source is chosen.
Search usual_search(Search search, const TensorSpec& queries, const TensorSpec& points);

/// Lists each row's nearest k. Calls `open(query)` before a row's first pair, and `close(query)`
/// after its last.
template <class Open, class Close>
class EachList : public ListConsumer {
 public:
  EachList(Demand wanted, Open open_one, Close close_one)
      : ListConsumer(wanted), open_(open_one), close_(close_one) {}

  void open(Query& query, const HostOperands& /*operands*/) const override { open_(query); }
  void close(std::span<Query> queries, const HostOperands& /*operands*/) const override {
    for (Query& query : queries) close_(query);
  }

 private:
  Open open_;
  Close close_;
};

class PointSet {
 public:
  PointSet(const ClusterRun& run, ConstView queries, ConstView points);

  /// For `count` of the queries, as the consumer's demand names them.
  void search(int64_t count, const Consumer& consumer, bool exclude_self = false) const;

 protected:
  const ClusterRun& run_;
  ConstView queries_;
  ConstView points_;
  std::shared_ptr<PreparedClouds> prepared_;
};

/// The call's points among themselves. If there is a tree they are renumbered in its order, so that
/// neighbours are near each other in memory.
class OwnPoints : public PointSet {
 public:
  explicit OwnPoints(const ClusterRun& run);

  bool has_tree() const { return is_tree(prepared_->source); }
  /// In the call's x.
  int32_t row_of(int64_t point) const { return order_[point]; }
  /// A mask that lasts until the next call.
  Groups mask_of(const std::vector<int32_t>& groups);

 private:
  void visit_tree(auto visit) const;
  void renumber();

  std::vector<int32_t> order_;
  std::shared_ptr<std::byte> copy_;
  std::vector<int32_t> node_groups_;
};

}  // namespace lanefold::detail::cpu
