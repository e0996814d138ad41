#include "backend/cpu/search/choice.h"

#include "backend/cpu/pairwise/tiling.h"
#include "backend/cpu/search/screen.h"
#include "backend/cpu/search/tree.h"
#include "core/message.h"
#include "core/platform/platform.h"

namespace lanefold::detail::cpu {
namespace {

// Packed clouds may be very uneven, which only the run can see. A tree loses little on small clouds
// of few features, and saves much on a large one, so for those the guess is high.
double usual_cloud(const Search& search, const CloudGeometry& geometry) {
  const double clouds = real_of(std::max<int64_t>(geometry.segments, 1));
  return std::max(real_of(geometry.columns) / (search.features() <= 8 ? std::sqrt(clouds) : clouds),
                  1.0);
}

// In cycles, fitted to timings. They only choose, so rough ones do.
class Costs {
 public:
  Costs(const Search& search, const CloudGeometry& geometry, const Machine& machine)
      : search_(search),
        machine_(machine),
        queries_(real_of(geometry.positions())),
        points_(real_of(geometry.points())),
        cloud_(usual_cloud(search, geometry)),
        clouds_(real_of(geometry.clouds())),
        features_(real_of(search.features())),
        vectors_(features_ / lanes_of(compute_dtype(search.dtype), machine.target)),
        k_(search.keeps == Search::Keeps::kNearest ? std::clamp(real_of(search.k), 1.0, cloud_)
                                                   : 8) {}

  double building(Filter filter) const {
    const double placing = placing_cycles();
    if (is_tree(filter))
      return (clouds_ * 2000) +
             (points_ * (placing + (std::log2(1 + (cloud_ / 32)) * (12 + (1.5 * features_)))));
    if (filter == Filter::kCodes)
      return (clouds_ * 300 * features_) +
             (points_ * (placing + reading_cycles() + 120 + (0.9 * features_)));
    return filter == Filter::kNone ? points_ * vectors_ * (search_.metric.is_one_fold() ? 4 : 12)
                                   : clouds_ * 2000;
  }

  /// For a tree it is the least, which few dimensions give.
  double per_query(Filter filter) const {
    const double entering = k_ * std::log(1 + (cloud_ / k_));
    const double comparing = comparing_cycles();
    const double finishing = k_ * (40 + (6 * vectors_)) + (search_.metric.is_one_fold() ? 0 : 3000);
    if (is_tree(filter))
      return 150 + (k_ * (60 + std::min(k_, 255.0))) +
             (search_.metric.is_one_fold() ? 0 : finishing);
    if (filter == Filter::kRows) return 300 + (cloud_ * comparing) + (40 * entering) + finishing;
    if (filter == Filter::kCodes) {
      const double per_feature = machine_.target == CpuTarget::kBaseline           ? 1
                                 : screen_loops<float>(machine_.target).shift > 64 ? 1.0 / 96
                                                                                   : 1.0 / 30;
      return (cloud_ * (0.7 + (features_ * per_feature))) +
             (std::min(cloud_, 4 + (2 * entering)) * (comparing + 60)) + (3 * features_) +
             (k_ > 32 ? (40 * entering * std::log2(k_)) + (k_ * prices().exact) : 0) + finishing;
    }
    return 300 + prices().brute_force(cloud_, k_);
  }

  Prices prices() const {
    const BoundMetric& metric = search_.metric;
    const double pair =
        metric.is_one_fold()
            ? 0.45 + (vectors_ * 0.85 *
                      term_cycles(metric.fold->cpu(machine_.target, metric.root).fold.cost))
            : 2 + vectors_ + (placing_cycles() / 4096);
    return {.tiled = 1.2 * pair,
            .compared = comparing_cycles() + 20,
            .exact = metric.is_one_fold() ? 60 + (12 * vectors_) : 150 + (60 * vectors_),
            .grouping = metric.is_one_fold() ? 1.3 : 4};
  }

  double searching(Filter filter) const { return queries_ * per_query(filter); }
  double total(Filter filter) const { return building(filter) + searching(filter); }

 private:
  double comparing_cycles() const {
    return 40 + (1.2 * vectors_) + placing_cycles() + reading_cycles();
  }

  // For a point that must be gathered or converted before it is used.
  double reading_cycles() const {
    const TensorSpec& points = search_.spec(Search::kPoints);
    if (points.byte_strides.from_end(1) != size_of(points.dtype)) return 3 * features_;
    return points.dtype != compute_dtype(search_.dtype) ? 60 + (2 * vectors_) : 0;
  }

  double placing_cycles() const {
    const std::optional<Embedding>& embedding = search_.embedding;
    if (!embedding || !embedding->place || embedding->normalises) return 0;
    return 40 + (4 * features_) + (4 * real_of(embedding->place_terms));
  }

