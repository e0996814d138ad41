// The type-erased CUDA kernels and their arguments. This is plain C++, which planning includes.
#pragma once

#include "lanefold/detail/core/limits.h"
#include "lanefold/detail/core/pair_operand.h"
#include "lanefold/detail/expr/pairs.h"

namespace lanefold::detail {
struct SampleCloud;
}

namespace lanefold::detail::cuda {

/// Every kernel's block size.
inline constexpr int kThreads = 256;
inline constexpr int kWarp = 32;

/// Lets a launch depend on whether a float on the device is finite, so that the host need not wait
/// for that value. A kernel whose gate is shut returns at once.
struct Gate {
  /// The 32 bits of the float that hold its exponent. Null leaves the gate open.
  const uint32_t* word = nullptr;
  uint32_t exponent_bits = 0;
  bool opens_if_finite = false;

  LANEFOLD_INLINE bool is_open() const {
    return word == nullptr || ((*word & exponent_bits) != exponent_bits) == opens_if_finite;
  }
};

struct Kernel {
  /// Returns CUDA's status. It is null where nvcc has not compiled the operator.
  int (*launch)(int64_t blocks, const void* args, Gate gate, void* stream,
                const void* context) = nullptr;
  int shared_bytes = 0;
  /// For a kernel that was made at run time. Its Variant owns it.
  const void* context = nullptr;
};

/// Divides a number below 2^63 by multiplying, as Granlund and Montgomery describe.
struct Divisor {
  int64_t value = 1;
  uint64_t multiplier = 1;
  int shift = 0;
};

/// Some axes of a Space, outermost first. Together they number `size` positions.
struct AxisGroup {
  int first = 0;
  int end = 0;
  int64_t size = 1;
};

/// The merged axes of a call, with the byte strides of N tensors.
template <size_t N>
struct Space {
  /// There are up to four groups, and even a group with no axes holds one of extent 1.
  static constexpr int kMostAxes = kMaxRank + 4;
  Divisor extents[kMostAxes];
  int64_t strides[kMostAxes][N];
};

/// All operands are dense and aligned to 16 bytes.
struct DenseMapArgs {
  std::byte* data[kMaxOperands];
  Param params[kMaxKernelParams];
  int64_t count;
};

struct StridedMapArgs : DenseMapArgs {
  Space<kMaxOperands> space;
  AxisGroup axes;
};

/// The elements that a thread of a strided map takes.
inline constexpr int kStridedElements = 4;

struct MapKernels {
  Kernel dense;
  Kernel strided;
  /// The elements that a thread of the dense kernel takes at a time.
  int dense_elements = 0;
};

/// A thread folds kReduceRun values in order, and then merges up to as many such runs.
inline constexpr int kReduceRun = 32;

/// `team` threads share an output. Blocks are numbered by group of outputs and then by chunk.
struct ReduceArgs {
  /// Inputs, then the output.
  std::byte* data[kMaxOperands];
  Param params[kMaxKernelParams];
  Space<kMaxOperands> space;
  AxisGroup kept;
  AxisGroup reduced;
  int team;
  /// Whether neighbouring threads are in one team, rather than on neighbouring outputs.
  bool team_is_adjacent;
  int64_t chunk_size;
  Divisor chunks;
  /// If there are several chunks, the states go here, as [output][chunk].
  std::byte* partials[kMaxStates];
  /// For `merge`: an earlier launch's partials, whose chunks are now the reduced positions.
  std::byte* earlier[kMaxStates];
};

struct ReduceKernels {
  Kernel fold;
  Kernel merge;
  int states = 0;
};

/// What every pairwise kernel knows of its call.
struct PairArgs {
  /// By PairOperand. A null second input stands for zeros.
  std::byte* data[kPairOperands];
  Space<kPairOperands> space;
  AxisGroup batch;
  AxisGroup rows;
  AxisGroup columns;
  AxisGroup features;
  /// Of the inputs, and of the distances.
  DType dtype;
  DType distance_dtype;
  /// False leaves a norm's root out.
  bool root;
  Param params[kMaxKernelParams];
};

/// A block that takes a tile has this many threads along each side. A Panel's rows are this many
/// values longer than a side.
inline constexpr int kTileThreads = 16;
inline constexpr int kPanelPadding = 4;

/// Blocks take tiles of pairs, numbered by batch, then row tile, then column tile.
struct TileArgs : PairArgs {
  Divisor row_tiles;
  Divisor column_tiles;
  int64_t tiles;
  /// For more than kSumBlock features: `levels` tiles for each block, to hold its tree.
  std::byte* tree;
  int levels;
};

/// For few features. A thread takes kFewColumns neighbouring columns against `strip` rows.
inline constexpr int kFewFeatures = 4;
inline constexpr int kFewColumns = 4;
struct FewArgs : PairArgs {
  Divisor strips;
  Divisor column_groups;
  int strip;
  int64_t threads;
};

/// For few pairs, or few rows on one side. `team` threads share a segment of a pair's features.
struct ThinArgs : PairArgs {
  /// A pair with several segments takes all of these launches, in order; others take kWhole.
  enum class Phase : uint8_t { kWhole, kFold, kFinish, kFoldScaled, kRescale };
  Phase phase;
  int team;
  bool team_is_adjacent;
  /// The blocks of features, or the segments, that one thread takes: a power of two.
  int64_t share;
  Divisor segments;
  Divisor row_count;
  Divisor column_count;
  int64_t units;
  /// [pair][segment], and [pair].
  std::byte* partial_sums;
  std::byte* partial_largest;
  std::byte* scales;
};

/// Which columns a row of a search meets, and where its neighbours go among those of all rows.
struct RowList {
  int64_t first, end;
  int64_t start, capacity;
  /// The largest distance that is kept. NaN, which sorts last, keeps all.
  double limit;
};

/// A warp scans the columns for the rows that fill kScanRowBytes with one feature each.
inline constexpr int kScanRowBytes = 32;
inline constexpr int kScanStep = 4 * kWarp;
/// A longer list is filled in any order, and sorted by a later launch.
inline constexpr int kLongestMergedList = 256;

/// kPairData is a copy of the columns in the compute type, with each feature's values side by side.
/// Warps are numbered by batch, then split of the columns, then group of rows.
struct ScanArgs : PairArgs {
  /// The bytes from one feature of the copy to the next. The last column repeats to a multiple
  /// of 4.
  uint32_t pitch;
  Divisor row_groups;
  Divisor splits;
  int64_t warps;
  /// By row, in C order. Without them every row meets all columns, and has room for `k`.
  const RowList* lists;
  int64_t k;
  /// By row, from 0: its count, the size of a long list, or the lock of one that splits share.
  uint64_t* sizes;
  /// Empty places hold the index -1.
  std::byte* distances;
  int64_t* indices;
  /// As in a RowList, for all rows.
  double limit;
  /// How many candidates of a row are worth a merge.
  int worth_merging;
  bool counts;
  bool exclude_self;
};

/// The rows and the columns are the same points. Blocks are numbered by cloud and then by split.
struct FarthestArgs : PairArgs {
  const SampleCloud* clouds;
  int64_t cloud_count;
  int splits;
  /// Step -1 sets the keys, and each later one takes a sample.
  int64_t first_step, end_step;
  /// A SampleKey for each point, and for each of the last two steps each block's best point.
  void* keys;
  void* bests;
  /// Dense, with `places` for each batch entry.
  void* distances;
  int64_t* indices;
  int64_t places;
  int element_bytes;
  bool holds_floats;
  bool is_packed;
};

struct MetricKernels {
  Kernel few;
  Kernel thin;
  /// Tiles of 64 by 64 pairs, and for light formulas also of 128 by 128.
  Kernel tile;
  Kernel large_tile;
  bool rescales = false;
  int cost = 0;
  /// Compiled only for the lightest formulas.
  Kernel scan = {};
  Kernel short_scan = {};
  Kernel farthest = {};
};

/// A block sums the terms of kGradientTile rows, over that many columns at a time.
inline constexpr int kGradientTile = 32;
/// A thread holds this many rows by this many features.
inline constexpr int kGradientSquare = 4;
/// The threads that share some rows. They divide the features between them, and then the columns.
inline constexpr int kGradientTeam = kThreads * kGradientSquare / kGradientTile;

/// A launch gives the rows' gradient. The columns' takes another, with the inputs exchanged.
/// Tiles are numbered by batch, then row tile, then feature tile, then split of the columns.
struct GradientArgs : PairArgs {
  Param slope_params[kMaxKernelParams];
  double root_degree;
  /// A power of two, up to kGradientTeam.
  int feature_threads;
  /// Whether the incoming gradient is nearer in memory from row to row than along a row.
  bool incoming_runs_down;
  /// Whether the gradient is wanted times kRetryScale, so that only the retry is made.
  bool scaled_down;
  Divisor row_tiles;
  Divisor feature_tiles;
  Divisor splits;
  Divisor row_count;
  Divisor feature_count;
  int64_t split_columns;
  int64_t tiles;
  /// With several splits: [split][plain, or times kRetryScale][batch][row][feature].
  std::byte* partials;
  /// A byte for each tile, set where a pair's weight could not be held. The repair kernel then
  /// redoes just those tiles. It is null where there is one kernel.
  uint8_t* flags;
};

struct GradientKernels {
  Kernel terms;
  /// Null unless `terms` can raise a flag.
  Kernel repair;
  /// Adds up the partial sums of the splits.
  Kernel close;
  /// For batches of a few pairs each. It replaces the three kernels above.
  Kernel tiny = {};
};

/// The most instructions, inputs included, of a contraction's step whose loop is unrolled.
inline constexpr int kLightStep = 12;
inline constexpr int kMostSplitLevels = 16;

/// A block takes a tile of results, or else a thread takes one, over one split of the depth. These
/// units are numbered by split, then batch, then row, then column.
struct ContractionArgs {
  /// Inputs, then outputs.
  std::byte* data[kMaxStepOperands];
  Param params[kMaxKernelParams];
  /// In bytes, along the rows, the columns and the depth.
  int64_t strides[kMaxStepOperands][3];
  /// Not a Space, whose division by multiplying would cost the kernel about ten registers.
  int batch_rank;
  int64_t batch_extents[kMaxRank - 2];
  int64_t batch_strides[kMaxRank - 2][kMaxStepOperands];
  int64_t rows, columns, depth;
  Divisor row_units;
  Divisor column_units;
  Divisor batches;
  int64_t units;
  /// A power of two times kSumBlock, so that the splits are branches of the sum's tree.
  int64_t split_depth;
  int64_t splits;
  /// With several splits: [split][sum][batch][row][column].
  std::byte* partials;
  /// Whether this launch merges those.
  bool merges;
};

/// A thread folds one row. Blocks are numbered by batch, then row tile, then split of the columns.
struct FoldArgs {
  struct Array {
    DType stored;
    int width;
    int64_t point_stride;
    int64_t feature_stride;
  };

