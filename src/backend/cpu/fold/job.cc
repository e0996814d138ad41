// The fold by brute force, for the clouds that no method which skips has taken.
#include "backend/cpu/fold/chunk.h"
#include "backend/cpu/fold/skipping.h"

namespace lanefold::detail::cpu {
namespace {

using graph::FoldCode;
using graph::kColumnsAtOnce;

int64_t total_bytes(const FoldJob& job) {
  return job.fold.code->count(FoldCode::kTotal) * job.loops->slot_bytes;
}

struct FoldRun {
  FoldRun(const FoldJob& planned, Arena& arena, const OperandPointers& operands = {})
      : job(planned),
        data(operands),
        partials(arena.take<std::byte>(
            job.splits() == 1 ? 0
                              : job.fold.clouds.batch.size() * job.splits() * total_bytes(job) *
                                    ceil_div(job.fold.clouds.rows, job.loops->width))),
        is_done(arena.take<bool>(job.skipping ? job.fold.clouds.count() : 0)) {}

  const FoldJob& job;
  OperandPointers data;
  /// The totals of each split, as [batch entry][chunk][split].
  std::byte* partials;
  /// For each cloud, if the job may skip.
  bool* is_done;
};

// The fold as the driver's consumer.
template <class T>
class FoldWorker {
 public:
  FoldWorker(const FoldRun& run, Arena& arena)
      : run_(run),
        job_(run.job),
        fold_(job_.fold),
        loops_(*job_.loops),
        chunk_(job_, arena, job_.tasks.rows / loops_.width) {}

  int64_t open(const Cloud& cloud, Range positions) {
    tile_ = {positions.first - cloud.rows_before, positions.count};
    const int64_t left = job_.rows_of(cloud).end() - tile_.first;
    if (left > 0) tile_.count = std::min(tile_.count, left);
    if (left > 0 && job_.skipping && run_.is_done[cloud.number])
      return std::exchange(tile_.count, 0);
    is_padding_ = left <= 0;
    open_cloud(cloud);
    for_each_chunk([&](Range rows) { chunk_.open_rows({rows}); });
    note_work(0, job_.tasks.rows * loops_.cost);
    return tile_.count;
  }

  void take(const Cloud& /*cloud*/, Range columns) {
    if (is_padding_ || tile_.count == 0) return;
    for (const Range panel : columns.pieces(loops_.panel_columns)) {
      chunk_.open_columns({panel});
      T* const places = chunk_.places();
      for (int i = 0, padded = static_cast<int>(round_up(panel.count, kColumnsAtOnce)); i < padded;
           ++i)
        places[i] = static_cast<T>(i < panel.count ? i % kSumBlock : -1);
      for_each_chunk([&](Range rows) {
        for (int64_t first = 0; first < panel.count; first += kSumBlock)
          fold_block(rows, panel.piece(first, kSumBlock), first);
        note_work(rows.count * panel.count, loops_.width * panel.count * (1 + (loops_.cost / 8)));
      });
    }
  }

  void close() {
    for_each_chunk([&](Range rows) { finish(rows); });
  }

  void save(int64_t split) {
    for_each_chunk([&](Range rows) {
      std::memcpy(partial(rows, split), chunk_.part(FoldCode::kTotal), total_bytes(job_));
    });
  }

  void merge() {
    for_each_chunk([&](Range rows) {
      for (int64_t split = 0; split < job_.splits(); ++split) {
        std::memcpy(chunk_.part(FoldCode::kLaterTotal), partial(rows, split), total_bytes(job_));
        chunk_.call(loops_.merge);
      }
    });
  }

  // For lanes that span the batch.
  void fold_entries(int64_t tile) {
    const Clouds& clouds = fold_.clouds;
    const Range entries = take_piece(tile, clouds.batch.inner_extent(), job_.tasks.rows);
    for (const auto [first, count] : entries.pieces(loops_.width)) {
      open_cloud(clouds.at(run_.data, (tile * clouds.batch.inner_extent()) + first));
      for (int64_t column = 0; column < round_up(clouds.columns, kColumnsAtOnce); ++column) {
        chunk_.open_columns({{std::min(column, clouds.columns - 1), count}}, column * loops_.width);
        std::fill_n(chunk_.places() + (column * loops_.width), loops_.width,
                    static_cast<T>(column < clouds.columns ? column : -1));
      }
      for (int64_t row = 0; row < clouds.rows; ++row) {
        chunk_.open_rows({{row, count}});
        fold_block({row, count}, {0, clouds.columns}, 0);
        finish({row, count});
      }
      const int64_t pairs = count * clouds.rows * clouds.columns;
      note_work(pairs, pairs * (1 + (loops_.cost / 8)));
    }
  }

