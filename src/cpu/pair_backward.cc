// The pairwise schedule, going backward.
#include "core/tasks.h"
#include "cpu/gradient_sink.h"
#include "cpu/pair_weights.h"

namespace lanefold::detail::cpu {
namespace {

template <class T>
struct Sinks {
  GradientSink<T> rows;
  GradientSink<T> columns;

  Sinks(const BackwardJob& job, Arena& arena)
      : rows(job, kRowGradient, job.column_groups(),
             ceil_div(job.task_columns, job.distances.tile_columns), arena),
        columns(job, kColumnGradient, job.row_groups(), 1, arena) {}
};

template <class T>
class BackwardWorker {
 public:
  BackwardWorker(const BackwardJob& job, Arena& arena)
      : job_(job),
        geometry_(job.distances.geometry),
        weights_(job, arena),
        rows_(arena.take<T>(std::max(job.distances.tile_rows, kMovedColumns) * job.task_features)),
        row_sums_(arena.take<T>(job.distances.tile_rows * job.task_features)),
        slabs_(arena.take<T>(most_slab_elements())),
        slab_sums_(arena.take<T>(most_slab_elements())),
        slab_high_(arena.take<T>(most_slab_elements())),
        slab_low_(arena.take<T>(most_slab_elements())) {}

  static int64_t bytes(const BackwardJob& job) {
    Arena arena;
    const BackwardWorker worker(job, arena);
    return arena.used();
  }

  void run(const PairPointers& data, int64_t task, bool retry, Sinks<T>& sinks) {
    const Range features = take_piece(task, geometry_.features.size(), job_.task_features);
    const Range columns = take_piece(task, geometry_.columns.size(), job_.task_columns);
    const Range rows = take_piece(task, geometry_.rows.size(), job_.task_rows);
    const PairPointers batch = batch_pointers(geometry_, data, task);
    padded_features_ = round_up(features.count, job_.depth);

    for (int64_t done = 0; done < columns.count; done += job_.distances.tile_columns) {
      const Range block = columns.piece(done, job_.distances.tile_columns);
      load_slabs(batch, block, features);
      const T* const totals = sum_over_rows(rows, sinks.columns.needed(), [&](Range strip) {
        add_strip({batch, strip, block}, features, retry);
        if (!sinks.rows.needed()) return;
        sinks.rows.add({batch, task, columns.first / job_.task_columns, strip, features},
                       {row_sums_, padded_features_}, done == 0);
      });
      if (!sinks.columns.needed()) continue;
      for (int64_t moved = 0; moved < block.count; moved += kMovedColumns) {
        const Range part = block.piece(moved, kMovedColumns);
        const Tile<T> buffer{rows_, padded_features_};
        copy_block(in_slabs<const std::byte>(totals, moved), in_rows<std::byte>(buffer), part.count,
                   slab_count(), slab_bytes());
        sinks.columns.add({batch, task, rows.first / job_.task_rows, part, features}, buffer, true);
      }
    }
  }

 private:
  // Columns pass between rows and slabs in pieces that stay in the first-level cache.
  static constexpr int64_t kMovedColumns = 32;

  // One cache line more than a power of two, so that slabs do not share cache sets.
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
    const Matrix<T> input(data[operand], operand,
                          operand == kRowData ? geometry_.rows : geometry_.columns,
                          geometry_.features, job_.distances.codec);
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
    const bool compensate = needed && rows.count > 2 * kSumBlock;
    T* const total = rows.count > kSumBlock ? slab_high_ : slab_sums_;
    if (compensate) std::fill_n(slab_low_, size, T{0});
    for (int64_t first = 0; first < rows.count; first += kSumBlock) {
      const Range block = rows.piece(first, kSumBlock);
      running_sums_ = first == 0 ? total : slab_sums_;
      std::fill_n(running_sums_, size, T{0});
      for (int64_t done = 0; done < block.count; done += job_.distances.tile_rows)
        add(block.piece(done, job_.distances.tile_rows));
      if (first == 0 || !needed) continue;
      if (compensate)
        add_compensated(total, slab_low_, slab_sums_, size);
      else
        add_plain(total, slab_sums_, size);
    }
    if (compensate) apply_corrections(total, slab_low_, size);
    return total;
  }

