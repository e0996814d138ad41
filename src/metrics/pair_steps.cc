#include "metrics/pair_steps.h"

#include "metrics/pair_shapes.h"

namespace lanefold::detail {

Planned plan_matrix(const Call& call, const BoundMetric& metric) {
  if (call.input(0).count() == 0 && metric.is_zero_without_features()) return plan_zeros(call);
  const TensorSpec& matrix = call.output(0);
  if (metric.is_one_fold()) {
    const PairGeometry pairs = make_geometry({&call.input(0), &call.input(1), &matrix}, call.dtype);
    if (Planned whole = call.backend->distances(metric, pairs, call.dtype)) return whole;
  }
  const PairSteps steps(call, metric, call.input(0).shape.from_end(1));
  auto slabs = std::make_unique<Slabs>(metric.name, matrix.shape);
  slabs->each(choose_slab(matrix.shape, steps.distance_limits()), [&](Script& script) {
    steps.convert(script, steps.distances_of(script, 0, 1, call.dtype),
                  script.part(output_window(call, 0, Role::kPairs)));
  });
  return slabs;
}

PairSteps::PairSteps(const Call& call, const BoundMetric& metric, int64_t features)
    : Steps(call),
      call_(call),
      metric_(metric),
      features_(std::max<int64_t>(features, 1)),
      converts_points_(!metric.is_one_fold() ||
                       (!traits().converts_inputs &&
                        std::ranges::any_of(call.inputs, [&](const OptionalSpec& input) {
                          return input && input->dtype != call.dtype;
                        }))) {}

int64_t PairSteps::plane_pairs() const {
  const int64_t sums = metric_.fold != nullptr ? 1 : std::ssize(metric_.parts->sums);
  return std::max<int64_t>(traits().slab_bytes / size_of(computed_) / sums, 1);
}

Dims PairSteps::wide_slab(const Dims& shape, int64_t kept_per_row) const {
  const int64_t pairs = plane_pairs();
  const int64_t rows = traits().steps_are_cheap ? 128 : 512;
  // The rows are limited even where points are not copied, since each row keeps some state.
  const int64_t points = converts_points_ ? std::max<int64_t>(pairs / features_, 2) : pairs / 4;
  return choose_slab(
      shape,
      {pairs, points, std::max({pairs / rows, shape.from_end(1) / kSlabsPerRow, kept_per_row})});
}

SlabLimits PairSteps::distance_limits() const {
  SlabLimits limits = square_limits();
  if (!converts_points_) limits.points = std::max<int64_t>(limits.pairs / 2, 2);
  return limits;
}

SlabLimits PairSteps::square_limits() const {
  // Such a pass holds distances and weights, and the points, their gradients and sums of those.
  const int64_t pairs = std::max<int64_t>(plane_pairs() / 2, 1);
  return {pairs, std::max<int64_t>(pairs / 2 / features_, 2),
          static_cast<int64_t>(std::sqrt(pairs))};
}

BoundMetric PairSteps::part(const FoldVariant& fold, const SlopeVariant* slope) const {
  BoundMetric metric = metric_;
  metric.fold = &fold;
  metric.slope = slope;
  return metric;
}

Window PairSteps::fold(Script& script, const BoundMetric& metric, const Window& x1,
                       const Window& x2, DType result) const {
  const Window slab =
      script.temporary(result, pair_shape(call_.name, x1.spec.shape, x2.spec.shape));
  const DType dtype = x1.spec.dtype == computed_ && x2.spec.dtype == computed_ ? computed_ : dtype_;
  const Window rows = converts_points_ ? in_dtype(script, x1, dtype) : x1;
  const Window columns = converts_points_ ? in_dtype(script, x2, dtype) : x2;
  const PairGeometry geometry = make_geometry({&rows.spec, &columns.spec, &slab.spec}, dtype);
  script.add(backend_.distances(metric, geometry, result), {rows, columns}, {slab});
  return slab;
}

// Row sums use the distance kernel, with a dummy second point. Unlike in a reduction, the layout
// and the slab's shape then cannot change their rounding.
PairSteps::Prepared PairSteps::prepare(Script& script, const Window& points) const {
  const MetricVariant& parts = *metric_.parts;
  if (parts.prepare.empty()) return {{}, points};
  Window unread = points;
  unread.spec = TensorSpec(computed_, {1, points.spec.shape.from_end(1)}, {0, 0});
  BoundMetric of_row = part(parts.row_sum[0]);
  of_row.promises = {};
  const Prepared prepared{fold(script, of_row, points, unread, computed_),
                          script.temporary(computed_, points.spec.shape)};
  map(script, parts.prepare[0], {points, prepared.row_sums}, {prepared.points}, metric_.params);
  return prepared;
}

std::vector<Window> PairSteps::sums(Script& script, const Window& x1, const Window& x2) const {
  std::vector<Window> all;
  for (const FoldVariant& sum : metric_.parts->sums)
    all.push_back(fold(script, part(sum), x1, x2, computed_));
  return all;
}

Window PairSteps::distances(Script& script, const Window& x1, const Window& x2,
                            DType result) const {
  if (metric_.is_one_fold()) return fold(script, metric_, x1, x2, result);
  const Window rows = prepare(script, widened(script, x1)).points;
  const Window columns = prepare(script, widened(script, x2)).points;
  if (metric_.fold != nullptr)
    return in_dtype(script, fold(script, metric_, rows, columns, computed_), result);
  const std::vector<Window> all = sums(script, rows, columns);
  map(script, metric_.parts->finish[0], all, {all[0]}, metric_.params);
  return in_dtype(script, all[0], result);
}

Window PairSteps::distances_of(Script& script, size_t rows, size_t columns, DType result) const {
  return distances(script, script.part(input_window(call_, rows, Role::kRowPoints)),
                   script.part(input_window(call_, columns, Role::kColumnPoints)), result);
}

// Each sum's slope gives its share of the gradient of `own`, whose rows come first in the pairs.
Window PairSteps::gradient_of_side(Script& script, const std::vector<Window>& weights,
                                   const Window& own, const Window& other, bool own_is_x2,
                                   bool scaled_down) const {
  const MetricVariant& parts = *metric_.parts;
  const FoldVariant& any_fold = metric_.fold != nullptr ? *metric_.fold : parts.sums[0];
  const Window total = script.temporary(computed_, own.spec.shape);
  const Window later = weights.size() > 1 ? script.temporary(computed_, own.spec.shape) : Window{};
  for (size_t i = 0; i < weights.size(); ++i) {
    const Window incoming = own_is_x2 ? weights[i].transposed() : weights[i];
    const Window& share = i == 0 ? total : later;
    const SlopeVariant& slope = (own_is_x2 ? parts.slopes_in_y : parts.slopes_in_x)[i];
    script.add(backend_.gradients(part(any_fold, &slope),
                                  {&own.spec, &other.spec, &incoming.spec, nullptr, &share.spec},
                                  scaled_down),
               {incoming, own, other, {}}, {share, {}});
    if (i > 0) map(script, added()[computed_], {total, later}, {total});
  }
  return total;
}

std::array<Window, 2> PairSteps::gradients(Script& script, const Window& incoming, const Window& x1,
                                           const Window& x2, const Window& distances,
                                           std::array<bool, 2> needed, bool scaled_down) const {
  const std::array given = {x1, x2};
  std::array<Window, 2> results;
  if (metric_.slope != nullptr) {
    PairSpecs specs{&x1.spec, &x2.spec, &incoming.spec};
    if (distances.is_present() && metric_.slope_reads_distance())
      specs[kDistances] = &distances.spec;
    for (const int side : {0, 1}) {
      if (!needed[side]) continue;
      results[side] = script.temporary(computed_, given[side].spec.shape);
      specs[kRowGradient + side] = &results[side].spec;
    }
    script.add(backend_.gradients(metric_, specs, scaled_down), {incoming, x1, x2, distances},
               {results[0], results[1]});
    return results;
  }

  // The chain rule: back through the finish, each sum, and the preparation.
  const MetricVariant& parts = *metric_.parts;
  const std::array prepared = {prepare(script, x1), prepare(script, x2)};
  std::vector<Window> weights = {incoming};
  if (!parts.finish_backward.empty()) {
    std::vector<Window> inputs = weights = sums(script, prepared[0].points, prepared[1].points);
    inputs.insert(inputs.begin(), incoming);
    map(script, parts.finish_backward[0], inputs, weights, metric_.params);
  }
  for (const int side : {0, 1}) {
    if (!needed[side]) continue;
    const auto& [row_sums, points] = prepared[side];
    const Window& g = results[side] = gradient_of_side(
        script, weights, points, prepared[1 - side].points, side == 1, scaled_down);
    if (parts.prepare.empty()) continue;
    const Window of_sums = script.temporary(computed_, row_sums.spec.shape);
    reduce(script, parts.row_sum_backward[0], {g, given[side], row_sums}, of_sums, metric_.params);
    map(script, parts.prepare_backward[0], {g, of_sums, given[side], row_sums}, {g},
        metric_.params);
  }
  return results;
}

}  // namespace lanefold::detail