 private:
  std::byte* partial(Range rows, int64_t split) const {
    const int64_t chunk =
        (entry_ * ceil_div(fold_.clouds.rows, loops_.width)) + (rows.first / loops_.width);
    return run_.partials + (((chunk * job_.splits()) + split) * total_bytes(job_));
  }

  template <class Visit>
  void for_each_chunk(Visit visit) {
    for (int64_t number = 0; const Range rows : tile_.pieces(loops_.width)) {
      chunk_.choose(number++);
      visit(rows);
    }
  }

  void open_cloud(const Cloud& cloud) {
    chunk_.open_cloud(cloud);
    entry_ = cloud.number;
    first_column_ = cloud.columns.first;
  }

  // `first` is the block's place in the panel.
  void fold_block(Range rows, Range columns, int64_t first) {
    const bool meets_self =
        fold_.exclude_self && rows.first < columns.end() && columns.first < rows.end();
    chunk_.fold_block({first, columns.count}, !meets_self, [&] {
      for (int64_t lane = 0; lane < loops_.width; ++lane) {
        const int64_t place =
            fold_.exclude_self ? rows.first + (loops_.spans_batch ? 0 : lane) - columns.first : -1;
        chunk_.part(FoldCode::kSelf)[lane] =
            static_cast<T>(std::clamp<int64_t>(place, -1, kSumBlock));
      }
    });
    chunk_.absorb((columns.first - first_column_) / kSumBlock);
  }

  void finish(Range rows) const {
    chunk_.finish({rows}, [&](int64_t block, T place) {
      return first_column_ + (block * kSumBlock) + static_cast<int64_t>(place);
    });
  }

  const FoldRun& run_;
  const FoldJob& job_;
  const PairFold& fold_;
  const FoldLoops& loops_;
  FoldChunk<T> chunk_;

  // The rest describes the open tile.
  int64_t entry_ = 0;
  int64_t first_column_ = 0;
  bool is_padding_ = false;
  Range tile_{0, 0};
};

template <class T>
void run_as(const FoldRun& run, std::byte* scratch) {
  const FoldJob& job = run.job;
  const Crew crew{job.workers, scratch, bytes_taken_by<FoldWorker<T>>(run)};
  if (!job.loops->spans_batch)
    return drive<AllPairs, FoldWorker<T>>(run, job.fold.clouds, run.data, job.tasks, crew);
  crew.run<FoldWorker<T>>(run, job.task_count(),
                          [](FoldWorker<T>& worker, int64_t task) { worker.fold_entries(task); });
}

}  // namespace

Range FoldJob::rows_of(const Cloud& cloud) const {
  return {cloud.positions.first - cloud.rows_before,
          fold.row_lengths ? read_at<int64_t>(cloud.operand(*fold.row_lengths))
                           : cloud.positions.count};
}

int64_t workspace_bytes(const FoldJob& job) {
  Arena arena;
  const FoldRun run(job, arena);
  const int64_t brute = job.workers * (job.is_double() ? bytes_taken_by<FoldWorker<double>>(run)
                                                       : bytes_taken_by<FoldWorker<float>>(run));
  return saturating_add(arena.used(), std::max(brute, job.skipping ? skipping_bytes(job) : 0));
}

void run(const FoldJob& job, const OperandPointers& data, std::byte* workspace) {
  Arena arena(workspace);
  const FoldRun run(job, arena, data);
  std::byte* const scratch = workspace + arena.used();
  if (job.skipping) fold_by_skipping(job, data, scratch, run.is_done);
  (job.is_double() ? run_as<double> : run_as<float>)(run, scratch);
}

}  // namespace lanefold::detail::cpu
