#include "backend/cpu/fold/job.h"

#include <cmath>
#include <cstring>

#include "core/range.h"
#include "core/threads/tasks.h"
#include "lanefold/detail/core/long_sum.h"
#include "lanefold/detail/core/pair_operand.h"
#include "schedule/row_moves.h"

namespace lanefold::detail::cpu {
namespace {

using graph::FoldCode;
using graph::kColumnsAtOnce;

int64_t total_bytes(const FoldJob& job) {
  return job.fold.code->count(FoldCode::kTotal) * job.loops->slot_bytes;
}

// The totals of each split, as [batch entry][chunk][split].
int64_t partial_bytes(const FoldJob& job) {
  if (job.splits() == 1) return 0;
  const int64_t chunks =
      job.fold.clouds.batch.size() * ceil_div(job.fold.clouds.rows, job.loops->width);
  return round_up(chunks * job.splits() * total_bytes(job), kCacheLine);
}

struct FoldRun {
  const FoldJob& job;
  OperandPointers data = {};
  std::byte* partials = nullptr;
};

// The fold as the driver's consumer. A chunk is as many rows as there are lanes.
template <class T>
class FoldWorker {
 public:
  FoldWorker(const FoldRun& run, Arena& arena)
      : run_(run),
        job_(run.job),
        fold_(job_.fold),
        code_(*fold_.code),
        loops_(*job_.loops),
        kept_(arena.take<std::byte>(job_.tasks.rows / loops_.width *
                                    loops_.block_bytes[FoldLoops::kKept])),
        shared_(arena.take<std::byte>(loops_.block_bytes[FoldLoops::kShared])),
        first_state_(arena.take<T>(std::ssize(code_.first_state) * loops_.width)),
        panel_(arena.take<std::byte>((code_.open_column.inputs + code_.column_values()) *
                                     loops_.panel_pitch)) {}

  int64_t open(const Cloud& cloud, Range positions) {
    tile_ = {positions.first - cloud.rows_before, positions.count};
    if (fold_.row_lengths) {
      const int64_t left = read_at<int64_t>(cloud.operand(*fold_.row_lengths)) - tile_.first;
      is_padding_ = left <= 0;
      if (!is_padding_) tile_.count = std::min(tile_.count, left);
    }
    open_entry(cloud);
    for_each_chunk([&](Range rows) { open_rows(rows); });
    note_work(0, job_.tasks.rows * loops_.cost);
    return tile_.count;
  }

  void take(const Cloud& /*cloud*/, Range columns) {
    for (int64_t done = 0; done < columns.count && !is_padding_; done += loops_.panel_columns) {
      const Range panel = columns.piece(done, loops_.panel_columns);
      open_columns(panel);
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
      std::memcpy(partial(rows, split), part(FoldCode::kTotal), total_bytes(job_));
    });
  }

  void merge() {
    for_each_chunk([&](Range rows) {
      for (int64_t split = 0; split < job_.splits(); ++split) {
        std::memcpy(part(FoldCode::kLaterTotal), partial(rows, split), total_bytes(job_));
        call(loops_.merge);
      }
    });
  }

  // For lanes that span the batch. The Range that `load`, `fold_block` and `finish` get is then one
  // point, and the count of its batch entries.
  void fold_entries(int64_t tile) {
    const Range entries = take_piece(tile, fold_.clouds.batch.inner_extent(), job_.tasks.rows);
    chunk_ = kept_;
    for (int64_t done = 0; done < entries.count; done += loops_.width) {
      const auto [first, count] = entries.piece(done, loops_.width);
      open_entry(fold_.clouds.at(run_.data, (tile * fold_.clouds.batch.inner_extent()) + first));
      for (int64_t column = 0; column < round_up(fold_.clouds.columns, kColumnsAtOnce); ++column) {
        std::byte* const values = panel_ + (column * loops_.slot_bytes);
        load(fold_.ends[0], fold_.ends[1], {std::min(column, fold_.clouds.columns - 1), count},
             values, loops_.panel_pitch);
        loops_.open_column.kernel({values, shared_, shared_}, 1);
        std::fill_n(places() + (column * loops_.width), loops_.width,
                    static_cast<T>(column < fold_.clouds.columns ? column : -1));
      }
      copied_column_ = -1;
      for (int64_t row = 0; row < fold_.clouds.rows; ++row) {
        open_rows({row, count});
        fold_block({row, count}, {0, fold_.clouds.columns}, 0);
        finish({row, count});
      }
      const int64_t pairs = count * fold_.clouds.rows * fold_.clouds.columns;
      note_work(pairs, pairs * (1 + (loops_.cost / 8)));
    }
  }

