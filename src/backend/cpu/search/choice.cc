#include "backend/cpu/search/choice.h"

#include "backend/cpu/pairwise/tiling.h"
#include "backend/cpu/search/loops.h"
#include "backend/cpu/search/short_rows.h"
#include "core/message.h"
#include "core/platform/platform.h"

namespace lanefold::detail::cpu {
namespace {

// Packed clouds may be very uneven, which only the run can see. A tree loses little on small clouds
// of few features, and saves much on a large one, so for those the guess is high.
double usual_cloud(const Search& search) {
  const double clouds = real_of(std::max<int64_t>(search.clouds.packed, 1));
  return std::max(
      real_of(search.clouds.columns) / (search.features() <= 8 ? std::sqrt(clouds) : clouds), 1.0);
}

bool has_short_rows(const Search& search) {
  return search.is_plain() &&
         are_short_rows(search.clouds.positions(), search.clouds.columns, search.demand().k);
}

// Estimates in cycles, fitted to timings. They only choose a source, so rough ones are enough.
class Costs {
 public:
  Costs(const Search& search, const Machine& machine)
      : search_(search),
        machine_(machine),
        queries_(real_of(search.clouds.positions())),
        points_(real_of(search.clouds.points())),
        cloud_(usual_cloud(search)),
        clouds_(real_of(search.clouds.count())),
        features_(real_of(search.features())),
        vectors_(features_ / lanes_of(compute_dtype(search.dtype), machine.target)),
        k_(search.demand().seeks_nearest ? std::clamp(real_of(search.demand().k), 1.0, cloud_)
                                         : 8) {}

  double building(SourceKind source) const {
    if (source >= SourceKind::kBits) return 0;
    const double placing = placing_cycles();
    if (is_tree(source))
      return (clouds_ * 2000) +
             (points_ * (placing + (std::log2(1 + (cloud_ / 32)) * (12 + (1.5 * features_)))));
    if (source == SourceKind::kCodes)
      return (clouds_ * 300 * features_) +
             (points_ * (placing + reading_cycles() + 120 + (0.9 * features_)));
    return source == SourceKind::kAll ? points_ * vectors_ * (search_.metric.is_one_fold() ? 4 : 12)
                                      : clouds_ * 2000;
  }

