// The reduce schedule: folds some axes of the inputs, with bits that do not depend on the threads.
#include <cstring>
#include <utility>

#include "backend/cpu/backend.h"
#include "backend/cpu/matrix.h"
#include "backend/cpu/sum_tree.h"
#include "core/range.h"
#include "core/threads/tasks.h"
#include "schedule/geometry.h"

namespace lanefold::detail::cpu {
namespace {

/// A lane folds at most this many values in order. Such leaves are then merged as a binary tree.
constexpr int64_t kLeafRows = 64;

/// Across outputs: the most elements of one input that are buffered at once.
constexpr int64_t kReduceBufferElements = 16384;

struct ReduceJob {
  ReduceGeometry geometry;
  ReduceKernel kernel;
  Params params{};
  int inputs = 0;
  /// Inputs, then the output.
  std::array<Codec, kMaxOperands> codecs;
  /// Whether the lanes run along the reduced positions, rather than across outputs.
  bool along = false;
  /// Pieces of the kept positions.
  Pieces tiles;
  /// Pieces of the reduced positions. They follow from the layout, never from the threads.
  Pieces leaves;
  /// Across outputs: the rows that the kernel takes at once.
  int64_t rows_at_once = 0;
  /// Along: the leaves of one output that are folded before the next output's.
  int64_t leaves_at_once = 1;
  /// The leaves of one task. It is a power of two, so that a chunk is a branch of the tree.
  int64_t chunk_leaves = 1;
  int workers = 1;

  int64_t chunks() const { return std::max<int64_t>(ceil_div(leaves.count(), chunk_leaves), 1); }
};

/// A tile is `lanes` states, as one dense plane for each value of the state.
class StateTiles {
 public:
  StateTiles(const ReduceKernel& kernel, int64_t lanes) : kernel_(kernel) {
    Arena arena;
    for (int i = 0; i < values(); ++i) {
      planes_[i] = arena.used();
      arena.take<std::byte>(lanes * size(i));
    }
    bytes_ = arena.used();
  }

  int values() const { return kernel_.finish.inputs; }
  int64_t size(int value) const { return kernel_.finish.element_bytes[value]; }
  int64_t bytes() const { return bytes_; }

  std::array<std::byte*, kMaxStates> at(std::byte* tile, int64_t lane = 0) const {
    std::array<std::byte*, kMaxStates> planes{};
    for (int i = 0; i < values(); ++i) planes[i] = tile + planes_[i] + (lane * size(i));
    return planes;
  }

  /// Merges `rows` runs of `lanes` states, which follow each other in `from`, into `to`.
  void merge(std::byte* to, const std::array<std::byte*, kMaxStates>& from, int64_t lanes,
             int64_t rows = 1) const {
    ReduceArgs args{};
    for (int i = 0; i < values(); ++i) {
      args.inputs[i] = from[i];
      args.row_pitch[i] = lanes * size(i);
      args.block_pitch[i] = kernel_.step * size(i);
    }
    args.states = at(to);
    args.rows = rows;
    args.blocks = lanes / kernel_.step;
    kernel_.merge(args, nullptr);
  }

