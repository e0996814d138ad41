#include "metrics/engine/pair_steps.h"

#include "metrics/engine/pair_shapes.h"
#include "metrics/engine/single_pairs.h"

namespace lanefold::detail {

namespace {

bool has_output(const Call& call, std::string_view name) {
  const std::vector<std::string>& names = call.schema->outputs;
  const auto index = static_cast<size_t>(std::ranges::find(names, name) - names.begin());
  // An empty gradient of the parameters needs no work. The schedules themselves deal with
  // empty gradients of the points.
  return index < names.size() && call.outputs[index] &&
         (name != kParameterGradient || call.output(index).count() != 0);
}

// The points on each side of a slab beyond which a larger one would gain nothing. The call has at
// least twice as many.
int64_t repaying_points(const Call& call) {
  int64_t fewest = 4096;
  int64_t total = 0;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (!call.schema->inputs[i].core.ends_with('M')) continue;
    fewest = std::min(fewest, call.input(i).shape.from_end(2));
    total = saturating_add(total, call.input(i).shape.from_end(2));
  }
  return std::min(fewest, total / 2);
}

}  // namespace

Planned plan_matrix(const Call& call, const BoundMetric& metric) {
  if (call.input(0).count() == 0 && metric.is_zero_without_features()) return plan_zeros(call);
  const TensorSpec& matrix = call.output(0);
  if (metric.is_one_fold()) {
    const PairGeometry pairs = make_geometry({&call.input(0), &call.input(1), &matrix}, call.dtype);
    if (Planned whole = call.backend->distances(metric, pairs, call.dtype)) return whole;
  }
  const auto write = [&](const PairSteps& steps, Script& script) {
    steps.distances_into(script, script.part(input_window(call, 0, Role::kRowPoints)),
                         script.part(input_window(call, 1, Role::kColumnPoints)),
                         script.part(output_window(call, 0, Role::kPairs)));
  };
  const PairSteps steps(call, metric);
  if (const std::optional<Dims> thin = steps.thin_slab(matrix.shape)) {
    return call.backend->side_by_side(metric.name, matrix.shape, *thin,
                                      [&](const Backend& alone, Script& script) {
                                        Call there = call;
                                        there.backend = &alone;
                                        write({there, metric}, script);
                                      });
  }
  const Dims slab = choose_slab(matrix.shape, steps.matrix_limits(matrix.dtype));
  return plan_slabs(metric.name, matrix.shape, slab, [&](Script& script) { write(steps, script); });
}

Schema with_parameter_gradient(Schema schema) {
  schema.outputs.emplace_back(kParameterGradient);
  return schema;
}

PairSteps::PairSteps(const Call& call, const BoundMetric& metric)
    : Steps(call),
      call_(call),
      metric_(metric),
      converts_points_(!metric.is_one_fold() ||
                       (!traits().converts_inputs &&
                        std::ranges::any_of(call.inputs,
                                            [&](const OptionalSpec& input) {
                                              return input && input->dtype != call.dtype;
                                            }))),
      needed_{has_output(call, "grad_x1") || has_output(call, "grad_x"),
              has_output(call, "grad_x2") || has_output(call, "grad_x"),
              has_output(call, kParameterGradient)} {
  if (!metric.is_one_fold()) forward_.emplace(metric.formula);
  if (metric.slope == nullptr && metric.gradient == BoundMetric::Gradient::kGiven &&
      needed_ != std::array<bool, 3>{})
    backward_.emplace(metric.formula, needed_, traits().sums_both_sides);

  int64_t pair_bytes = size_of(computed_);
  int64_t feature_bytes = size_of(computed_);
  for (const auto* staged : {&forward_, &backward_}) {
    if (!*staged) continue;
    pair_bytes = std::max(pair_bytes, (*staged)->pair_bytes());
    feature_bytes = std::max(feature_bytes, (*staged)->feature_bytes());
  }
  const int64_t features = std::max<int64_t>(points_of(call).features, 1);
  // Each slab prepares its points again, so long rows get larger slabs. They take a part of the
  // room that the scratch bound allows for the points, and less where 16-bit gradients need some
  // of it for their float32 totals.
  const int64_t spare =
      forward_ || backward_ ? repaying_points(call) * features * size_of(dtype_) : 0;
  // Transforming points takes so long that only many repay it. They take the room of a few
  // matrices.
  const int64_t fewest = forward_ && forward_->transforms() ? 8 * features : 2;
  const int64_t slab = traits().slab_bytes;
  plane_pairs_ =
      std::clamp<int64_t>((slab + (spare / 2)) / pair_bytes, 1, slab / size_of(computed_));
  plane_points_ = std::max((slab + spare) / feature_bytes / features, fewest);
}