  void add_strip(const PairBlock& block, Range features, bool retry) {
    const int64_t pairs = block.rows.count * block.columns.count;
    note_work(features.first == 0 ? pairs : 0, pairs * features.count);
    const Tile<T> rows = read_padded(block.data, kRowData, block.rows, features);
    weights_.add_terms(block,
                       {.rows = rows.data,
                        .row_pitch = rows.pitch,
                        .row_count = block.rows.count,
                        .row_sums = row_sums_,
                        .row_sum_pitch = padded_features_,
                        .slabs = slabs_,
                        .slab_sums = running_sums_,
                        .slab_count = slab_count(),
                        .slab_pitch = slab_pitch(),
                        .columns = padded_columns_,
                        .weights = nullptr,
                        .weight_pitch = 0,
                        .weight_plane = 0,
                        .fresh = true},
                       retry);
  }

  const BackwardJob& job_;
  const PairGeometry& geometry_;
  PairWeights<T> weights_;
  T* rows_;
  T* row_sums_;
  T* slabs_;
  T* slab_sums_;
  T* slab_high_;
  T* slab_low_;
  T* running_sums_ = nullptr;
  int64_t padded_features_ = 0;
  int64_t padded_columns_ = 0;
};

template <class T>
void run_pass(const BackwardJob& job, const PairPointers& data, bool retry, Sinks<T>& sinks,
              std::byte* scratch) {
  const int64_t tasks = job.distances.geometry.batch.size() * job.row_groups() *
                        job.column_groups() * job.feature_groups();
  run_with_workers<BackwardWorker<T>>(
      job, tasks, scratch,
      [&](BackwardWorker<T>& worker, int64_t task) { worker.run(data, task, retry, sinks); });
  const int64_t row_tasks = sinks.rows.closing_tasks();
  run_tasks(job.workers, row_tasks + sinks.columns.closing_tasks(),
            [&](int /*index*/, TaskQueue& queue) {
              for (int64_t task = 0; queue.take(task);) {
                if (task < row_tasks)
                  sinks.rows.close(data, task);
                else
                  sinks.columns.close(data, task - row_tasks);
              }
            });
}

template <class T>
void run_as(const BackwardJob& job, const PairPointers& data, std::byte* workspace) {
  Arena arena(workspace);
  Sinks<T> sinks(job, arena);
  run_pass(job, data, job.scaled_down, sinks, workspace + arena.used());
  if (job.scaled_down || (!sinks.rows.overflowed() && !sinks.columns.overflowed())) return;
  sinks.rows.start_retry();
  sinks.columns.start_retry();
  run_pass(job, data, true, sinks, workspace + arena.used());
}

template <class T>
int64_t sink_bytes(const BackwardJob& job) {
  Arena arena;
  const Sinks<T> sinks(job, arena);
  return arena.used();
}

}  // namespace

int64_t shared_bytes(const BackwardJob& job) {
  return job.distances.is_double() ? sink_bytes<double>(job) : sink_bytes<float>(job);
}

int64_t workspace_bytes(const BackwardJob& job) {
  const int64_t worker = job.distances.is_double() ? BackwardWorker<double>::bytes(job)
                                                   : BackwardWorker<float>::bytes(job);
  return saturating_add(shared_bytes(job), job.workers * worker);
}

void run(const BackwardJob& job, const PairPointers& data, std::byte* workspace) {
  (job.distances.is_double() ? run_as<double> : run_as<float>)(job, data, workspace);
}

}  // namespace lanefold::detail::cpu