 private:
  const ReduceKernel& kernel_;
  std::array<int64_t, kMaxStates> planes_{};
  int64_t bytes_ = 0;
};

using Bytes = Tile<std::byte>;
using Operand = Matrix<std::byte, kMaxOperands>;

// The states that `outputs` outputs have while they are being folded.
int64_t lanes_for(const ReduceJob& job, int64_t outputs) {
  return job.along ? outputs * job.kernel.step : round_up(outputs, job.kernel.step);
}

StateTiles tiles_of(const ReduceJob& job) { return {job.kernel, lanes_for(job, job.tiles.size())}; }

class ReduceWorker {
 public:
  ReduceWorker(const ReduceJob& job, Arena& arena)
      : job_(job),
        step_(job.kernel.step),
        padded_(round_up(job.tiles.size(), step_)),
        tiles_(tiles_of(job)),
        by_lane_(job.kernel, job.along ? padded_ * step_ : 0),
        root_(arena.take<std::byte>(tiles_.bytes())),
        spare_(arena.take<std::byte>(spare_tiles(job.leaves.count()) * tiles_.bytes())),
        staged_(arena.take<std::byte>(job.leaves_at_once > 1 ? job.leaves_at_once * tiles_.bytes()
                                                             : 0)),
        transposed_(arena.take<std::byte>(by_lane_.bytes())),
        results_(arena.take<std::byte>(padded_ * job.codecs[job.inputs].computed_size())) {
    const int64_t elements =
        job.along ? job.tiles.size() * job.leaves.size() : padded_ * job.rows_at_once;
    for (int i = 0; i < job.inputs; ++i)
      buffers_[i] = arena.take<std::byte>((step_ + elements) * job.codecs[i].computed_size());
  }

  std::byte* root() const { return root_; }

  void fold_chunk(const OperandPointers& data, Range outputs, int64_t chunk, std::byte* states) {
    const Range leaves =
        Range{0, job_.leaves.count()}.piece(chunk * job_.chunk_leaves, job_.chunk_leaves);
    if (leaves.count == 0) {
      ReduceArgs args{};
      args.blocks = lanes_for(job_, outputs.count) / step_;
      fold(args, tiles_.at(states), true);
    }
    merge_all(outputs, leaves.count, states, [&](int64_t leaf, std::byte* to) {
      const Range positions = job_.leaves[leaves.first + leaf];
      note_work(0, outputs.count * positions.count * terms_per_value(job_.kernel.cost));
      if (!job_.along) {
        fold_across(data, outputs, positions, to);
      } else if (job_.leaves_at_once == 1) {
        fold_along(data, outputs, positions, tiles_.at(to));
      } else {
        const int64_t place = leaf % job_.leaves_at_once;
        if (place == 0) stage(data, outputs, leaves.piece(leaf, job_.leaves_at_once));
        std::memcpy(to, staged_ + (place * tiles_.bytes()), tiles_.bytes());
      }
    });
  }

  /// As MergeTree::merge_all, with the result in `states`.
  void merge_all(Range outputs, int64_t count, std::byte* states, auto fill) {
    const int64_t lanes = lanes_for(job_, outputs.count);
    MergeTree tree(
        [&](std::byte* to, std::byte* from) { tiles_.merge(to, tiles_.at(from), lanes); }, states,
        spare_, tiles_.bytes());
    tree.merge_all(count, fill);
  }

  void finish(const OperandPointers& data, Range outputs) {
    const auto states = job_.along ? merge_lanes(outputs.count) : tiles_.at(root_);
    const Operand output(data[job_.inputs], job_.inputs, kNoAxes, job_.geometry.kept,
                         job_.codecs[job_.inputs]);
    const std::optional<Bytes> direct = output.direct({0, 1}, outputs);
    MapArgs args{.data = {}, .pitch = {}, .rows = 1, .length = outputs.count};
    std::copy_n(states.begin(), tiles_.values(), args.data.begin());
    args.data[tiles_.values()] = direct ? direct->data : results_;
    run_map(job_.kernel.finish, nullptr, args);
    if (!direct) output.store({0, 1}, outputs, {results_, 0});
  }

 private:
  // Stale values in the unused lanes could raise a range flag, and so cost a second pass.
  void clear_unused_lanes() {
    if (std::exchange(is_cleared_, true)) return;
    const int64_t elements = job_.along ? step_ : padded_ * job_.rows_at_once;
    for (int i = 0; i < job_.inputs; ++i)
      std::memset(buffers_[i], 0, elements * job_.codecs[i].computed_size());
  }