 private:
  static constexpr int64_t kSize = sizeof(T);

  T* part(FoldCode::Part which) const {
    const auto [block, offset] = loops_.parts[which];
    return reinterpret_cast<T*>((block == FoldLoops::kKept ? chunk_ : shared_) + offset);
  }

  std::byte* partial(Range rows, int64_t split) const {
    const int64_t chunk =
        (entry_ * ceil_div(fold_.clouds.rows, loops_.width)) + (rows.first / loops_.width);
    return run_.partials + (((chunk * job_.splits()) + split) * total_bytes(job_));
  }

  T* places() const {
    return reinterpret_cast<T*>(
        panel_ + ((code_.open_column.inputs + code_.column_values() - 1) * loops_.panel_pitch));
  }

  // Between the values of neighbouring lanes in an array.
  int64_t lane_stride(int array) const {
    return loops_.spans_batch ? fold_.clouds.batch.inner_strides()[array]
                              : fold_.arrays[array].point_stride;
  }

  void call(const Made<LaneKernel>& loop) const { loop.kernel({chunk_, shared_, shared_}, 1); }

  void take_steps(const Made<LaneKernel>& loop, int64_t column, int64_t steps) {
    std::byte* const values = panel_ + (code_.open_column.inputs * loops_.panel_pitch);
    if (!loops_.spans_batch && steps > 0)
      return loop.kernel({chunk_, shared_, values + (column * kSize)}, steps);
    for (const int64_t bytes = kColumnsAtOnce * loops_.slot_bytes; steps-- > 0;
         column += kColumnsAtOnce) {
      for (int i = 0; column != copied_column_ && i < code_.column_values(); ++i)
        std::memcpy(bytes_of(part(FoldCode::kColumn)) + (i * bytes),
                    values + (i * loops_.panel_pitch) + (column * loops_.slot_bytes), bytes);
      copied_column_ = column;
      call(loop);
    }
  }

  template <class Visit>
  void for_each_chunk(Visit visit) {
    chunk_ = kept_;
    for (int64_t done = 0; done < tile_.count; done += loops_.width) {
      visit(tile_.piece(done, loops_.width));
      chunk_ += loops_.block_bytes[FoldLoops::kKept];
    }
  }

  void fill(const std::vector<double>& values, T* to) const {
    for (const double value : values) to = std::fill_n(to, loops_.width, static_cast<T>(value));
  }

  // As [feature][point], and then the numbers. Idle lanes repeat the last point, so they meet no
  // value that a real result does not.
  void load(int first_array, int end_array, Range points, std::byte* to, int64_t pitch) const {
    const int64_t lanes = round_up(points.count, loops_.width);
    for (int i = first_array; i < end_array; ++i) {
      const PairFold::Array& array = fold_.arrays[i];
      if (array.width == 0) continue;
      job_.codecs[i].load(
          {data_[i] + (points.first * array.point_stride), array.feature_stride, lane_stride(i)},
          to, pitch, array.width, points.count);
      for (int64_t k = 0; k < array.width; ++k, to += pitch) {
        T* const values = reinterpret_cast<T*>(to);
        std::fill(values + points.count, values + lanes, values[points.count - 1]);
      }
    }
    for (const double number : fold_.numbers)
      std::fill_n(reinterpret_cast<T*>(std::exchange(to, to + pitch)), lanes,
                  static_cast<T>(number));
  }

  void open_entry(const Cloud& cloud) {
    if (entry_ < 0) fill(code_.first_state, first_state_);
    entry_ = cloud.number;
    first_column_ = cloud.columns.first;
    for (size_t i = 0; i < fold_.arrays.size(); ++i) data_[i] = cloud.operand(i);
  }

  void open_rows(Range rows) const {
    load(0, fold_.ends[0], rows, bytes_of(part(FoldCode::kRawRow)), loops_.slot_bytes);
    call(loops_.open_row);
    fill(code_.first_total, part(FoldCode::kTotal));
  }

  void open_columns(Range columns) const {
    load(fold_.ends[0], fold_.ends[1], columns, panel_, loops_.panel_pitch);
    const int64_t padded = round_up(columns.count, kColumnsAtOnce);
    for (int64_t first = 0; first < padded; first += loops_.width)
      loops_.open_column.kernel({panel_ + (first * kSize), shared_, shared_}, 1);
    T* const numbered = places();
    for (int i = 0; i < padded; ++i)
      numbered[i] = static_cast<T>(i < columns.count ? i % kSumBlock : -1);
  }

