#include "backend/cpu/pairwise/folder.h"

#include "backend/cpu/sum_tree.h"
#include "core/threads/run_context.h"

namespace lanefold::detail::cpu {

template <class T>
PairFolder<T>::PairFolder(const DistanceJob& job, Arena& arena)
    : job_(job),
      width_(job.panel_width()),
      staging_size_(std::max<int64_t>(width_ * job.chunk_features, 1024)),
      staging_(arena.take<T>(staging_size_)),
      rows_(arena.take<T>((job.paired ? job.tile_columns : job.tile_rows) * job.chunk_features)),
      panels_(arena.take<T>(job.tile_columns * job.chunk_features)),
      spare_tiles_(arena.take<T>(spare_tiles(ceil_div(job.geometry.features.size(), kSumBlock)) *
                                 job.tile_rows * job.tile_columns)) {}

// Reads features as dense runs, `together` at a time, and deals each run out to the panels.
template <class T>
void PairFolder<T>::deal_out(const Matrix<T>& matrix, Range rows, Range features, int64_t together,
                             T* panels) {
  const int64_t bytes = width_ * int64_t{sizeof(T)};
  const int64_t length = (staging_size_ / together) & -width_;
  for (int64_t done = 0; done < rows.count; done += length) {
    const Range run = rows.piece(done, length);
    for (int64_t first = 0; first < features.count; first += together) {
      const Tile<T> from =
          matrix.transposed().read(features.piece(first, together), run, {staging_, run.count});
      for (int64_t k = 0; k < together; ++k) {
        copy_strided(bytes_of(from.row(k)), bytes,
                     bytes_of(panels + (done * features.count) + ((first + k) * width_)),
                     features.count * bytes, run.count / width_, bytes);
      }
    }
  }
}

template <class T>
void PairFolder<T>::pack(const Matrix<T>& matrix, Range rows, Range features, T* panels) {
  // Rows too short to transpose in registers are taken apart by the codec.
  const bool short_rows = features.count < 4 && matrix.has_abutting_rows();
  if (const int64_t whole = rows.count & -width_;
      whole != 0 && (matrix.is_column_major() || (short_rows && whole >= 4 * width_))) {
    deal_out(matrix, rows.piece(0, whole), features, short_rows ? features.count : 1, panels);
    panels += whole * features.count;
    rows = rows.piece(whole, rows.count);
  }
  const void* pointers[kMostStagedRows];
  const int64_t at_once = std::min(kMostStagedRows, (staging_size_ / features.count) & -width_);
  for (int64_t done = 0; done < rows.count; done += at_once) {
    const Range staged = rows.piece(done, at_once);
    matrix.point_at_rows(staged, features, staging_, pointers);
    // Idle lanes repeat the last row, so they meet no value that a real pair does not.
    std::fill(pointers + staged.count, pointers + ((staged.count + width_ - 1) & -width_),
              pointers[staged.count - 1]);
    for (int64_t row = 0; row < staged.count; row += width_) {
      job_.transpose(pointers + row, features.count, panels + ((done + row) * features.count),
                     width_);
    }
  }
}

template <class T>
const T* PairFolder<T>::packed_columns(const PairBlock& block, Range features) {
  const int64_t skipped = block.columns.first - packed_columns_.first;
  if (packed_data_ == block.data[kColumnData] && packed_features_ == features && skipped >= 0 &&
      (skipped & (width_ - 1)) == 0 && block.columns.end() <= packed_columns_.end()) {
    return panels_ + (skipped * features.count);
  }
  pack(job_.input<T>(block.data, kColumnData), block.columns, features, panels_);
  packed_data_ = block.data[kColumnData];
  packed_columns_ = block.columns;
  packed_features_ = features;
  return panels_;
}

// Packs one chunk of features, and returns the arguments that fold the whole chunk.
template <class T>
FoldArgs PairFolder<T>::prepare(const DistanceKernel& kernel, const PairBlock& block, Range chunk) {
  const int64_t pitch = pitch_of(block);
  note_work(0, block.rows.count * pitch * chunk.count);
  const T* const panels = packed_columns(block, chunk);
  Tile<T> rows{rows_, chunk.count};
  if (job_.paired) {
    pack(job_.input<T>(block.data, kRowData), block.columns, chunk, rows_);
  } else {
    rows = job_.input<T>(block.data, kRowData).read(block.rows, chunk, rows);
  }
  return {.rows = rows.data,
          .row_pitch = rows.pitch,
          .row_count = block.rows.count,
          .first_feature = 0,
          .features = chunk.count,
          .panels = panels,
          .panel_count = pitch / width_,
          .panel_depth = chunk.count,
          .scales = nullptr,
          .sums = nullptr,
          .sum_pitch = pitch,
          .initial = kernel.initial};
}

template <class T>
Flagged PairFolder<T>::fold_and_finish(const PairBlock& block, T* sums, const FoldResults& results,
                                       T* spare) {
  const DistanceKernel& kernel = job_.kernels.fold;
  const int64_t whole = block.columns.count & -width_;
  const FoldArgs args = prepare(kernel, block, {0, job_.geometry.features.size()});
  Flagged flagged;
  const auto run = [&](int64_t first, int64_t columns, const FoldResults& to) {
    Flagged here;
    FoldArgs part = args;
    part.panels = static_cast<const T*>(args.panels) + (first * args.panel_depth);
    part.panel_count = columns / width_;
    part.sums = sums + first;
    part.results = to;
    part.flagged = &here;
    kernel.outer(part, job_.params.data());
    if (!here.any()) return;
    flagged.include({here.row_begin, here.row_end, first + here.column_begin,
                     std::min(first + here.column_end, block.columns.count)});
  };
  if (whole != 0) run(0, whole, results);
  if (whole != block.columns.count) {
    const int64_t size = size_of(results.dtype);
    run(whole, width_, {bytes_of(spare), width_ * size, results.dtype});
    copy_strided(bytes_of(spare), width_ * size, results.data + (whole * size), results.byte_pitch,
                 block.rows.count, (block.columns.count - whole) * size);
  }
  return flagged;
}

template <class T>
void PairFolder<T>::fold(const DistanceKernel& kernel, const PairBlock& block, Range features,
                         const T* scales, T* sums) {
  const int64_t pitch = pitch_of(block);
  if (features.count == 0) {
    note_work(0, block.rows.count * pitch);
    std::fill_n(sums, block.rows.count * pitch, kernel.initial.template as<T>());
    return;
  }
  if (job_.paired && 2 * block.columns.count <= width_ && features.count > kSumBlock) {
    fold_spread(kernel, block, features, scales, sums);
    return;
  }
  auto tree = sum_tree(kernel.merge, sums, spare_tiles_, block.rows.count * pitch);
  for (const Range chunk : features.pieces(job_.chunk_features)) {
    FoldArgs args = prepare(kernel, block, chunk);
    args.scales = scales;
    for (; args.first_feature < args.panel_depth; args.first_feature += kSumBlock) {
      args.features = std::min(kSumBlock, args.panel_depth - args.first_feature);
      args.sums = tree.next();
      (job_.paired ? kernel.paired : kernel.outer)(args, job_.params.data());
      tree.push();
    }
  }
  tree.finish();
}

// With too few pairs to fill a panel, the spare lanes take the same pairs' later blocks.
template <class T>
void PairFolder<T>::fold_spread(const DistanceKernel& kernel, const PairBlock& block,
                                Range features, const T* scales, T* sums) {
  const int64_t pairs = block.columns.count;
  T spread_scales[kWidestPanel] = {};
  T spread_sums[2 * kWidestPanel] = {};
  for (int64_t lane = 0; scales != nullptr && lane < width_; ++lane)
    spread_scales[lane] = scales[lane % pairs];
  packed_data_ = nullptr;

  auto tree = sum_tree(kernel.merge, sums, spare_tiles_, width_);
  for (int64_t done = 0; done < features.count;) {
    const int64_t depth = std::min(kSumBlock, features.count - done);
    const int64_t ways = std::min(width_ / pairs, (features.count - done) / depth);
    for (const PairOperand operand : {kRowData, kColumnData}) {
      // The origin, and any other row that repeats one value, packs the same every time.
      const PairAxes& axes = job_.geometry.features;
      if (done > 0 && axes.rank() == 1 && axes.inner_strides()[operand] == 0) continue;
      const void* pointers[kWidestPanel];
      job_.input<T>(block.data, operand)
          .point_at_rows(block.columns, features.piece(done, ways * depth), staging_, pointers);
      for (int64_t lane = pairs; lane < width_; ++lane) {
        pointers[lane] =
            static_cast<const T*>(pointers[lane - pairs]) + (lane < ways * pairs ? depth : 0);
      }
      job_.transpose(pointers, depth, operand == kRowData ? rows_ : panels_, width_);
    }
    kernel.paired({.rows = rows_,
                   .row_pitch = 0,
                   .row_count = 1,
                   .first_feature = 0,
                   .features = depth,
                   .panels = panels_,
                   .panel_count = 1,
                   .panel_depth = depth,
                   .scales = spread_scales,
                   .sums = spread_sums,
                   .sum_pitch = width_,
                   .initial = kernel.initial},
                  job_.params.data());
    for (int64_t way = 0; way < ways; ++way) {
      std::copy_n(spread_sums + (way * pairs), width_, tree.next());
      tree.push();
    }
    done += ways * depth;
    note_work(0, width_ * depth);
  }
  tree.finish();
}

template class PairFolder<float>;
template class PairFolder<double>;

}  // namespace lanefold::detail::cpu