SlabLimits PairSteps::matrix_limits(DType result) const {
  const bool is_in_place =
      forward_ && metric_.formula->type == result && forward_->pair_bytes() == size_of(result);
  return is_in_place ? SlabLimits{plane_points_ * plane_points_, plane_points_, plane_points_ / 2}
                     : distance_limits();
}

std::optional<Dims> PairSteps::thin_slab(const Dims& shape) const {
  constexpr int64_t kFewestPoints = 64;
  if (!forward_ || forward_->transforms() || traits().core_bytes == 0) return std::nullopt;
  const int64_t few = std::min(shape.from_end(1), shape.from_end(2));
  const int64_t point_bytes =
      (forward_->feature_bytes() * points_of(call_).features) + (few * forward_->pair_bytes());
  const int64_t many =
      std::max(traits().core_bytes / std::max<int64_t>(point_bytes, 1), kFewestPoints);
  // Each slab prepares the few points again, and each thread needs the memory of a slab.
  if (few > many / 2 || point_bytes > 4 * traits().core_bytes / many ||
      TensorSpec(dtype_, shape).count() / 4 < few * many)
    return std::nullopt;
  return choose_slab(shape, {few * many, 2 * many, shape.from_end(1) == few ? few : many});
}

SlabLimits PairSteps::gradient_limits() const {
  return backward_ ? staged_limits() : square_limits();
}

SlabLimits PairSteps::staged_limits() const {
  return {plane_pairs_, plane_points_, static_cast<int64_t>(std::sqrt(plane_pairs_))};
}

Dims PairSteps::wide_slab(const Dims& shape, int64_t kept_per_row) const {
  const int64_t pairs = plane_pairs_;
  const int64_t rows = traits().steps_are_cheap && !forward_ ? 128 : 512;
  // The rows are limited even where points are not copied, since each row keeps some state.
  const int64_t points = converts_points_ ? plane_points_ : pairs / 4;
  return choose_slab(
      shape,
      {pairs, points, std::max({pairs / rows, shape.from_end(1) / kSlabsPerRow, kept_per_row})});
}

SlabLimits PairSteps::distance_limits() const {
  if (forward_) return staged_limits();
  SlabLimits limits = square_limits();
  if (!converts_points_) limits.points = std::max<int64_t>(limits.pairs / 2, 2);
  return limits;
}

SlabLimits PairSteps::square_limits() const {
  // Such a pass holds distances and weights, and the points, their gradients and sums of those.
  const int64_t pairs = std::max<int64_t>(plane_pairs_ / 2, 1);
  return {pairs, std::max<int64_t>(plane_points_ / (backward_ ? 1 : 4), 2),
          static_cast<int64_t>(std::sqrt(pairs))};
}

Window PairSteps::distances(Script& script, const Window& x1, const Window& x2,
                            DType result) const {
  const Window slab =
      script.temporary(result, pair_shape(call_.name, x1.spec.shape, x2.spec.shape));
  if (forward_) {
    distances_into(script, x1, x2, slab);
    return slab;
  }
  const DType dtype = x1.spec.dtype == computed_ && x2.spec.dtype == computed_ ? computed_ : dtype_;
  const Window rows = converts_points_ ? in_dtype(script, x1, dtype) : x1;
  const Window columns = converts_points_ ? in_dtype(script, x2, dtype) : x2;
  const PairGeometry geometry = make_geometry({&rows.spec, &columns.spec, &slab.spec}, dtype);
  script.add(backend_.distances(metric_, geometry, result), {rows, columns}, {slab});
  return slab;
}