  // Whether a sum is not finite, and its total not NaN already.
  bool needs_care() const {
    const T* const sums = part(FoldCode::kState);
    const T* const totals = part(FoldCode::kTotal);
    int any = 0;
    for (int64_t i = 0; i < code_.checked * loops_.width; ++i)
      any |= static_cast<int>(!is_finite(sums[i])) & static_cast<int>(!std::isnan(totals[i]));
    return any != 0;
  }

  // `first` is the block's place in the panel.
  void fold_block(Range rows, Range columns, int64_t first) {
    const auto start = [&] {
      std::copy_n(first_state_, std::ssize(code_.first_state) * loops_.width,
                  part(FoldCode::kState));
    };
    const auto careful_from = [&](int64_t step) {
      for (int64_t lane = 0; lane < loops_.width; ++lane) {
        const int64_t place =
            fold_.exclude_self ? rows.first + (loops_.spans_batch ? 0 : lane) - columns.first : -1;
        part(FoldCode::kSelf)[lane] = static_cast<T>(std::clamp<int64_t>(place, -1, kSumBlock));
      }
      take_steps(loops_.careful, first + (step * kColumnsAtOnce),
                 ceil_div(columns.count, kColumnsAtOnce) - step);
    };
    const bool meets_self =
        fold_.exclude_self && rows.first < columns.end() && columns.first < rows.end();
    const int64_t quick_steps = meets_self ? 0 : columns.count / kColumnsAtOnce;
    start();
    take_steps(loops_.quick, first, quick_steps);
    if (quick_steps * kColumnsAtOnce < columns.count) careful_from(quick_steps);
    if (quick_steps > 0 && needs_care()) {
      start();
      careful_from(0);
    }
    if (code_.gives_index) {
      std::fill_n(
          part(FoldCode::kBlock), loops_.width,
          std::bit_cast<T>(static_cast<Bits<T>>((columns.first - first_column_) / kSumBlock)));
    }
    call(loops_.absorb);
  }

  void finish(Range rows) const {
    call(loops_.finish);
    const T* from = part(FoldCode::kResult);
    for (int i = fold_.ends[1]; i < fold_.ends[2]; from += fold_.arrays[i++].width * loops_.width) {
      const PairFold::Array& array = fold_.arrays[i];
      if (array.width == 0) continue;
      job_.codecs[i].store(
          bytes_of(from), loops_.slot_bytes,
          {data_[i] + (rows.first * array.point_stride), array.feature_stride, lane_stride(i)},
          array.width, rows.count);
    }
    for (int64_t lane = 0; code_.gives_index && lane < rows.count; ++lane) {
      const auto block = static_cast<int64_t>(std::bit_cast<Bits<T>>(from[lane]));
      const auto place = static_cast<int64_t>(from[loops_.width + lane]);
      write_at(data_[fold_.ends[2]] + (rows.first * fold_.arrays.back().point_stride) +
                   (lane * lane_stride(fold_.ends[2])),
               place < 0 ? place : first_column_ + (block * kSumBlock) + place);
    }
  }

  const FoldRun& run_;
  const FoldJob& job_;
  const PairFold& fold_;
  const FoldCode& code_;
  const FoldLoops& loops_;
  std::byte* kept_;
  std::byte* shared_;
  T* first_state_;
  std::byte* panel_;

  // The rest describes the open tile.
  int64_t entry_ = -1;
  int64_t first_column_ = 0;
  bool is_padding_ = false;
  OperandPointers data_{};
  Range tile_{0, 0};
  std::byte* chunk_ = nullptr;
  /// The first of the columns that the part kColumn holds.
  int64_t copied_column_ = -1;
};

template <class T>
void run_as(const FoldRun& run, std::byte* scratch) {
  const FoldJob& job = run.job;
  const Crew crew{job.workers, scratch, bytes_taken_by<FoldWorker<T>>(run)};
  if (!job.loops->spans_batch)
    return drive<AllPairs, FoldWorker<T>>(run, job.fold.clouds, run.data, job.tasks, crew);
  crew.share<FoldWorker<T>>(run, {job.task_count(), 1}, [](FoldWorker<T>& worker, Range task) {
    worker.fold_entries(task.first);
  });
}

}  // namespace

int64_t workspace_bytes(const FoldJob& job) {
  return partial_bytes(job) +
         (job.workers * (job.fold.dtype == DType::kFloat64
                             ? bytes_taken_by<FoldWorker<double>>(FoldRun{job})
                             : bytes_taken_by<FoldWorker<float>>(FoldRun{job})));
}

void run(const FoldJob& job, const OperandPointers& data, std::byte* workspace) {
  (job.fold.dtype == DType::kFloat64
       ? run_as<double>
       : run_as<float>)({job, data, workspace}, workspace + partial_bytes(job));
}

}  // namespace lanefold::detail::cpu
