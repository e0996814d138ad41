// An Index is a copy of some points, whose TensorSpec carries what was prepared from them.
#include "operator/moves.h"
#include "ops/search/search.h"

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
          .radii = options.radii};
}

}  // namespace

Tensor detail::indexed_copy(const ConstView& points, Items<Attribute> attributes) {
  require_rows("Index", "points", points.spec.shape);
  Tensor copy(points.spec.dtype, points.spec.shape, points.spec.device);
  plan_copy(points.spec, copy.spec).run({points.data}, {copy.data});
  copy.spec =
      indexed(copy, attributes, {}, this_machine(), {}, std::make_shared<Tensor>(copy)).spec;
  return copy;
}

Index::Index(const ConstView& points, const IndexOptions& options)
    : points_(detail::indexed_copy(points, detail::attributes_from(options))),
      method_(options.method) {}

const Metric& Index::metric() const { return detail::index_of(points_.spec).metric; }

Neighbours Index::knn(const ConstView& x1, int64_t k, const QueryOptions& options) const {
  if (options.radii) detail::fail<ValueError>("knn", "it takes max_distance, and no radii");
  return lanefold::knn(x1, points_, k,
                       {.exclude_self = options.exclude_self,
                        .progress = options.progress,
                        .metric = metric(),
                        .max_distance = options.max_distance,
                        .method = method_});
}

NeighbourRows Index::radius(const ConstView& x1, double r, const QueryOptions& options) const {
  return lanefold::radius(x1, points_, r, within_options("radius", options, metric(), method_));
}

Tensor Index::count_within(const ConstView& x1, double r, const QueryOptions& options) const {
  return lanefold::count_within(x1, points_, r,
                                within_options("count_within", options, metric(), method_));
}

}  // namespace lanefold
