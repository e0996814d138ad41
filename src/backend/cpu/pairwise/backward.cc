// The pairwise schedule, going backward.
#include "backend/cpu/pairwise/gradient_sink.h"
#include "backend/cpu/pairwise/job.h"
#include "backend/cpu/pairwise/weights.h"
#include "core/threads/tasks.h"

namespace lanefold::detail::cpu {
namespace {

template <class T>
struct Sinks {
  GradientSink<T> rows;
  GradientSink<T> columns;

  Sinks(const BackwardJob& job, Arena& arena)
      : rows(job, kRowGradient, job.row_copies(),
             ceil_div(job.task_columns, job.distances.tile_columns), arena),
        columns(job, kColumnGradient, job.column_copies(), 1, arena) {}
};

template <class T>
class BackwardWorker {
 public:
  BackwardWorker(const BackwardJob& job, Arena& arena)
      : job_(job),
        geometry_(job.distances.geometry),
        adder_(job.target),
        weights_(job, arena),
        rows_(arena.take<T>(std::max(job.distances.tile_rows, kMovedColumns) * job.task_features)),
        row_sums_(arena.take<T>(job.distances.tile_rows * job.task_features)),
        slabs_(arena.take<T>(most_slab_elements())),
        slab_sums_(arena.take<T>(most_slab_elements())),
        slab_high_(arena.take<T>(most_slab_elements())),
        slab_low_(arena.take<T>(most_slab_elements())),
        kept_distances_(
            arena.take<T>(job.keeps_distances ? job.task_rows * job.distances.tile_columns : 0)) {}

  void run(const PairPointers& data, int64_t round, int64_t task, Sinks<T>& sinks,
           GradientPass& pass) {
    const Range features = take_piece(task, geometry_.features.size(), job_.feature_span);
    const int64_t row_copy = take_piece(task, job_.row_copies(), 1).first;
    const Range rows = take_piece(task, geometry_.rows.size(), job_.task_rows);
    const int64_t row_group = rows.first / job_.task_rows;
    const int64_t column_group = (row_copy * job_.rounds) + ((row_group + round) % job_.rounds);
    // A round may have no task here, and then this is empty.
    const Range columns = Range{0, geometry_.columns.size()}.piece(column_group * job_.task_columns,
                                                                   job_.task_columns);
    const PairPointers batch = moved_along(geometry_.batch, data, task);
    for (const Range tile : columns.pieces(job_.distances.tile_columns)) {
      for (const Range piece : features.pieces(job_.task_features)) {
        add_block({batch, task, row_copy, rows, piece},
                  {batch, task, row_group / job_.rounds, tile, piece}, tile.first == columns.first,
                  sinks, pass);
      }
    }
  }

 private:
  using Place = typename GradientSink<T>::Place;

  // Columns pass between rows and slabs in pieces that stay in the first-level cache.
  static constexpr int64_t kMovedColumns = 32;

  // A task's rows against one tile of its columns.
  void add_block(Place rows, Place columns, bool first, Sinks<T>& sinks, GradientPass& pass) {
    if (pass.gave_up()) return;
    const Range all_rows = rows.rows;
    const Range block = columns.rows;
    padded_features_ = round_up(rows.features.count, job_.depth);
    load_slabs(rows.data, block, rows.features);
    const T* const totals = sum_over_rows(all_rows, sinks.columns.needed(), [&](Range strip) {
      if (pass.gave_up()) return;
      const PairBlock pairs{rows.data, strip, block};
      rows.rows = strip;
      // The kernel itself adds whole vectors to the totals, where arithmetic hides their loads.
      const bool is_whole = job_.depth > 1 && rows.features.count == padded_features_;
      const bool was_added =
          add_strip(pairs, distances_of(pairs, all_rows.first, rows.features), rows.features,
                    is_whole ? sinks.rows.totals_at(rows, first) : RowSums{}, pass);
      if (sinks.rows.needed() && !was_added)
        sinks.rows.add(rows, {row_sums_, padded_features_}, first, pass);
    });
    for (int64_t moved = 0; sinks.columns.needed() && moved < block.count; moved += kMovedColumns) {
      columns.rows = block.piece(moved, kMovedColumns);
      const Tile<T> buffer{rows_, padded_features_};
      copy_block(in_slabs<const std::byte>(totals, moved), in_rows<std::byte>(buffer),
                 columns.rows.count, slab_count(), slab_bytes());
      sinks.columns.add(columns, buffer, true, pass);
    }
  }

  // The extra cache line keeps the pitch off a power of two, at which slabs would share cache sets.
  int64_t slab_pitch_for(int64_t columns) const {
    return (columns * job_.depth) + (kCacheLine / int64_t{sizeof(T)});
  }
  int64_t most_slab_elements() const {
    return job_.task_features / job_.depth * slab_pitch_for(job_.distances.tile_columns);
  }
  int64_t slab_count() const { return padded_features_ / job_.depth; }
  int64_t slab_bytes() const { return job_.depth * int64_t{sizeof(T)}; }
  int64_t slab_pitch() const { return slab_pitch_for(padded_columns_); }

