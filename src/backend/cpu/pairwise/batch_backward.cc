// The backward pass for tiny batch entries, with one entry in each lane.
#include "backend/cpu/pairwise/weights.h"
#include "core/threads/tasks.h"

namespace lanefold::detail::cpu {
namespace {

// With a row and a column fixed, the batch is a paired job: one pair for each entry.
BackwardJob batch_as_columns(const BackwardJob& job) {
  BackwardJob turned = job;
  PairGeometry& geometry = turned.distances.geometry;
  geometry.columns = std::exchange(geometry.batch, {});
  geometry.rows = {};
  turned.distances.paired = true;
  return turned;
}

struct Jobs {
  const BackwardJob& original;
  BackwardJob turned = batch_as_columns(original);
  int workers = original.workers;
};

// A point is held as one row for each feature, with a column for each entry.
template <class T>
class BatchWorker {
 public:
  BatchWorker(const Jobs& jobs, Arena& arena)
      : job_(jobs.original),
        geometry_(job_.distances.geometry),
        features_{0, geometry_.features.size()},
        point_size_(features_.count * job_.distances.tile_columns),
        weights_(jobs.turned, arena),
        origin_(arena.take<T>(features_.count)),
        unused_sums_(arena.take<T>(features_.count)),
        row_(arena.take<T>(point_size_)),
        row_sums_(arena.take<T>(point_size_)),
        differences_(arena.take<T>(point_size_)),
        terms_(arena.take<T>(point_size_)),
        columns_(arena.take<T>(geometry_.columns.size() * point_size_)),
        column_sums_(arena.take<T>(geometry_.columns.size() * point_size_)) {}

  void run(const PairPointers& data, int64_t task, GradientPass& pass) {
    if (pass.gave_up()) return;
    entries_ = take_piece(task, geometry_.batch.size(), job_.distances.tile_columns);
    pitch_ = round_up(entries_.count, job_.distances.kernels.fold.lanes);
    const int64_t size = features_.count * pitch_;
    const int64_t columns = geometry_.columns.size();
    std::fill_n(origin_, features_.count, T{0});
    std::fill_n(column_sums_, columns * size, T{0});
    for (int64_t j = 0; j < columns; ++j) load(at(data, 0, j), kColumnData, columns_ + (j * size));

    for (int64_t i = 0; i < geometry_.rows.size(); ++i) {
      load(at(data, i, 0), kRowData, row_);
      std::fill_n(row_sums_, size, T{0});
      for (int64_t j = 0; j < columns; ++j) {
        find_terms(at(data, i, j), columns_ + (j * size), pass);
        for (int64_t k = 0; k < size; ++k) column_sums_[(j * size) + k] += terms_[k];
        for (int64_t k = 0; k < size; ++k) row_sums_[k] -= terms_[k];
      }
      if (job_.needs_rows) store(at(data, i, 0), kRowGradient, row_sums_, pass);
    }
    for (int64_t j = 0; job_.needs_columns && j < columns; ++j)
      store(at(data, 0, j), kColumnGradient, column_sums_ + (j * size), pass);
  }

 private:
  PairPointers at(const PairPointers& data, int64_t row, int64_t column) const {
    return moved_along(geometry_.columns, moved_along(geometry_.rows, data, row), column);
  }

  Matrix<T> point(const PairPointers& data, PairOperand operand, const Codec& codec) const {
    return {data[operand], operand, geometry_.features, geometry_.batch, codec};
  }

  void load(const PairPointers& data, PairOperand operand, T* to) const {
    if (pitch_ != entries_.count) std::fill_n(to, features_.count * pitch_, T{0});
    point(data, operand, job_.distances.codecs[operand]).load(features_, entries_, {to, pitch_});
  }

  void store(const PairPointers& data, PairOperand operand, T* sums, GradientPass& pass) const {
    pass.write(point(data, operand, job_.gradient_codec), features_, entries_, {sums, pitch_});
  }

  // The kernel takes one row for all its columns, so it gets the origin and the differences. It
  // leaves in `terms_` what each pair adds to its column.
  void find_terms(const PairPointers& pair, const T* column, GradientPass& pass) {
    const int64_t size = features_.count * pitch_;
    note_work(entries_.count, size);
    for (int64_t k = 0; k < size; ++k) differences_[k] = column[k] - row_[k];
    std::fill_n(terms_, size, T{0});
    const PairBlock block{pair, {0, 1}, entries_};
    weights_.add_terms(block, weights_.distances_of(block),
                       {
                           .rows = origin_,
                           .row_pitch = 0,
                           .row_count = 1,
                           .row_sums = {unused_sums_},
                           .slabs = differences_,
                           .slab_sums = terms_,
                           .slab_count = features_.count,
                           .slab_pitch = pitch_,
                           .columns = pitch_,
                       },
                       {}, pass);
  }

  const BackwardJob& job_;
  const PairGeometry& geometry_;
  Range features_;
  int64_t point_size_;
  PairWeights<T> weights_;
  T* origin_;
  T* unused_sums_;
  T* row_;
  T* row_sums_;
  T* differences_;
  T* terms_;
  T* columns_;
  T* column_sums_;
  Range entries_{0, 0};
  int64_t pitch_ = 0;
};

template <class T>
void run_entries(const Jobs& jobs, const PairPointers& data, GradientPass& pass,
                 std::byte* workspace) {
  const DistanceJob& tile = jobs.original.distances;
  run_with_workers<BatchWorker<T>>(
      jobs, ceil_div(tile.geometry.batch.size(), tile.tile_columns), workspace,
      [&](BatchWorker<T>& worker, int64_t task) { worker.run(data, task, pass); });
}

}  // namespace

int64_t bytes_across_batch(const BackwardJob& job) {
  return job.workers * (job.distances.is_double() ? bytes_taken_by<BatchWorker<double>>(Jobs{job})
                                                  : bytes_taken_by<BatchWorker<float>>(Jobs{job}));
}

void run_across_batch(const BackwardJob& job, const PairPointers& data, GradientPass& pass,
                      std::byte* workspace) {
  (job.distances.is_double() ? run_entries<double> : run_entries<float>)({job}, data, pass,
                                                                         workspace);
}

}  // namespace lanefold::detail::cpu
