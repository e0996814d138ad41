#include "backend/cpu/pairwise/weights.h"

#include <cmath>

namespace lanefold::detail::cpu {
namespace {

// Tiny values are those whose products are likely to be subnormal, and so slow. Only the start of a
// tile's first row is looked at: missing a few costs time, never accuracy.
template <class T>
bool starts_with_many_tiny(const T* row, int64_t length) {
  constexpr int64_t kSample = 64;
  constexpr T kTiny = std::numeric_limits<T>::min() * T{0x1p26};
  const int64_t count = std::min(length, kSample);
  int tiny = 0;
  int zeros = 0;
  for (int64_t i = 0; i < count; ++i) {
    tiny += std::abs(row[i]) < kTiny ? 1 : 0;
    zeros += row[i] == 0 ? 1 : 0;
  }
  return int64_t{tiny - zeros} * kSample > count;
}

// With many features the gradient loop fetches the next tile, a cache line for each slab.
template <class T>
int rows_ahead(const BackwardJob& job, const GradientArgs& args) {
  constexpr int64_t kLeadBytes = 4096;
  const int64_t row_bytes = args.columns * int64_t{sizeof(T)};
  if (job.depth > 1 && args.slab_count * kCacheLine >= row_bytes) return 0;
  return static_cast<int>(ceil_div(kLeadBytes, row_bytes));
}

// One NaN can spread to a whole incoming gradient, which the repair kernel would take far too long
// over. Such a pair's term is NaN unless its difference is 0, so a sum's first one settles it.
template <class T>
void add_nan_terms(const GradientArgs& args, int64_t depth, const Flagged& box, auto is_nan_pair) {
  const auto settle = [&](int64_t own, int64_t first, int64_t end, bool is_row) {
    const auto counts = [&](int64_t other) {
      return is_row ? is_nan_pair(own, other) : is_nan_pair(other, own);
    };
    while (first < end && !counts(first)) ++first;
    for (int64_t slab = 0; slab < args.slab_count && first < end; ++slab) {
      for (int64_t lane = 0; lane < depth; ++lane) {
        const int64_t feature = (slab * depth) + lane;
        const auto in_slabs = [&](int64_t column) {
          return (slab * args.slab_pitch) + (column * depth) + lane;
        };
        T& sum = is_row ? static_cast<T*>(args.row_sums.high)[(own * args.row_sums.pitch) + feature]
                        : static_cast<T*>(args.slab_sums)[in_slabs(own)];
        for (int64_t other = first; other < end && !std::isnan(sum); ++other) {
          const T x =
              static_cast<const T*>(args.rows)[((is_row ? own : other) * args.row_pitch) + feature];
          const T y = static_cast<const T*>(args.slabs)[in_slabs(is_row ? other : own)];
          if (x - y != 0 && counts(other)) sum = std::numeric_limits<T>::quiet_NaN();
        }
      }
    }
  };
  for (int64_t row = box.row_begin; row < box.row_end; ++row)
    settle(row, box.column_begin, box.column_end, true);
  for (int64_t column = box.column_begin; column < box.column_end; ++column)
    settle(column, box.row_begin, box.row_end, false);
}

}  // namespace

template <class T>
PairWeights<T>::PairWeights(const BackwardJob& job, Arena& arena)
    : job_(job),
      folder_(job.distances, arena),
      distance_tile_(job.distances, arena),
      plane_(job.distances.tile_rows * (job.distances.tile_columns + job.distances.panel_width())),
      incoming_(arena.take<T>(plane_)),
      scaled_incoming_(arena.take<T>(plane_)),
      distances_(arena.take<T>(plane_)),
      weights_(arena.take<T>(kMostWeights * plane_)) {}

// A value that would lose digits becomes 0 and is flagged, since its terms may still be large.
template <class T>
Flagged PairWeights<T>::scale_down(const PairBlock& block, Tile<T> incoming, Tile<T> scaled) {
  Flagged box;
  for (int64_t row = 0; row < block.rows.count; ++row) {
    int lost = 0;
    for (int64_t column = 0; column < block.columns.count; ++column) {
      const T value = incoming.row(row)[column];
      const T kept = std::abs(value) < kSmallestInRetry<T> ? T{0} : value;
      scaled.row(row)[column] = kept * static_cast<T>(kRetryScale);
      lost |= kept != value ? 1 : 0;
    }
    if (lost != 0 && job_.kernels.repair_term.weights != 0)
      box.include({row, row + 1, 0, block.columns.count});
  }
  return box;
}

template <class T>
Tile<T> PairWeights<T>::distances_of(const PairBlock& block, Tile<T> buffer) {
  if (!job_.needs_distance) return {nullptr, 0};
  const PairGeometry& geometry = job_.distances.geometry;
  if (buffer.data == nullptr) buffer = {distances_, block.columns.count};
  if (block.data[kDistances] != nullptr) {
    return Matrix<T>(block.data[kDistances], kDistances, geometry.rows, geometry.columns,
                     job_.distance_codec)
        .read(block.rows, block.columns, buffer);
  }
  distance_tile_.compute(block, buffer, folder_);
  return buffer;
}

template <class T>
void PairWeights<T>::run_kernel(const GradientKernel& kernel, const Params& params,
                                const GradientArgs& args) const {
  (job_.depth > 1 ? kernel.across_features : kernel.across_pairs)(args, params.data());
}

template <class T>
bool PairWeights<T>::add_terms(const PairBlock& block, Tile<T> distances, GradientArgs args,
                               const RowSums& totals, GradientPass& pass) {
  const MapKernel& kernel = job_.kernels.weights;
  Flagged box;
  const PairGeometry& geometry = job_.distances.geometry;
  const Tile<T> incoming = Matrix<T>(block.data[kPairData], kPairData, geometry.rows,
                                     geometry.columns, job_.distances.codecs[kPairData])
                               .read(block.rows, block.columns, {incoming_, block.columns.count});
  if (pass.kind() == GradientPass::kPlain &&
      starts_with_many_tiny(incoming.data, block.columns.count))
    pass.give_up();
  const int exponent = pass.log2_scale<T>();
  const Tile<T> scaled = exponent == 0 ? incoming : Tile<T>{scaled_incoming_, block.columns.count};
  if (exponent < 0) box = scale_down(block, incoming, scaled);
  if (exponent > 0) {
    job_.distances.scaler(exponent, incoming.as_bytes(), scaled.as_bytes(), block.rows.count,
                          block.columns.count);
  }
  // The extra panel keeps the rows of a tile out of each other's cache sets.
  const Tile<T> weights{weights_, folder_.pitch_of(block) + job_.distances.panel_width()};

  MapArgs map{.data = {scaled.bytes(), distances.bytes()},
              .pitch = {scaled.byte_pitch(), distances.byte_pitch()},
              .rows = block.rows.count,
              .length = block.columns.count,
              .rows_ahead = rows_ahead<T>(job_, args)};
  for (int plane = 0; plane < job_.kernels.term.weights; ++plane) {
    const Tile<T> tile = weights.at(0, plane * plane_);
    map.data[kernel.inputs + plane] = tile.bytes();
    map.pitch[kernel.inputs + plane] = tile.byte_pitch();
    for (int64_t row = 0; args.columns > map.length && row < map.rows; ++row) {
      std::fill(tile.row(row) + map.length, tile.row(row) + args.columns, T{0});
    }
  }
  box.include(run_map(kernel, job_.params.data(), map));

  args.weights = weights.data;
  args.weight_pitch = weights.pitch;
  args.weight_plane = plane_;
  if (incoming.data != incoming_) args.upcoming[0] = {incoming.bytes(), incoming.byte_pitch()};
  if (distances.data != distances_) args.upcoming[1] = {distances.bytes(), distances.byte_pitch()};
  const bool fills_totals = totals.high != nullptr && !box.any();
  if (fills_totals) args.row_sums = totals;
  run_kernel(pass.is_careful() ? job_.kernels.careful_term : job_.kernels.term, job_.params, args);
  if (box.any()) add_flagged_terms(exponent, block, args, box, incoming, distances);
  return fills_totals;
}

// A flagged pair is one left with no weight though it has terms. The repair kernel takes them a
// vector's worth at a time, so that they add no more roundings than other pairs do.
template <class T>
void PairWeights<T>::add_flagged_terms(int exponent, const PairBlock& block,
                                       const GradientArgs& args, const Flagged& box,
                                       Tile<T> incoming, Tile<T> distances) {
  constexpr int64_t kMostLanes = 16;
  Params params = job_.params;
  params[kRepairExponentParam].real += exponent;
  const int64_t group = job_.depth > 1 ? 1 : job_.distances.kernels.fold.lanes;
  const auto lacks_weight = [&](int64_t row, int64_t column) {
    return weights_[(row * args.weight_pitch) + column] == 0 && incoming.row(row)[column] != 0 &&
           (!job_.needs_distance || distances.row(row)[column] > 0);
  };
  add_nan_terms<T>(args, job_.depth, box, [&](int64_t row, int64_t column) {
    return std::isnan(incoming.row(row)[column]) && lacks_weight(row, column);
  });
  for (int64_t row = box.row_begin; row < box.row_end; ++row) {
    const auto is_flagged = [&](int64_t column) {
      return !std::isnan(incoming.row(row)[column]) && lacks_weight(row, column);
    };
    for (int64_t column = box.column_begin; column < box.column_end; ++column) {
      if (!is_flagged(column)) continue;
      const int64_t first = round_down(column, group);
      T weights[kMostWeights][kMostLanes] = {};
      for (column = first; column < std::min(first + group, block.columns.count); ++column) {
        if (!is_flagged(column)) continue;
        weights[0][column - first] = incoming.row(row)[column];
        if (!job_.needs_distance) continue;
        const PairBlock pair{block.data, block.rows.piece(row, 1), block.columns.piece(column, 1)};
        std::tie(weights[1][column - first], weights[2][column - first]) =
            split_log2_distance(pair, distances.row(row)[column]);
      }
      --column;

      GradientArgs part = args;
      part.rows = static_cast<const T*>(args.rows) + (row * args.row_pitch);
      part.row_count = 1;
      part.row_sums.high = static_cast<T*>(args.row_sums.high) + (row * args.row_sums.pitch);
      part.slabs = static_cast<const T*>(args.slabs) + (first * job_.depth);
      part.slab_sums = static_cast<T*>(args.slab_sums) + (first * job_.depth);
      part.columns = group;
      part.weights = weights;
      part.weight_plane = kMostLanes;
      part.row_sums.fresh = false;
      run_kernel(job_.kernels.repair_term, params, part);
    }
  }
}

// log2 of the distance, as a whole number and a remainder. The true distance may lie outside T.
template <class T>
std::pair<T, T> PairWeights<T>::split_log2_distance(const PairBlock& pair, T distance) {
  double remainder = 0;
  if (!std::isnormal(distance)) {
    const DistanceKernels& kernels = job_.distances.kernels;
    const double degree = job_.distances.promises.root_degree;
    T largest[kWidestPanel];
    T scaled[kWidestPanel];
    folder_(kernels.largest, pair, nullptr, largest);
    if (!std::isfinite(largest[0])) return {0, std::numeric_limits<T>::quiet_NaN()};
    if (job_.distances.promises.scales_by_power_of_two) {
      constexpr int kWidest = std::numeric_limits<T>::max_exponent - 2;
      largest[0] = std::ldexp(T{1}, std::clamp(std::ilogb(largest[0]), -kWidest, kWidest));
    }
    // Below 1 the sum itself is far inside the range, and dividing could lose terms that matter.
    const bool plain = degree < 1 && distance > 1;
    folder_(plain ? kernels.fold : kernels.scaled, pair, largest, scaled);
    const bool use_plain = plain && std::isfinite(scaled[0]);
    if (plain && !use_plain) folder_(kernels.scaled, pair, largest, scaled);
    remainder = std::log2(double{scaled[0]}) / degree;
    distance = use_plain ? T{1} : largest[0];
  }
  int exponent = 0;
  remainder += std::log2(2 * std::frexp(double{distance}, &exponent));
  const double whole = std::nearbyint(remainder);
  return {static_cast<T>(whole + exponent - 1), static_cast<T>(remainder - whole)};
}

template class PairWeights<float>;
template class PairWeights<double>;

}  // namespace lanefold::detail::cpu