  // Sets the inputs and one of their pitches. The kernel reads whole steps, so a narrower tile goes
  // through a buffer, which has room before and after it.
  void read(const OperandPointers& data, const OperandAxes& outer, const OperandAxes& inner,
            Range rows, Range lanes, int64_t buffer_lanes, ReduceArgs& args,
            OperandOffsets& outer_pitch, OperandOffsets& step_pitch) {
    if (lanes.count < step_) clear_unused_lanes();
    for (int i = 0; i < job_.inputs; ++i) {
      const int64_t size = job_.codecs[i].computed_size();
      const Operand input(data[i], i, outer, inner, job_.codecs[i]);
      std::optional<Bytes> tile = lanes.count >= step_ ? input.direct(rows, lanes) : std::nullopt;
      if (!tile) {
        tile = Bytes{buffers_[i] + (job_.along ? step_ * size : 0), buffer_lanes * size};
        input.load(rows, lanes, *tile);
      }
      args.inputs[i] = tile->data;
      outer_pitch[i] = tile->pitch;
      step_pitch[i] = step_ * size;
    }
  }

  void fold(ReduceArgs& args, const std::array<std::byte*, kMaxStates>& states, bool fresh) const {
    args.states = states;
    args.fresh = fresh;
    job_.kernel.fold(args, job_.params.data());
  }

  // Moves the inputs to the last whole step of `lanes`, of which only the ragged end is new.
  void aim_at_tail(ReduceArgs& args, int64_t lanes) const {
    for (int i = 0; i < job_.inputs; ++i)
      args.inputs[i] += (lanes - step_) * job_.codecs[i].computed_size();
    args.skipped_lanes = step_ - (lanes % step_);
  }

  void fold_across(const OperandPointers& data, Range outputs, Range positions, std::byte* to) {
    for (const Range rows : positions.pieces(job_.rows_at_once)) {
      ReduceArgs args{};
      read(data, job_.geometry.reduced, job_.geometry.kept, rows, outputs, padded_, args,
           args.row_pitch, args.block_pitch);
      args.rows = rows.count;
      args.blocks = std::max<int64_t>(outputs.count / step_, 1);
      fold(args, tiles_.at(to), rows.first == positions.first);
      if (args.blocks * step_ >= outputs.count) continue;
      aim_at_tail(args, outputs.count);
      args.blocks = 1;
      fold(args, tiles_.at(to, outputs.count - step_), rows.first == positions.first);
    }
  }

  void fold_along(const OperandPointers& data, Range outputs, Range positions,
                  const std::array<std::byte*, kMaxStates>& to) {
    ReduceArgs args{};
    read(data, job_.geometry.kept, job_.geometry.reduced, outputs, positions, positions.count, args,
         args.block_pitch, args.row_pitch);
    args.rows = positions.count / step_;
    args.blocks = outputs.count;
    fold(args, to, true);
    if (args.rows * step_ == positions.count) return;
    aim_at_tail(args, positions.count);
    args.rows = 1;
    fold(args, to, false);
  }

  // Folds several leaves in the order in which they lie in memory.
  void stage(const OperandPointers& data, Range outputs, Range leaves) {
    for (int64_t output = 0; output < outputs.count; ++output) {
      for (int64_t leaf = 0; leaf < leaves.count; ++leaf) {
        fold_along(data, outputs.piece(output, 1), job_.leaves[leaves.first + leaf],
                   tiles_.at(staged_ + (leaf * tiles_.bytes()), output * step_));
      }
    }
  }

  // Each output has a step of states. Transposed, they merge as whole vectors.
  std::array<std::byte*, kMaxStates> merge_lanes(int64_t outputs) {
    const int64_t width = round_up(outputs, step_);
    const auto from = tiles_.at(root_);
    const auto to = by_lane_.at(transposed_);
    for (int i = 0; i < tiles_.values(); ++i) {
      const int64_t size = tiles_.size(i);
      copy_block({from[i], step_ * size, size}, {to[i], size, width * size}, outputs, step_, size);
    }
    by_lane_.merge(transposed_, by_lane_.at(transposed_, width), width, step_ - 1);
    return to;
  }