  template <class Byte, class Value>
  Strided<Byte> in_slabs(Value* slabs, int64_t column) const {
    return {reinterpret_cast<Byte*>(slabs + (column * job_.depth)), slab_bytes(),
            slab_pitch() * int64_t{sizeof(T)}};
  }
  template <class Byte>
  Strided<Byte> in_rows(Tile<T> tile) const {
    return {tile.bytes(), tile.byte_pitch(), slab_bytes()};
  }

  // Both inputs are padded with zeros, which make zero differences.
  Tile<T> read_padded(const PairPointers& data, PairOperand operand, Range rows, Range features) {
    const Matrix<T> input = job_.distances.input<T>(data, operand);
    const Tile<T> buffer{rows_, padded_features_};
    if (features.count == padded_features_) return input.read(rows, features, buffer);
    std::fill_n(rows_, rows.count * padded_features_, T{0});
    input.load(rows, features, buffer);
    return buffer;
  }

  void load_slabs(const PairPointers& data, Range columns, Range features) {
    padded_columns_ =
        job_.depth > 1 ? columns.count : round_up(columns.count, job_.distances.kernels.fold.lanes);
    for (int64_t moved = 0; moved < columns.count; moved += kMovedColumns) {
      const Range part = columns.piece(moved, kMovedColumns);
      copy_block(in_rows<const std::byte>(read_padded(data, kColumnData, part, features)),
                 in_slabs<std::byte>(slabs_, moved), part.count, slab_count(), slab_bytes());
    }
    // Idle lanes have no weight. They repeat the last column, so they bring in no NaN of their own.
    for (int64_t slab = 0; padded_columns_ > columns.count && slab < slab_count(); ++slab) {
      T* const values = slabs_ + (slab * slab_pitch());
      std::fill(values + columns.count, values + padded_columns_, values[columns.count - 1]);
    }
  }

  // Calls `add` on each strip of `rows`, and returns the columns' sums over them all.
  template <class Add>
  const T* sum_over_rows(Range rows, bool needed, Add add) {
    const int64_t size = slab_count() * slab_pitch();
    const bool compensate = needed && rows.count > kPlainAdditions * kSumBlock;
    T* const total = rows.count > kSumBlock ? slab_high_ : slab_sums_;
    if (compensate) std::fill_n(slab_low_, size, T{0});
    for (int64_t first = 0; first < rows.count; first += kSumBlock) {
      const Range block = rows.piece(first, kSumBlock);
      running_sums_ = first == 0 ? total : slab_sums_;
      std::fill_n(running_sums_, size, T{0});
      for (const Range strip : block.pieces(job_.distances.tile_rows)) add(strip);
      if (first != 0 && needed)
        adder_.add(total, compensate ? slab_low_ : nullptr, slab_sums_, size);
    }
    if (compensate) adder_.correct(total, slab_low_, size);
    return total;
  }

  Tile<T> distances_of(const PairBlock& strip, int64_t first_row, Range features) {
    if (!job_.keeps_distances) return weights_.distances_of(strip);
    const Tile<T> kept =
        Tile<T>{kept_distances_, strip.columns.count}.at(strip.rows.first - first_row, 0);
    return features.first % job_.feature_span == 0 ? weights_.distances_of(strip, kept) : kept;
  }

  bool add_strip(const PairBlock& block, Tile<T> distances, Range features, const RowSums& totals,
                 GradientPass& pass) {
    const int64_t pairs = block.rows.count * block.columns.count;
    note_work(features.first == 0 ? pairs : 0, pairs * features.count);
    const Tile<T> rows = read_padded(block.data, kRowData, block.rows, features);
    return weights_.add_terms(block, distances,
                              {
                                  .rows = rows.data,
                                  .row_pitch = rows.pitch,
                                  .row_count = block.rows.count,
                                  .row_sums = {row_sums_, nullptr, padded_features_},
                                  .slabs = slabs_,
                                  .slab_sums = running_sums_,
                                  .slab_count = slab_count(),
                                  .slab_pitch = slab_pitch(),
                                  .columns = padded_columns_,
                              },
                              totals, pass);
  }

