// An Index is a copy of some points, whose TensorSpec carries what was prepared from them.
#include "operator/moves.h"
#include "ops/search/segments.h"

namespace lanefold {
namespace {

RadiusOptions within_options(std::string_view op, const QueryOptions& options, const Metric& metric,
                             SearchMethod method) {
  if (options.max_distance != HUGE_VAL)
    detail::fail<ValueError>(op, "it takes r, and no max_distance");
  return {.exclude_self = options.exclude_self,
          .progress = options.progress,
          .metric = metric,
          .method = method,
          .radii = options.radii,
          .allowed = options.allowed};
}

}  // namespace

ConstView detail::indexed_copy(const ConstView& points, Items<Attribute> attributes) {
  require_rows("Index", "points", points.spec.shape);
  // Sparse rows never change, and `indexed` refuses what stands for a changed index.
  if (const auto& index = points.spec.index; index && (index->sparse || index->segments))
    return indexed(points, attributes);
  const Tensor copy(points.spec.dtype, points.spec.shape, points.spec.device);
  plan_copy(points.spec, copy.spec).run({points.data}, {copy.data});
  return indexed(copy, attributes, {}, this_machine(), {}, std::make_shared<Tensor>(copy));
}

Index::Index(const ConstView& points, const IndexOptions& options)
    : points_(detail::indexed_copy(points, detail::attributes_from(options))),
      metric_(detail::index_of(points_.spec).metric),
      method_(options.method) {}

Index& Index::operator=(const Index& other) {
  if (this == &other) return *this;
  replace(other.points());
  metric_ = other.metric_;
  method_ = other.method_;
  return *this;
}

ConstView Index::points() const {
  const std::scoped_lock lock(replacing_);
  return points_;
}

void Index::replace(const ConstView& points) {
  const std::scoped_lock lock(replacing_);
  points_ = points;
}

int64_t Index::add(const ConstView& points) {
  const std::scoped_lock lock(changing_);
  const ConstView before = this->points();
  const int64_t first = detail::segments_of(before).next_id;
  replace(detail::with_points(before, points));
  return first;
}

void Index::remove(const ConstView& ids) {
  const std::scoped_lock lock(changing_);
  replace(detail::without_ids(points(), ids));
}

Neighbours Index::knn(const ConstView& x1, int64_t k, const QueryOptions& options) const {
  if (options.radii) detail::fail<ValueError>("knn", "it takes max_distance, and no radii");
  return lanefold::knn(x1, points(), k,
                       {.exclude_self = options.exclude_self,
                        .progress = options.progress,
                        .metric = metric(),
                        .max_distance = options.max_distance,
                        .method = method_,
                        .allowed = options.allowed});
}

NeighbourRows Index::radius(const ConstView& x1, double r, const QueryOptions& options) const {
  return lanefold::radius(x1, points(), r, within_options("radius", options, metric(), method_));
}

Tensor Index::count_within(const ConstView& x1, double r, const QueryOptions& options) const {
  return lanefold::count_within(x1, points(), r,
                                within_options("count_within", options, metric(), method_));
}

}  // namespace lanefold