  const Search& search_;
  const Machine& machine_;
  double queries_;
  double points_;
  double cloud_;
  double clouds_;
  double features_;
  double vectors_;
  double k_;
};

// Why the method cannot serve, or nothing.
std::string objection_to(SearchMethod method, const Search& search, const CloudGeometry& geometry) {
  const std::optional<Embedding>& embedding = search.embedding;
  const bool is_inner = embedding && embedding->norm == Embedding::Norm::kInner;
  const bool is_screen = method == SearchMethod::kScreen;
  if (!embedding || (is_screen ? !is_inner && !embedding->is_euclidean() : is_inner))
    return join("the metric ", search.metric.name);
  if (embedding->dimensions > kMostScreenFeatures)
    return join("more than ", kMostScreenFeatures, " features");
  if (!is_screen && (geometry.columns > kMostTreePoints || geometry.rows.size() >> kRowBits != 0))
    return join("more than 2^31 - 1 points or 2^", kRowBits, " queries");
  return "";
}

// An Index takes at most half as much again as its points, and 32 bytes for each.
bool tree_fits_index(const Search& search, Footprint tree) {
  return tree.per_point <=
         (search.features() * size_of(search.spec(Search::kPoints).dtype) / 2) + 32;
}

// With few features nothing else comes near a tree, so it may take much of the free memory. With
// many, the call keeps to the size of its operands.
bool tree_fits_call(const Search& search, const CloudGeometry& geometry, const Machine& machine) {
  const int64_t dimensions = search.embedding->dimensions;
  const int64_t size = size_of(compute_dtype(search.dtype));
  const double bytes =
      (real_of(geometry.points()) * real_of(size) * ((2.25 * real_of(dimensions)) + 4)) +
      (16 * real_of(geometry.positions()));
  if (dimensions <= 16) return bytes < 0x1p28 || bytes < real_of(platform::free_host_bytes()) / 2;
  const double operands =
      real_of(geometry.points() + geometry.positions()) * real_of(dimensions * size);
  return bytes < operands + (0x1p23 * machine.threads);
}

}  // namespace

Prices prices_of(const Search& search, const CloudGeometry& geometry, const Machine& machine) {
  return Costs(search, geometry, machine).prices();
}

double cycles_with(Filter filter, const Search& search, const CloudGeometry& geometry,
                   const Machine& machine) {
  return Costs(search, geometry, machine).searching(filter);
}

Choice choose(const Search& search, const CloudGeometry& geometry, const Machine& machine,
              bool is_kept) {
  const Costs costs(search, geometry, machine);
  const auto cost = [&](Filter filter) {
    return is_kept ? costs.searching(filter) : costs.total(filter);
  };
  const auto only = [&](Filter filter) {
    return Choice{.filter = filter, .cycles = costs.total(filter)};
  };
  const auto serves = [&](SearchMethod method) {
    return objection_to(method, search, geometry).empty();
  };
  if (search.method == SearchMethod::kBrute) return only(Filter::kNone);
  if (search.method != SearchMethod::kAuto && !serves(search.method)) {
    fail<ValueError>(search.op, "the method ",
                     search.method == SearchMethod::kTree ? "tree" : "screen", " cannot serve ",
                     objection_to(search.method, search, geometry), "; use auto or brute");
  }
  if (!search.embedding || search.features() == 0 || geometry.points() == 0 ||
      geometry.positions() == 0)
    return only(Filter::kNone);

  const int64_t dimensions = search.embedding->dimensions;
  const bool is_double = search.dtype == DType::kFloat64 &&
                         (!is_kept || tree_fits_index(search, Tree<double>::footprint(dimensions)));
  const Filter tree = is_double ? Filter::kDoubleTree : Filter::kFloatTree;
  const Filter screen =
      is_kept || cost(Filter::kCodes) < cost(Filter::kRows) ? Filter::kCodes : Filter::kRows;
  if (search.method != SearchMethod::kAuto)
    return only(search.method == SearchMethod::kTree ? tree : screen);

  // Rows that repeat one another take no memory, and a structure for them would.
  const bool is_stored =
      geometry.point_stride != 0 && (geometry.feature_stride != 0 || search.features() == 1);
  constexpr double kWorthPlanning = 2e5;
  if (!is_stored || search.embedding->slack == HUGE_VAL ||
      (!is_kept && cost(Filter::kNone) < kWorthPlanning))
    return only(Filter::kNone);
  constexpr int64_t kMostCodeBytes = int64_t{1} << 30;
  const bool screens =
      serves(SearchMethod::kScreen) && cost(screen) < cost(Filter::kNone) &&
      (is_kept || screen == Filter::kRows || geometry.points() < kMostCodeBytes / dimensions);
  const Filter rival = screens ? screen : Filter::kNone;
  if (!serves(SearchMethod::kTree) || cost(tree) > cost(rival) ||
      (is_kept && !tree_fits_index(search, Tree<float>::footprint(dimensions))))
    return only(rival);
  if (!is_kept && !tree_fits_call(search, geometry, machine)) return only(rival);
  if (dimensions <= 4 && search.embedding->high < 1.5 * search.embedding->low) return only(tree);
  // With more dimensions only a trial tells, and that is made if little is lost where it fails.
  if (!is_kept && costs.building(tree) > 0.15 * cost(rival)) return only(rival);
  return {tree, rival, cost(rival) / real_of(geometry.positions()), costs.total(rival)};
}

}  // namespace lanefold::detail::cpu
