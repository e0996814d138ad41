#include "metrics/engine/norm.h"

namespace lanefold::detail {
namespace {

void check_box(std::string_view name, std::span<const double> box, std::vector<double>& settings) {
  Norm::check_settings(name, settings);
  for (const double side : box) {
    if (!(side > 0))
      fail<ValueError>(name, "box must be above 0, or inf for an open axis, got ", side);
  }
}

// The image within half a side of 0. Every step is exact.
Term nearest_image(Term x, Term side) {
  const Term is_open = !isfinite(side);
  const Term rest = apply(Opcode::kFloorMod, {where(x < 0, -x, x), where(is_open, 1, side)});
  const Term centred = where(rest > 0.5 * side, rest - side, rest);
  return where(is_open, x, where(x < 0, -centred, centred));
}

Embedding wrapped(const Pair& pair) {
  Embedding embedding = norm_embedding(pair.points, pair.setting(0), pair.setting(1) != 0);
  for (size_t i = 0; std::cmp_less(i, pair.features); ++i) {
    const double side = pair.values()[pair.values().size() == 1 ? 0 : i];
    embedding.periods.push_back(pair.is_double() ? side : static_cast<float>(side));
  }
  embedding.place = [sides = embedding.periods](const double* row, double* point) {
    for (size_t i = 0; i < sides.size(); ++i) {
      point[i] = std::abs(row[i]) < sides[i] || sides[i] == HUGE_VAL ? row[i]
                                                                     : std::fmod(row[i], sides[i]);
      if (std::abs(point[i]) > sides[i] / 2) point[i] -= std::copysign(sides[i], point[i]);
    }
    return 0.0;
  };
  // The tree wraps a difference in the formula's own steps.
  const bool is_widened = pair.is_double() && pair.points.dtype != DType::kFloat64;
  if (!is_widened && !pair.points.keeps_integers)
    embedding.kernel = norm_kernel(pair.points, pair.setting(0), pair.setting(1) != 0);
  return embedding;
}

Term periodic(Pair& pair) {
  if (!are_moderate(pair.values(), HUGE_VAL)) pair.widen();
  const Norm norm(pair, pair.setting(0), pair.setting(1) != 0);
  const Term side = pair.values().size() == 1 ? pair.parameter(0) : pair.parameters("box");
  pair.promise(wrapped(pair));
  const auto image_of = [&](Term row, graph::Source source) {
    const Term image = nearest_image(row, side);
    return pair.points.keeps_integers ? nearest_image(pair.with_rest(image, source), side) : image;
  };
  const Term wrapped_difference = image_of(pair.u, graph::kX1) - image_of(pair.v, graph::kX2);
  const Term difference = pair.points.keeps_integers
                              ? where(isfinite(side), wrapped_difference, pair.differences())
                              : wrapped_difference;
  return norm(where(abs(difference) > 0.5 * side, side - abs(difference), difference));
}

}  // namespace

LANEFOLD_METRIC("periodic", periodic, check_box);

}  // namespace lanefold::detail
