// The searches' one-line calls, and the Index.
#include "lanefold/detail/ops/search.h"
#include "operator/moves.h"
#include "ops/search/search.h"

namespace lanefold {
namespace {

std::vector<Attribute> attributes_of(const auto& options, Items<Attribute> others) {
  std::vector<Attribute> all = {{"p", options.p}, {"root", options.root}};
  if (options.metric) all.push_back({"metric", *options.metric});
  if constexpr (requires { options.method; })
    all.push_back({"method", static_cast<int64_t>(options.method)});
  all.insert(all.end(), others.begin(), others.end());
  return all;
}

std::vector<OptionalInput> inputs_of(const ConstView& x1, const ConstView& x2,
                                     const auto& options) {
  return {x1, x2, options.lengths[0], options.lengths[1], options.offsets[0], options.offsets[1]};
}

// Runs an operator, whose errors then speak in the name of the function that was called.
std::vector<std::optional<Tensor>> run_as(std::string_view name, const Operator& op,
                                          Items<OptionalInput> inputs, Items<Attribute> attributes,
                                          const Progress& progress) {
  const auto renamed = [&](const std::exception& error) {
    const std::string& own = op.schema().name;
    std::string message = error.what();
    return message.starts_with(own + ":") ? message.replace(0, own.size(), name) : message;
  };
  try {
    return op(inputs, attributes, {.progress = progress});
  } catch (ValueError& error) {
    error = ValueError(renamed(error));
    throw;
  } catch (TypeError& error) {
    error = TypeError(renamed(error));
    throw;
  } catch (MemoryError& error) {
    error = MemoryError(renamed(error));
    throw;
  }
}

// Each of the two passes of `radius` is half of the work.
Progress half_of(const Progress& progress, int64_t pass) {
  if (!progress) return nullptr;
  return [&progress, pass](int64_t done, int64_t total) {
    return progress(((pass * total) + done) / 2, total);
  };
}

}  // namespace

Tensor detail::copy_points(const ConstView& points) {
  require_rows("Index", "points", points.spec.shape);
  Tensor copy(points.spec.dtype, points.spec.shape, points.spec.device);
  plan_copy(points.spec, copy.spec).run({points.data}, {copy.data});
  return copy;
}

Neighbours knn(const ConstView& x1, const ConstView& x2, int64_t k, const KnnOptions& options) {
  std::vector<OptionalInput> inputs = inputs_of(x1, x2, options);
  while (!inputs.back()) inputs.pop_back();
  std::vector<Attribute> attributes =
      attributes_of(options, {{"k", k}, {"exclude_self", options.exclude_self}});
  const bool is_plain = inputs.size() == 2 && options.max_distance == HUGE_VAL &&
                        options.method == SearchMethod::kAuto;
  if (is_plain)
    std::erase_if(attributes,
                  [](const Attribute& attribute) { return attribute.name == "method"; });
  else
    attributes.push_back({"max_distance", options.max_distance});
  const auto results =
      run_as("knn", is_plain ? ops::knn() : ops::nearest(), inputs, attributes, options.progress);
  return {results[0].value(), results[1].value()};
}

NeighbourRows radius(const ConstView& x1, const ConstView& x2, double r,
                     const RadiusOptions& options) {
  std::vector<OptionalInput> inputs = inputs_of(x1, x2, options);
  std::vector<Attribute> attributes =
      attributes_of(options, {{"r", r}, {"exclude_self", options.exclude_self}});
  const Tensor starts =
      run_as("radius", ops::radius_starts(), inputs, attributes, half_of(options.progress, 0))[0]
          .value();
  const int64_t total =
      detail::backend_for("radius", starts.spec.device)
          ->read(static_cast<const int64_t*>(starts.data) + starts.spec.count() - 1);
  detail::require_room("radius", total,
                       kFloats.contains(x1.spec.dtype) ? size_of(x1.spec.dtype) : 8,
                       x1.spec.device);
  inputs.emplace_back(starts);
  attributes.push_back({"total", total});
  const auto results =
      ops::radius()(inputs, attributes, {.progress = half_of(options.progress, 1)});
  return {results[0].value(), results[1].value(), starts};
}

PairGradients radius_backward(const ConstView& grad, const ConstView& x1, const ConstView& x2,
                              const ConstView& index, const ConstView& starts,
                              const KnnBackwardOptions& options) {
  const auto results = ops::radius_backward()(
      {grad, x1, x2, index, starts},
      attributes_of(options, {{"needs_x1", options.needs_x1}, {"needs_x2", options.needs_x2}}));
  return {results[0], results[1]};
}

Index::Index(const ConstView& points, const IndexOptions& options)
    : points_(detail::copy_points(points)),
      metric_(detail::indexed_metric(points_, attributes_of(options, {}), {}, true, this_machine(),
                                     {})),
      method_(options.method) {}

Neighbours Index::knn(const ConstView& x1, int64_t k, const QueryOptions& options) const {
  return lanefold::knn(x1, points_, k,
                       {.exclude_self = options.exclude_self,
                        .progress = options.progress,
                        .metric = metric_,
                        .max_distance = options.max_distance,
                        .method = method_});
}

NeighbourRows Index::radius(const ConstView& x1, double r, const QueryOptions& options) const {
  if (options.max_distance != HUGE_VAL)
    detail::fail<ValueError>("radius", "it takes r, and no max_distance");
  return lanefold::radius(x1, points_, r,
                          {.exclude_self = options.exclude_self,
                           .progress = options.progress,
                           .metric = metric_,
                           .method = method_});
}

}  // namespace lanefold