  const BackwardJob& job_;
  const PairGeometry& geometry_;
  Adder<T> adder_;
  PairWeights<T> weights_;
  T* rows_;
  T* row_sums_;
  T* slabs_;
  T* slab_sums_;
  T* slab_high_;
  T* slab_low_;
  T* kept_distances_;
  T* running_sums_ = nullptr;
  int64_t padded_features_ = 0;
  int64_t padded_columns_ = 0;
};

// Runs `count(sink)` tasks on each of the two sinks.
template <class T, class Count, class Work>
void on_sinks(const BackwardJob& job, Sinks<T>& sinks, Count count, Work work) {
  const int64_t row_tasks = count(sinks.rows);
  for_each_task(job.workers, row_tasks + count(sinks.columns), [&](int64_t task) {
    if (task < row_tasks)
      work(sinks.rows, task);
    else
      work(sinks.columns, task - row_tasks);
  });
}

template <class T>
void run_tiles(const BackwardJob& job, const PairPointers& data, GradientPass& pass,
               std::byte* workspace) {
  using Sink = GradientSink<T>;
  Arena arena(workspace);
  Sinks<T> sinks(job, arena);
  on_sinks(job, sinks, std::mem_fn(&Sink::clearing_tasks), std::mem_fn(&Sink::clear));
  for (int64_t round = 0; round < job.rounds; ++round) {
    run_with_workers<BackwardWorker<T>>(job, job.groups_in_round() * job.feature_groups(),
                                        workspace + arena.used(),
                                        [&](BackwardWorker<T>& worker, int64_t task) {
                                          worker.run(data, round, task, sinks, pass);
                                        });
    if (pass.gave_up()) return;
  }
  on_sinks(job, sinks, std::mem_fn(&Sink::closing_tasks),
           [&](Sink& sink, int64_t task) { sink.close(data, task, pass); });
}

template <class T>
bool has_awkward_weight(const BackwardJob& job, const PairPointers& data) {
  constexpr int64_t kPiece = 2048;
  const PairAxes pairs = job.distances.geometry.flattened().columns.only(kPairData);
  const PairAxes one_row;
  const Matrix<T> incoming(data[kPairData], kPairData, one_row, pairs,
                           job.distances.codecs[kPairData]);
  std::atomic<bool> found{false};
  run_tasks(job.workers, ceil_div(pairs.size(), kPiece), [&](int /*index*/, TaskQueue& queue) {
    T buffer[kPiece];
    for (int64_t task = 0; !found.load() && queue.take(task);) {
      note_work(0, kPiece);
      const Range piece = take_piece(task, pairs.size(), kPiece);
      const T* const values = incoming.read({0, 1}, piece, {buffer, kPiece}).data;
      if (job.kernels.minds_infinite_weights ? !are_finite(values, piece.count)
                                             : std::count(values, values + piece.count, T{0}) != 0)
        found = true;
    }
  });
  return found;
}

void run_passes(const BackwardJob& job, const PairPointers& data, std::byte* workspace) {
  const auto run_pass = job.across_batch            ? run_across_batch
                        : job.distances.is_double() ? run_tiles<double>
                                                    : run_tiles<float>;
  const auto settles = [&](GradientPass&& pass) {
    run_pass(job, data, pass, workspace);
    return pass.all_were_finite();
  };
  const auto needs_care = [&] {
    return job.kernels.careful_term.weights != 0 &&
           (job.distances.is_double() ? has_awkward_weight<double>
                                      : has_awkward_weight<float>)(job, data);
  };
  if (job.scaled_down) {
    settles(GradientPass(GradientPass::kScaledDown, false, needs_care()));
    return;
  }
  const OverflowWatch watch;
  GradientPass plain(GradientPass::kPlain);
  run_pass(job, data, plain, workspace);
  if (plain.gave_up() ? settles(GradientPass(GradientPass::kLifted)) : plain.all_were_finite())
    return;
  const bool careful = needs_care();
  if ((careful || plain.gave_up()) && settles(GradientPass(GradientPass::kUnscaled, true, careful)))
    return;
  if (OverflowWatch::has_seen_any())
    settles(GradientPass(GradientPass::kScaledDown, true, careful));
}

template <class T>
int64_t bytes_for(const BackwardJob& job) {
  return saturating_add(bytes_taken_by<Sinks<T>>(job),
                        job.workers * bytes_taken_by<BackwardWorker<T>>(job));
}

}  // namespace

int64_t workspace_bytes(const BackwardJob& job) {
  if (job.across_batch) return bytes_across_batch(job);
  return job.distances.is_double() ? bytes_for<double>(job) : bytes_for<float>(job);
}

void run(const BackwardJob& job, const PairPointers& data, std::byte* workspace) {
  const std::optional<DistanceJob> distances =
      job.ignores_scale ? with_lifted_points(job.distances, data) : std::nullopt;
  if (!distances) {
    run_passes(job, data, workspace);
    return;
  }
  // The lifted points stand in for the real ones, and have distances of their own.
  BackwardJob lifted = job;
  lifted.distances.codecs = distances->codecs;
  PairPointers without_distances = data;
  without_distances[kDistances] = nullptr;
  run_passes(lifted, without_distances, workspace);
}

}  // namespace lanefold::detail::cpu
