#include "backend/cpu/clusters/point_set.h"

#include <numeric>

namespace lanefold::detail::cpu {
namespace {

Search search_between(Search search, const TensorSpec& queries, const TensorSpec& points,
                      std::shared_ptr<const Consumer> consumer) {
  search.consumer = std::move(consumer);
  search.specs[Search::kQueries] = queries;
  search.specs[Search::kPoints] = points;
  search.shape = {queries.shape[0], points.shape[0]};
  search.find_clouds();
  return search;
}

}  // namespace

Search usual_search(Search search, const TensorSpec& queries, const TensorSpec& points) {
  constexpr Consumer::Demand kUsual{.k = 4, .seeks_nearest = true};
  return search_between(std::move(search), queries, points, std::make_shared<ListConsumer>(kUsual));
}

PointSet::PointSet(const ClusterRun& run, ConstView queries, ConstView points)
    : run_(run),
      queries_(std::move(queries)),
      points_(std::move(points)),
      prepared_(run.backend.build(usual_search(run.search, queries_.spec, points_.spec), *run.steps,
                                  points_.data, false)) {}

void PointSet::search(int64_t count, const Consumer& consumer, bool exclude_self) const {
  if (count == 0) return;
  TensorSpec queries = queries_.spec;
  queries.shape[0] = count;
  TensorSpec points = points_.spec;
  points.index = std::make_shared<IndexedPoints>(
      IndexedPoints{points_, nullptr, run_.search.dtype, run_.search.keeps_integers, prepared_});
  Search search =
      search_between(run_.search, queries, points, {std::shared_ptr<void>(), &consumer});
  search.exclude_self = exclude_self;
  if (prepared_->source == SourceKind::kAll && !search.bit_metric)
    search.method = SearchMethod::kBrute;
  const Planned plan = run_.backend.search(search, *run_.steps);
  plan->run({{queries_.data, points_.data},
             {},
             run_.backend.scratch(plan->workspace_bytes()).get(),
             run_.args.options});
}

OwnPoints::OwnPoints(const ClusterRun& run)
    : PointSet(run, run.input(0), run.input(0)), order_(run.rows()) {
  std::iota(order_.begin(), order_.end(), 0);
  if (has_tree()) renumber();
}

void OwnPoints::visit_tree(auto visit) const {
  with_tree(prepared_->source, [&]<class U>() {
    Tree<U> tree(prepared_->structures.get(), run_.search.embedding.value().dimensions,
                 run_.rows());
    tree.load();
    visit(tree);
  });
}

// The rows that the tree has left out come last.
void OwnPoints::renumber() {
  int64_t placed = 0;
  visit_tree([&]<class U>(const Tree<U>& tree) {
    placed = tree.count;
    run_.for_each(placed, 4, [&](int64_t point) {
      order_[point] = static_cast<int32_t>(tree.row(point));
      tree.record(point)[tree.dimensions] =
          std::bit_cast<U>(static_cast<typename Tree<U>::Word>(point));
    });
  });
  if (placed < run_.rows()) {
    std::vector<bool> is_placed(run_.rows());
    for (int64_t point = 0; point < placed; ++point) is_placed[order_[point]] = true;
    for (int64_t row = 0, point = placed; row < run_.rows(); ++row) {
      if (!is_placed[row]) order_[point++] = static_cast<int32_t>(row);
    }
  }
  const TensorSpec dense(points_.spec.dtype, points_.spec.shape);
  const int64_t size = size_of(dense.dtype);
  const int64_t features = run_.features();
  copy_ = run_.backend.scratch(dense.count() * size);
  const Source from{bytes_of(points_.data), points_.spec.byte_strides[0],
                    points_.spec.byte_strides[1]};
  run_.in_pieces(run_.rows(), 20 + features, [&](Range points) {
    with_word_of(static_cast<int>(size), [&]<class Word>(Word) {
      for (int64_t point = points.first; point < points.end(); ++point) {
        for (int64_t i = 0; i < features; ++i)
          reinterpret_cast<Word*>(copy_.get())[(point * features) + i] =
              read_at<Word>(from.at(order_[point], i).data);
      }
    });
  });
  queries_ = points_ = {copy_.get(), dense};
}

Groups OwnPoints::mask_of(const std::vector<int32_t>& groups) {
  if (!has_tree()) return {groups.data()};
  const auto joined = [](int32_t a, int32_t b) {
    return a == b || b == Groups::kHidden ? a : a == Groups::kHidden ? b : Groups::kMixed;
  };
  const auto join_children = [&](int64_t node) {
    node_groups_[node] = joined(node_groups_[2 * node], node_groups_[(2 * node) + 1]);
  };
  visit_tree([&](const auto& tree) {
    const auto at_leaf = [&](int64_t node) {
      const Range points = tree.positions(node);
      int32_t group = Groups::kHidden;
      for (int64_t i = points.first; i < points.end() && group != Groups::kMixed; ++i)
        group = joined(group, groups[i]);
      node_groups_[node] = group;
    };
    node_groups_.resize(size_t{2} << tree.depth);
    const int workers = workers_for(real_of(tree.count), run_.backend.machine());
    tree.traverse(workers, [](int64_t /*node*/) {}, at_leaf, join_children);
  });
  return {groups.data(), node_groups_.data()};
}

}  // namespace lanefold::detail::cpu