  const ReduceJob& job_;
  int64_t step_;
  int64_t padded_;
  StateTiles tiles_;
  StateTiles by_lane_;
  std::byte* root_;
  std::byte* spare_;
  std::byte* staged_;
  std::byte* transposed_;
  std::byte* results_;
  OperandPointers buffers_{};
  bool is_cleared_ = false;
  static constexpr OperandAxes kNoAxes{};
};

int64_t partial_bytes(const ReduceJob& job) {
  return job.chunks() == 1 ? 0 : job.tiles.count() * job.chunks() * tiles_of(job).bytes();
}

int64_t workspace_bytes(const ReduceJob& job) {
  return partial_bytes(job) + (job.workers * bytes_taken_by<ReduceWorker>(job));
}

// Returns whether any step overflowed or underflowed.
bool run_reduce(const ReduceJob& job, const OperandPointers& data, std::byte* workspace) {
  const int64_t chunks = job.chunks();
  const int64_t tile_bytes = tiles_of(job).bytes();
  std::atomic<bool> left_range{false};
  const auto run_watched = [&](int64_t count, auto work) {
    const auto watched = [&](ReduceWorker& worker, int64_t task) {
      take_range_flags();
      work(worker, task);
      if (take_range_flags()) left_range = true;
    };
    run_with_workers<ReduceWorker>(job, count, workspace + partial_bytes(job), watched);
  };

  run_watched(job.tiles.count() * chunks, [&](ReduceWorker& worker, int64_t task) {
    const Range outputs = job.tiles[task / chunks];
    worker.fold_chunk(data, outputs, task % chunks,
                      chunks == 1 ? worker.root() : workspace + (task * tile_bytes));
    if (chunks == 1) worker.finish(data, outputs);
  });
  if (chunks == 1) return left_range;
  run_watched(job.tiles.count(), [&](ReduceWorker& worker, int64_t tile) {
    worker.merge_all(job.tiles[tile], chunks, worker.root(), [&](int64_t chunk, std::byte* to) {
      std::memcpy(to, workspace + (((tile * chunks) + chunk) * tile_bytes), tile_bytes);
    });
    worker.finish(data, job.tiles[tile]);
  });
  return left_range;
}

// Merging lanes and finishing cost about the same for any number of outputs, so tiles are large.
constexpr int64_t kAlongTileElements = 65536;
constexpr int64_t kMostLeavesAtOnce = 16;

// Pieces stay inside one run of the innermost axis, where kernels can read memory as it is, unless
// the runs are shorter than `shortest`.
Pieces pieces_of(const OperandAxes& axes, int64_t size, int64_t shortest) {
  if (axes.size() == 0) return {};
  return {axes.size(), axes.inner_extent() >= shortest ? axes.inner_extent() : axes.size(), size};
}

// The inputs that a kernel cannot read as they are, if its lanes run along the innermost of `axes`.
int scattered_inputs(const ReduceVariant& variant, const OperandAxes& axes) {
  int count = 0;
  for (int i = 0; i < variant.inputs; ++i) {
    const int64_t stride = axes.inner_strides()[i];
    count += stride != 0 && stride != variant.types[i].stored_bytes() ? 1 : 0;
  }
  return count;
}

// Lanes along the reduced positions must be merged in the end, which only long rows repay.
bool runs_along(const ReduceVariant& variant, const ReduceGeometry& geometry, int64_t step) {
  if (geometry.reduced.size() < step) return false;
  if (2 * geometry.kept.size() < step) return true;
  const auto cost = [&](const OperandAxes& axes) {
    return scattered_inputs(variant, axes) + (4 * axes.inner_extent() < step ? 2 : 0);
  };
  return geometry.reduced.size() >= 2 * step && cost(geometry.reduced) < cost(geometry.kept);
}

ReduceJob tile_reduce(const ReduceVariant& variant, const ReduceGeometry& geometry,
                      const Params& params, const Machine& machine) {
  ReduceJob job;
  job.geometry = geometry;
  job.kernel = variant.cpu(machine.target);
  job.params = params;
  job.inputs = variant.inputs;
  double cycles = real_of(job.kernel.cost) / job.kernel.step;
  for (int i = 0; i < variant.operands; ++i) {
    job.codecs[i] = Codec(variant.types[i].stored, variant.types[i].computed, machine.target);
    if (i < variant.inputs) cycles += real_of(job.codecs[i].size()) / 32;
  }
  const int64_t step = job.kernel.step;
  job.along = runs_along(variant, geometry, step);
  const int scattered = scattered_inputs(variant, job.along ? geometry.reduced : geometry.kept);
  const double values =
      real_of(geometry.kept.size()) * real_of(std::max<int64_t>(geometry.reduced.size(), 1));
  const bool is_in_main_memory =
      values * real_of(job.codecs[0].size()) > 16 * real_of(machine.l2_bytes);
  if (job.along) {
    job.leaves = pieces_of(geometry.reduced, kLeafRows * step, 2 * step);
    const int64_t outputs = std::clamp<int64_t>(kAlongTileElements / job.leaves.size(), 1, 64);
    job.tiles = pieces_of(geometry.kept, outputs, outputs);
    // From main memory, several leaves of one row come twice as fast as one leaf of each row. Data
    // in the caches gains nothing, and would pay for more calls of the kernel.
    if (is_in_main_memory && job.tiles.size() > 1)
      job.leaves_at_once = std::min(job.leaves.count(), kMostLeavesAtOnce);
  } else {
    // Wide rows stream best a few at a time. Gathered rows should stay in the nearest cache.
    job.leaves = pieces_of(geometry.reduced, kLeafRows, kLeafRows / 4);
    const int64_t gathered = std::max(step, power_of_two_within(4096 / job.leaves.size()));
    // A call can stop between leaves, so a costly formula gets narrow tiles.
    const int64_t wide =
        std::max(step, power_of_two_within(4096 / terms_per_value(job.kernel.cost)));
    // Very short rows are fetched ahead as they are unzipped, so from main memory a small tile's
    // arithmetic hides the wait for the next one.
    const int64_t most = scattered == 0          ? wide
                         : job.leaves.size() > 4 ? gathered
                         : is_in_main_memory     ? 256
                                                 : wide;
    job.tiles = pieces_of(geometry.kept, std::min(most, wide), step);
    job.rows_at_once =
        std::min(job.leaves.size(), kReduceBufferElements / round_up(job.tiles.size(), step));
  }

  job.workers = workers_for(values * (cycles + scattered), machine);
  const int64_t chunks = ceil_div(tasks_wanted_by(job.workers), job.tiles.count());
  job.chunk_leaves =
      power_of_two_within(chunks > 1 ? job.leaves.count() / chunks : 2 * job.leaves.count());
  job.workers = static_cast<int>(std::min<int64_t>(job.workers, job.tiles.count() * job.chunks()));
  return job;
}

}  // namespace

Planned CpuBackend::reduce(const ReduceVariant& variant, const ReduceGeometry& geometry,
                           const Params& params, const ReduceVariant* careful) const {
  const ReduceJob job = tile_reduce(variant, geometry, params, machine_);
  std::optional<ReduceJob> retry;
  if (careful != nullptr) retry = tile_reduce(*careful, geometry, params, machine_);
  PlanSummary summary{job.along ? "reduce_along" : "reduce_across",
                      {{"outputs", job.tiles.size()},
                       {"values_per_leaf", job.leaves.size()},
                       {"chunks", job.chunks()}},
                      job.workers};
  summary.evaluator = variant.evaluator;
  const int64_t bytes = std::max(workspace_bytes(job), retry ? workspace_bytes(*retry) : 0);
  return planned({std::move(summary), bytes},
                 [job, retry, owner = variant.owner](const RunArgs& args) {
                   const bool left_range = run_reduce(job, operand_pointers(args), args.workspace);
                   if (left_range && retry)
                     run_reduce(*retry, operand_pointers(args), args.workspace);
                 });
}

}  // namespace lanefold::detail::cpu
