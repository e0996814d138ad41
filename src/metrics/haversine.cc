#include "metrics/engine/recipe.h"

namespace lanefold::detail {
namespace {

std::array<Term, 3> unit_vector(Term point) {
  return {cos(point[0]) * cos(point[1]), cos(point[0]) * sin(point[1]), sin(point[0])};
}

// The chord between unit vectors rises with the angle.
Embedding chord(const Points& points) {
  const double error = 4 * promised_error(points.dtype);
  const auto place = [](const double* row, double* point) {
    point[0] = std::cos(row[0]) * std::cos(row[1]);
    point[1] = std::cos(row[0]) * std::sin(row[1]);
    point[2] = std::sin(row[0]);
    return 0.0;
  };
  return {
      .low = 1 - error,
      .high = 1 + error,
      .slack = 4e-15,
      .length_at = [](double angle) { return angle < M_PI ? 2 * std::sin(angle / 2) : angle * 4; },
      .place = place,
      .dimensions = 3};
}

// The chord loses its digits near the antipode, and the chord to the antipode loses them nearby.
// The angle between the two keeps them everywhere.
Term haversine(Pair& pair) {
  if (pair.features != 2)
    fail<ValueError>(pair.op, "haversine needs rows of latitude and longitude, shape (2,), got ",
                     Dims{pair.features});
  pair.widen();
  pair.promise(chord(pair.points));
  const std::array a = unit_vector(pair.u);
  const std::array b = unit_vector(pair.v);
  const auto length = [](Term x, Term y, Term z) { return flat_root((x * x) + (y * y) + (z * z)); };
  return 2 * apply(Opcode::kAtan2, {length(a[0] - b[0], a[1] - b[1], a[2] - b[2]),
                                    length(a[0] + b[0], a[1] + b[1], a[2] + b[2])});
}

}  // namespace

LANEFOLD_METRIC("haversine", haversine);

}  // namespace lanefold::detail