  /// For a tree this is the best case, which holds in few dimensions.
  double per_query(SourceKind source) const {
    if (source == SourceKind::kBits) return 300 + (cloud_ * (2 + (features_ / 8)));
    // A guess of the pairs that are left, and of the postings for each.
    if (source == SourceKind::kPostings) return 3000 + (4 * cloud_);
    const double entering = k_ * std::log(1 + (cloud_ / k_));
    const double comparing = comparing_cycles();
    const double finishing = k_ * (40 + (6 * vectors_)) + (search_.metric.is_one_fold() ? 0 : 3000);
    if (is_tree(source))
      return 150 + (k_ * (60 + std::min(k_, 255.0))) +
             (search_.metric.is_one_fold() ? 0 : finishing);
    if (source == SourceKind::kRows)
      return 300 + (cloud_ * comparing) + (40 * entering) + finishing;
    if (source == SourceKind::kCodes) {
      const double per_feature = machine_.target == CpuTarget::kBaseline           ? 1
                                 : screen_loops<float>(machine_.target).shift > 64 ? 1.0 / 96
                                                                                   : 1.0 / 30;
      return (cloud_ * (0.7 + (features_ * per_feature))) +
             (std::min(cloud_, 4 + (2 * entering)) * (comparing + 60)) + (3 * features_) +
             (k_ > 32 ? (40 * entering * std::log2(k_)) + (k_ * prices().exact) : 0) + finishing;
    }
    if (has_short_rows(search_)) {
      const double lanes = lanes_of(compute_dtype(search_.dtype), machine_.target);
      const double inserted =
          std::min(cloud_, lanes * k_ * (1 + std::log(1 + (cloud_ / lanes / k_))));
      const bool spills = k_ > (machine_.target == CpuTarget::kAvx512 ? 16 : 8);
      return 10 + (6 * k_) + (cloud_ * (prices().tiled + (5 / lanes))) +
             (inserted * (spills ? 4 : 2) * k_ / lanes);
    }
    return 300 + prices().brute_force(cloud_, search_.demand().seeks_nearest ? k_ : 1);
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

  double searching(SourceKind source) const { return queries_ * per_query(source); }
  double total(SourceKind source) const { return building(source) + searching(source); }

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
std::string objection_to(SearchMethod method, const Search& search) {
  if (search.sparse[Search::kPoints]) return "sparse rows";
  const std::optional<Embedding>& embedding = search.embedding;
  const bool is_inner = embedding && embedding->norm == Embedding::Norm::kInner;
  const bool is_screen = method == SearchMethod::kScreen;
  if (!embedding || (is_screen ? !is_inner && !embedding->is_euclidean() : is_inner))
    return join("the metric ", search.metric.name);
  if (embedding->dimensions > spatial::kMostCodedFeatures)
    return join("more than ", spatial::kMostCodedFeatures, " features");
  if (!is_screen &&
      (search.clouds.columns > spatial::kMostTreePoints || search.clouds.rows >> kRowBits != 0))
    return join("more than 2^31 - 1 points or 2^", kRowBits, " queries");
  return "";
}

// With AVX-512 the tiles count whole vectors of bits, which repays turning the rows for many
// queries.
bool counts_in_place(const Search& search, const Machine& machine) {
  return search.bit_metric && search.features() > 0 && search.last_stride(Search::kQueries) == 1 &&
         search.last_stride(Search::kPoints) == 1 &&
         (search.clouds.rows < 32 || machine.target == CpuTarget::kAvx2);
}

// An Index takes at most half as much again as its points, and 32 bytes for each.
bool tree_fits_index(const Search& search, spatial::Footprint tree) {
  return tree.per_point <=
         (search.features() * size_of(search.spec(Search::kPoints).dtype) / 2) + 32;
}

// With few features nothing else comes near a tree, so it may take much of the free memory. With
// many, the call keeps to the size of its operands.
bool tree_fits_call(const Search& search, const Machine& machine) {
  const int64_t dimensions = search.embedding->dimensions;
  const int64_t size = size_of(compute_dtype(search.dtype));
  const double bytes =
      (real_of(search.clouds.points()) * real_of(size) * ((2.25 * real_of(dimensions)) + 4)) +
      (16 * real_of(search.clouds.positions()));
  if (dimensions <= 16) return bytes < 0x1p28 || bytes < real_of(platform::free_host_bytes()) / 2;
  const double operands =
      real_of(search.clouds.points() + search.clouds.positions()) * real_of(dimensions * size);
  return bytes < operands + (0x1p23 * machine.threads);
}

}  // namespace

// A formula prepares its points again for each block, which the large slabs repay best.
bool takes_slabs(const Search& search) {
  return search.is_plain() && (!search.metric.is_one_fold() || has_short_rows(search));
}

void require_method(const Search& search) {
  if (const std::string objection = objection_to(search.method, search); !objection.empty()) {
    fail<ValueError>(search.op, "the method ",
                     search.method == SearchMethod::kTree ? "tree" : "screen", " cannot serve ",
                     objection, "; use auto or brute");
  }
}

Prices prices_of(const Search& search, const Machine& machine) {
  return Costs(search, machine).prices();
}

spatial::CodeForm code_form_of(const Search& search, bool is_kept) {
  if (!search.embedding) return spatial::CodeForm::kBytes;
  const Embedding& embedding = *search.embedding;
  const DType dtype = search.spec(Search::kPoints).dtype;
  // Unit vectors keep the origin as their centre, from which uint8's squares fill 32 bits sooner.
  const bool fits_origin = dtype == DType::kInt8 || embedding.dimensions <= 32768;
  const bool is_own_code = (dtype == DType::kInt8 || dtype == DType::kUInt8) &&
                           (!embedding.place || (embedding.normalises && fits_origin));
  if (is_own_code && search.last_stride(Search::kPoints) == 1) return spatial::CodeForm::kInRows;
  // Coarse codes pay where the others do not fit a core's cache.
  return is_kept && size_of(dtype) >= 4 && embedding.dimensions >= 64 &&
                 search.clouds.columns >= (1 << 21) / embedding.dimensions
             ? spatial::CodeForm::kBytesAndCoarse
             : spatial::CodeForm::kBytes;
}

Choice only(SourceKind source, const Search& search, const Machine& machine, bool is_built) {
  const Costs costs(search, machine);
  return {.source = source, .cycles = is_built ? costs.searching(source) : costs.total(source)};
}

Choice choose(const Search& search, const Machine& machine, bool is_kept) {
  const Costs costs(search, machine);
  const Clouds& clouds = search.clouds;
  const auto cost = [&](SourceKind source) {
    return is_kept ? costs.searching(source) : costs.total(source);
  };
  const auto alone = [&](SourceKind source) { return only(source, search, machine); };
  const auto serves = [&](SearchMethod method) { return objection_to(method, search).empty(); };
  if (search.method != SearchMethod::kAuto && search.method != SearchMethod::kBrute)
    require_method(search);
  if (search.sparse[Search::kPoints])
    return alone(search.sparse_metric ? SourceKind::kPostings : SourceKind::kFilled);
  if (search.method == SearchMethod::kBrute) return alone(SourceKind::kAll);
  if (counts_in_place(search, machine)) return alone(SourceKind::kBits);
  if (!search.embedding || search.features() == 0 || clouds.points() == 0 ||
      clouds.positions() == 0)
    return alone(SourceKind::kAll);

  const int64_t dimensions = search.embedding->dimensions;
  const bool is_double = search.dtype == DType::kFloat64 &&
                         (!is_kept || tree_fits_index(search, Tree<double>::footprint(dimensions)));
  const SourceKind tree = is_double ? SourceKind::kDoubleTree : SourceKind::kFloatTree;
  const SourceKind screen = is_kept || cost(SourceKind::kCodes) < cost(SourceKind::kRows)
                                ? SourceKind::kCodes
                                : SourceKind::kRows;
  if (search.method != SearchMethod::kAuto)
    return alone(search.method == SearchMethod::kTree ? tree : screen);

  // Rows that repeat one another take no memory, but a structure for them would.
  const TensorSpec& points = search.spec(Search::kPoints);
  const bool is_stored = broadcast_stride(points, 2) != 0 &&
                         (broadcast_stride(points, 1) != 0 || search.features() == 1);
  constexpr double kWorthPlanning = 2e5;
  if (!is_stored || search.embedding->slack == HUGE_VAL ||
      (!is_kept && cost(SourceKind::kAll) < kWorthPlanning))
    return alone(SourceKind::kAll);
  constexpr int64_t kMostCodeBytes = int64_t{1} << 30;
  const bool screens =
      serves(SearchMethod::kScreen) && cost(screen) < cost(SourceKind::kAll) &&
      (is_kept || screen == SourceKind::kRows || clouds.points() < kMostCodeBytes / dimensions);
  const SourceKind rival = screens ? screen : SourceKind::kAll;
  if (!serves(SearchMethod::kTree) || cost(tree) > cost(rival) ||
      (is_kept && !tree_fits_index(search, Tree<float>::footprint(dimensions))))
    return alone(rival);
  if (!is_kept && !tree_fits_call(search, machine)) return alone(rival);
  if (dimensions <= 4 && search.embedding->high < 1.5 * search.embedding->low) return alone(tree);
  // Above four dimensions, try a tree if building it costs at most 15% of the alternative.
  if (!is_kept && costs.building(tree) > 0.15 * cost(rival)) return alone(rival);
  return {tree, rival, cost(rival) / real_of(clouds.positions()), costs.total(rival)};
}

}  // namespace lanefold::detail::cpu