Window PairSteps::distances_of(Script& script, size_t rows, size_t columns, DType result) const {
  return distances(script, script.part(input_window(call_, rows, Role::kRowPoints)),
                   script.part(input_window(call_, columns, Role::kColumnPoints)), result);
}

void PairSteps::distances_into(Script& script, const Window& x1, const Window& x2,
                               const Window& to) const {
  const Arena before = script.temporaries();
  if (forward_)
    forward_->distances(*this, script, x1, x2, to);
  else
    convert(script, distances(script, x1, x2, to.spec.dtype), to);
  script.free_temporaries_since(before);
}

Planned PairSteps::sum_gradients(const Dims& shape, const Dims& slab,
                                 std::vector<Gradient> gradients, const AddParts& add_parts,
                                 bool above_diagonal) const {
  gradients.resize(Totals::kParameters);
  if (needed_[2])
    gradients.push_back({output_window(call_, call_.outputs.size() - 1, Role::kFixed)});
  return sum_over_slabs(*this, metric_.name, shape, slab, gradients, add_parts, above_diagonal);
}

Window PairSteps::scaled(Script& script, const Window& incoming, const Totals& totals) const {
  if (!totals.scaled_down) return incoming;
  const Window weights = script.temporary(computed_, incoming.spec.shape);
  map(script, multiplied()[computed_], {incoming}, {weights}, {Param{kRetryScale}});
  return weights;
}

std::array<Window, 2> PairSteps::gradients(Script& script, const Window& incoming, const Window& x1,
                                           const Window& x2, const Window& distances,
                                           const Totals& totals) const {
  if (backward_) {
    const std::array parts =
        backward_->gradients(*this, script, scaled(script, incoming, totals), x1, x2);
    add_to(*this, script, totals.of[Totals::kParameters], parts[2]);
    return {parts[0], parts[1]};
  }
  std::array<Window, 2> results;
  if (!needed_[0] && !needed_[1]) return results;
  PairSpecs specs{&x1.spec, &x2.spec, &incoming.spec};
  if (distances.is_present() && metric_.slope_reads_distance()) specs[kDistances] = &distances.spec;
  for (const int side : {0, 1}) {
    if (!needed_[side]) continue;
    results[side] = script.temporary(computed_, (side == 0 ? x1 : x2).spec.shape);
    specs[kRowGradient + side] = &results[side].spec;
  }
  script.add(backend_.gradients(metric_, specs, totals.scaled_down), {incoming, x1, x2, distances},
             {results[0], results[1]});
  return results;
}

std::array<Window, 2> PairSteps::listed_gradients(Script& script, const Window& incoming,
                                                  const Window& x1, const Window& x2,
                                                  const Totals& totals) const {
  const Dims& shape = x2.spec.shape;
  if (!backward_ || needed_[2] || !maps_single_pairs(*metric_.formula, shape[2], computed_))
    return gradients(script, incoming, x1, x2, {}, totals);
  const Window weights = scaled(script, incoming, totals).reshaped(shape.without_last(1));
  std::array parts = single_pair_gradients(*this, script, *metric_.formula, weights, {x1, x2},
                                           {needed_[0], needed_[1]});
  if (needed_[0] && shape[1] > 1) {
    const Window each = std::exchange(parts[0], script.temporary(computed_, x1.spec.shape));
    reduce(script, summed()[computed_], {each}, parts[0]);
  }
  return parts;
}

void PairSteps::add_gradients(Script& script, const Window& incoming, const Window& x1,
                              const Window& x2, const Window& distances,
                              const Totals& totals) const {
  const Window rows = points(script, script.part(x1));
  const Window columns = points(script, script.part(x2));
  const auto parts = gradients(script, incoming, rows, columns, distances, totals);
  for (size_t i = 0; i < parts.size(); ++i) add_to(*this, script, totals.of[i], parts[i]);
}

}  // namespace lanefold::detail
