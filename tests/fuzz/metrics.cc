#include "metrics.h"

#include <numeric>

namespace lanefold::fuzz {
namespace {

using Row = std::vector<Real>;

template <class Term>
Real sum_of(const Row& u, const Row& v, Term term) {
  return std::inner_product(u.begin(), u.end(), v.begin(), Real{0}, std::plus{}, term);
}

Real total(const Row& row) { return std::accumulate(row.begin(), row.end(), Real{0}); }

Real norm(const Row& row, Real p = 2, bool root = true) {
  Real top = 0;
  for (const Real value : row) top = std::max(top, std::abs(value));
  if (top == 0 || p == kInf) return top;
  const Real sum = sum_of(row, row, [&](Real a, Real) { return std::pow(std::abs(a) / top, p); });
  return root ? top * std::pow(sum, 1 / p) : std::pow(top, p) * sum;
}

Row unit(Row row, bool is_centred) {
  for (int pass = 0; is_centred && pass < 2 && !row.empty(); ++pass) {
    const Real centre = pass == 0 ? row[0] : total(row) / row.size();
    for (Real& value : row) value -= centre;
  }
  const Real length = norm(row);
  for (Real& value : row) value /= length;
  return row;
}

Real jensenshannon(const Row& u, const Row& v) {
  const auto is_refused = [](const Row& row) {
    return total(row) == 0 || std::ranges::min(row) < 0;
  };
  if (is_refused(u) || is_refused(v)) return kInf;
  const std::array totals = {total(u), total(v)};
  return std::sqrt(sum_of(u, v, [&](Real a, Real b) {
    const Real size = (a / totals[0]) + (b / totals[1]);
    const Real t = size == 0 ? 0 : ((a / totals[0]) - (b / totals[1])) / size;
    const Real apart = ((1 + t) * std::log1p(t)) + ((1 - t) * std::log1p(-t));
    const Real close = std::log1p(-t * t) + (2 * t * std::atanh(t));
    return size * (std::abs(t) == 1 ? std::log(4.0L) : std::abs(t) < 0.5 ? close : apart) / 4;
  }));
}

Real haversine(const Row& u, const Row& v) {
  const auto on_sphere = [](const Row& x) {
    return Row{std::cos(x[0]) * std::cos(x[1]), std::cos(x[0]) * std::sin(x[1]), std::sin(x[0])};
  };
  const auto chord = [&](Real sign) {
    return std::sqrt(sum_of(on_sphere(u), on_sphere(v),
                            [&](Real a, Real b) { return std::pow(a - (sign * b), 2); }));
  };
  return 2 * std::atan2(chord(1), chord(-1));
}

Row bits_of(const Row& bytes) {
  Row bits;
  for (size_t i = 0; i < 8 * bytes.size(); ++i)
    bits.push_back((static_cast<unsigned>(bytes[i / 8]) >> (i % 8)) & 1U);
  return bits;
}

Real counted(std::string_view name, const Row& u, const Row& v) {
  const Real all = u.size();
  if (name.ends_with("hamming")) return sum_of(u, v, std::not_equal_to{}) / all;
  const Real both = sum_of(u, v, std::logical_and{});
  const Real only_u = sum_of(u, u, std::logical_and{}) - both;
  const Real differ = sum_of(u, v, std::logical_or{}) - both;
  const Real crossed = only_u * (differ - only_u);
  if (name.ends_with("jaccard")) return differ == 0 ? 0 : differ / (both + differ);
  if (name == "dice") return differ / (both + both + differ);
  if (name == "rogerstanimoto") return 2 * differ / (all + differ);
  if (name == "russellrao") return (all - both) / all;
  if (name == "sokalsneath") return 2 * differ / (both + differ + differ);
  return crossed == 0 ? 0 : 2 * crossed / ((both * (all - both - differ)) + crossed);
}

// The norms of scaled, dropped or wrapped differences.
Allowed allowed_norm(const MetricChoice& metric, const Type& type, const Row& u, const Row& v) {
  const bool takes_p = metric.name == "minkowski" || metric.name == "periodic";
  const Real p = takes_p ? metric.p : 2;
  Row differences;
  Row slack;
  for (size_t i = 0; i < u.size(); ++i) {
    const Real value = metric.values.empty() ? 1 : metric.values[i % metric.values.size()];
    if (value == 0 || (metric.name == "nan_euclidean" && std::isnan(u[i] + v[i]))) continue;
    Real difference = u[i] - v[i];
    // A difference that overflows counts as infinite.
    if (!std::isfinite(type.computed().rounded(difference))) return Allowed::anything();
    if (metric.name == "minkowski") difference *= std::pow(value, 1 / p);
    if (metric.name == "seuclidean") difference /= std::sqrt(value);
    if (metric.name == "periodic" && value != kInf) {
      difference = std::remainder(std::remainder(u[i], value) - std::remainder(v[i], value), value);
      slack.push_back(type.computed().spacing(value));
    }
    differences.push_back(difference);
  }
  const bool root = !takes_p || metric.root;
  const Real factor = metric.name == "nan_euclidean"
                          ? std::sqrt(static_cast<Real>(u.size()) / differences.size())
                          : 1;
  if (std::isnan(factor) || std::isinf(factor)) return Allowed::exactly(kNaN);
  // A scaled difference may be subnormal.
  const Real error = norm(slack, p) + norm(Row(u.size(), type.computed().spacing(0)), p);
  const auto at = [&](Real sign) {
    const Real length = std::max(
        (norm(differences, p) * (1 + (sign * type.tolerance()))) + (sign * error), Real{0});
    return Allowed::near(factor * (root || p == kInf ? length : std::pow(length, p)),
                         type.computed().spacing(0), type);
  };
  return {at(-1).low, at(1).high};
}

// Its VI is L'L for a lower triangle of ones, so whitening gives running sums.
Allowed allowed_mahalanobis(const Type& type, const Row& u, const Row& v) {
  Row sums(u.size());
  std::ranges::transform(u, v, sums.begin(), std::minus{});
  std::partial_sum(sums.begin(), sums.end(), sums.begin());
  const Real size = (norm(u, 1) + norm(v, 1)) * u.size();
  if (size > 1e300) return Allowed::anything();
  return Allowed::near(norm(sums), (type.tolerance() * norm(sums)) + (1e-13L * size), type);
}

}  // namespace

void draw_metric(Choices& choices, Call& call) {
  const size_t first = call.op.ends_with("_backward") ? 1 : 0;
  if (call.inputs.size() <= first || !call.inputs[first] || call.inputs[first]->shape.empty())
    return;
  // With a counting metric other dtypes are valid too, which the rules do not describe.
  const Type* const type = call.inputs[0] ? find_type(call.inputs[0]->dtype) : nullptr;
  if (type == nullptr || !type->is_float()) return;
  const int64_t features = call.inputs[first]->shape.back();
  MetricChoice metric{choices.pick<std::string>(
      {"cosine",         "correlation",   "inner",       "canberra", "braycurtis",
       "nan_euclidean",  "jensenshannon", "hamming",     "jaccard",  "dice",
       "rogerstanimoto", "russellrao",    "sokalsneath", "yule",     "packed_hamming",
       "packed_jaccard", "minkowski",     "seuclidean",  "periodic", "mahalanobis"})};
  if (choices.one_in(features == 2 ? 3 : 100)) metric.name = "haversine";
  if (metric.is_packed() && first != 0) metric.name.erase(0, std::string_view("packed_").size());
  for (size_t i = 0; metric.is_packed() && i < std::min<size_t>(call.inputs.size(), 2); ++i) {
    if (call.inputs[i]) call.inputs[i]->dtype = {kDLUInt, 8, 1};
  }
  if (metric.is_packed()) call.inputs.resize(std::min<size_t>(call.inputs.size(), 2));

  metric.p = choices.pick<double>({2, 2, 1, 3, 0.5, 1.75, 7, HUGE_VAL});
  metric.root = !choices.one_in(4);
  const int64_t count = std::clamp<int64_t>(features, 1, metric.name == "mahalanobis" ? 40 : 5000) +
                        (choices.one_in(40) ? 1 : 0);
  for (int64_t i = 0; metric.name == "mahalanobis" && i < count * count; ++i)
    metric.values.push_back(static_cast<double>(count - std::max(i / count, i % count)));
  const double rare = metric.name == "minkowski" ? 0 : HUGE_VAL;
  for (int64_t i = 0;
       (metric.name == "minkowski" || metric.name == "seuclidean" || metric.name == "periodic") &&
       i < count;
       ++i)
    metric.values.push_back(choices.random_below(8) == 0
                                ? rare
                                : static_cast<double>(1 + choices.random_below(64)) / 8);
  if (!metric.values.empty() && choices.one_in(40)) choices.among(metric.values) = std::nan("");

  if (!choices.one_in(40))
    std::erase_if(call.attributes,
                  [](const Attribute& given) { return given.name == "p" || given.name == "root"; });
  call.metric = std::move(metric);
}

bool is_well_made(const MetricChoice& metric) {
  return std::ranges::none_of(metric.values, [](double value) { return std::isnan(value); });
}

bool fits(const MetricChoice& metric, int64_t features) {
  const int64_t count = std::ssize(metric.values);
  if (metric.name == "haversine") return features == 2;
  if (metric.name == "mahalanobis") return features == std::llround(std::sqrt(count));
  return count == 0 || count == features || (count == 1 && metric.name == "periodic");
}

Allowed allowed_distance(const MetricChoice& metric, const Type& type, std::span<const Real> first,
                         std::span<const Real> second) {
  const Row u(first.begin(), first.end());
  const Row v(second.begin(), second.end());
  const std::string& name = metric.name;
  const Real e = type.tolerance();
  const auto relative = [&](Real value) { return Allowed::near(value, e * value, type); };
  if (metric.counts()) {
    const Real value =
        metric.is_packed() ? counted(name, bits_of(u), bits_of(v)) : counted(name, u, v);
    return Allowed::near(value, type.computed().spacing(value) / 2, type);
  }
  const auto is_ordinary = [&](Real value) {
    return std::isfinite(value) || (name == "nan_euclidean" && std::isnan(value));
  };
  if (!std::ranges::all_of(u, is_ordinary) || !std::ranges::all_of(v, is_ordinary))
    return Allowed::anything();

  if (name == "cosine" || name == "correlation") {
    const auto half_square = [](Real a, Real b) { return (a - b) * (a - b) / 2; };
    const Real value =
        u.empty() ? kNaN
                  : sum_of(unit(u, name != "cosine"), unit(v, name != "cosine"), half_square);
    return Allowed::near(value, e * (value + std::sqrt(value) + e), type);
  }
  if (name == "inner") {
    const Real size = sum_of(u, v, [](Real a, Real b) { return std::abs(a * b); });
    return Allowed::near(-sum_of(u, v, std::multiplies{}),
                         (e * size) + (u.size() * type.computed().spacing(0)), type);
  }
  if (name == "canberra")
    return relative(sum_of(u, v, [](Real a, Real b) {
      return a == b ? 0 : std::abs(a - b) / (std::abs(a) + std::abs(b));
    }));
  if (name == "braycurtis") {
    return relative(sum_of(u, v, [](Real a, Real b) { return std::abs(a - b); }) /
                    sum_of(u, v, [](Real a, Real b) { return std::abs(a + b); }));
  }
  if (name == "jensenshannon") return Allowed::near(jensenshannon(u, v), e, type);
  if (name == "haversine")
    return Allowed::near(haversine(u, v), (e * haversine(u, v)) + 1e-15L, type);
  return name == "mahalanobis" ? allowed_mahalanobis(type, u, v) : allowed_norm(metric, type, u, v);
}

}  // namespace lanefold::fuzz