  /// As in a PairFold.
  std::byte* data[kMaxOperands];
  Array arrays[kMaxOperands];
  int ends[3];
  DType dtype;
  double numbers[kMaxKernelParams];
  int number_count;
  Space<kMaxOperands> space;
  AxisGroup batch;
  int64_t rows, columns;
  bool exclude_self;
  Divisor row_tiles;
  Divisor splits;
  int64_t split_columns;
  /// With several splits: [split][total][batch][row].
  std::byte* partials;
  /// Whether this launch merges those.
  bool merges;
};

template <class Request>
struct KernelsOf;
template <class... Part>
struct KernelsOf<Mapping<Part...>> : MapKernels {};
template <class... Part>
struct KernelsOf<Reduction<Part...>> : ReduceKernels {};
template <class Initial, class Step, size_t kParams, class... Rest>
struct KernelsOf<Fold<Initial, Step, kParams, Rest...>> : MetricKernels {};
template <class Term, size_t kWeights, size_t kParams, class... Rest>
struct KernelsOf<Slope<Term, kWeights, kParams, Rest...>> : GradientKernels {};

/// Where the two compilers meet. A traced formula is the same type for both, so the file that nvcc
/// compiled fills this in at start-up, and the file that the host compiler compiled reads it.
template <class Request>
inline constinit KernelsOf<Request> compiled{};

}  // namespace lanefold::detail::cuda
