// Runs the kernels of a fold on a chunk, which is as many rows as there are lanes.
#pragma once

#include <cmath>
#include <cstring>

#include "backend/cpu/fold/job.h"
#include "lanefold/detail/core/long_sum.h"
#include "lanefold/detail/core/pair_operand.h"
#include "schedule/row_moves.h"

namespace lanefold::detail::cpu {

/// Some points of a batch entry: those of the range, or the ones that `chosen` lists there.
struct Points : Range {
  const int32_t* chosen = nullptr;

  int64_t operator[](int64_t i) const { return chosen != nullptr ? chosen[first + i] : first + i; }
  Points part(int64_t offset, int64_t size) const { return {piece(offset, size), chosen}; }
};

/// Where the lanes span the batch, Points are one point, and the count of its batch entries.
template <class T>
class FoldChunk {
 public:
  using FoldCode = graph::FoldCode;

  /// It keeps the rows and totals of `chunks` chunks.
  FoldChunk(const FoldJob& job, Arena& arena, int64_t chunks = 1)
      : job_(job),
        fold_(job.fold),
        code_(*fold_.code),
        loops_(*job.loops),
        kept_(arena.take<std::byte>(chunks * loops_.block_bytes[FoldLoops::kKept])),
        shared_(arena.take<std::byte>(loops_.block_bytes[FoldLoops::kShared])),
        first_state_(arena.take<T>(std::ssize(code_.first_state) * loops_.width)),
        panel_(arena.take<std::byte>((code_.open_column.inputs + code_.column_values()) *
                                     loops_.panel_pitch)),
        staged_(arena.take<std::byte>(job.skipping ? kSumBlock * widest_array() * 8 : 0)) {}

  void open_cloud(const Cloud& cloud) {
    if (data_[0] == nullptr) fill(code_.first_state, first_state_);
    for (size_t i = 0; i < fold_.arrays.size(); ++i) data_[i] = cloud.operand(i);
    copied_column_ = -1;
  }

  void choose(int64_t chunk) { chunk_ = kept_ + (chunk * loops_.block_bytes[FoldLoops::kKept]); }

  T* part(FoldCode::Part which) const {
    const auto [block, offset] = loops_.parts[which].first;
    return reinterpret_cast<T*>((block == FoldLoops::kKept ? chunk_ : shared_) + offset);
  }
  /// One of the values that steps read, for each column of the panel. The last is their places.
  T* column_value(int64_t value) const {
    return reinterpret_cast<T*>(panel_ + ((code_.open_column.inputs + value) * loops_.panel_pitch));
  }
  T* places() const { return column_value(code_.column_values() - 1); }
  int64_t panel_pitch() const { return loops_.panel_pitch / kSize; }

  void call(const Made<LaneKernel>& loop) const { loop.kernel({chunk_, shared_, shared_}, 1); }
  /// For a loop whose other blocks are the caller's.
  void call(const Made<LaneKernel>& loop, const T* lanes, const T* singles = nullptr) const {
    loop.kernel({chunk_, bytes_of(lanes), bytes_of(singles)}, 1);
  }

  void open_rows(const Points& rows) const {
    load(0, fold_.ends[0], rows, bytes_of(part(FoldCode::kRawRow)), loops_.slot_bytes);
    call(loops_.open_row);
    fill(code_.first_total, part(FoldCode::kTotal));
  }

  /// Fills the panel from `place` on, but for the places. It takes up to kSumBlock chosen columns.
  void open_columns(const Points& columns, int64_t place = 0) const {
    load(fold_.ends[0], fold_.ends[1], columns, panel_ + (place * kSize), loops_.panel_pitch);
    for (int64_t first = 0; first < columns.count; first += loops_.width)
      loops_.open_column.kernel({panel_ + ((place + first) * kSize), shared_, shared_}, 1);
  }

  void start_block() const {
    std::copy_n(first_state_, std::ssize(code_.first_state) * loops_.width, part(FoldCode::kState));
  }

  /// Gives kState for up to kSumBlock columns of the panel. `set_self` fills kSelf, if that is
  /// needed. Without `is_quick` it takes only careful steps.
  void fold_block(Range columns, bool is_quick, auto set_self) {
    const auto careful_from = [&](int64_t step) {
      set_self();
      take_steps(loops_.careful, columns.first + (step * graph::kColumnsAtOnce),
                 ceil_div(columns.count, graph::kColumnsAtOnce) - step);
    };
    const int64_t quick_steps = is_quick ? columns.count / graph::kColumnsAtOnce : 0;
    start_block();
    take_steps(loops_.quick, columns.first, quick_steps);
    if (quick_steps * graph::kColumnsAtOnce < columns.count) careful_from(quick_steps);
    if (quick_steps > 0 && needs_care()) {
      start_block();
      careful_from(0);
    }
  }

  void absorb(int64_t block = 0) const {
    if (code_.gives_index)
      std::fill_n(part(FoldCode::kBlock), loops_.width,
                  std::bit_cast<T>(static_cast<Bits<T>>(block)));
    call(loops_.absorb);
  }

  /// Writes the rows' results. `column_at(block, place)` gives the index of a winner.
  void finish(const Points& rows, auto column_at) const {
    call(loops_.finish);
    const T* from = part(FoldCode::kResult);
    for (int i = fold_.ends[1]; i < fold_.ends[2]; from += fold_.arrays[i++].width * loops_.width) {
      if (fold_.arrays[i].width != 0) store(i, from, rows);
    }
    const int index = fold_.ends[2];
    for (int64_t lane = 0; code_.gives_index && lane < rows.count; ++lane) {
      const T place = from[loops_.width + lane];
      const auto block = static_cast<int64_t>(std::bit_cast<Bits<T>>(from[lane]));
      write_at(rows.chosen != nullptr ? point(index, rows[lane])
                                      : point(index, rows.first) + (lane * lane_stride(index)),
               place < 0 ? int64_t{-1} : column_at(block, place));
    }
  }

 private:
  static constexpr int64_t kSize = sizeof(T);

  int64_t widest_array() const {
    return std::ranges::max(fold_.arrays, {}, &PairFold::Array::width).width;
  }
  std::byte* point(int array, int64_t number) const {
    return data_[array] + (number * fold_.arrays[array].point_stride);
  }
  // Between the values of neighbouring lanes in an array.
  int64_t lane_stride(int array) const {
    return loops_.spans_batch ? fold_.clouds.batch.inner_strides()[array]
                              : fold_.arrays[array].point_stride;
  }

  // Chosen points pass through `staged_`, as [feature][point] in their stored dtype.
  Destination block_of(int array, const Points& points) const {
    const int64_t size = job_.codecs[array].size();
    if (points.chosen != nullptr) return {staged_, kSumBlock * size, size};
    return {point(array, points.first), fold_.arrays[array].feature_stride, lane_stride(array)};
  }

  template <bool kGathers>
  void stage(int array, const Points& points) const {
    const auto with_size = [&](auto size) {
      const auto [stored, width, point_stride, feature_stride] = fold_.arrays[array];
      const int32_t* const chosen = points.chosen + points.first;
      for (int64_t k = 0, count = points.count; k < width; ++k) {
        std::byte* const feature = data_[array] + (k * feature_stride);
        std::byte* staged = staged_ + (k * kSumBlock * size);
        for (int64_t i = 0; i < count; ++i, staged += size) {
          std::byte* const own = feature + (chosen[i] * point_stride);
          std::memcpy(kGathers ? staged : own, kGathers ? own : staged, size);
        }
      }
    };
    const int64_t size = job_.codecs[array].size();
    size == kSize ? with_size(std::integral_constant<int64_t, kSize>{}) : with_size(size);
  }

  // As [feature][point], and then the numbers. Idle lanes repeat the last point, so they meet no
  // value that a real result does not.
  void load(int first_array, int end_array, const Points& points, std::byte* to,
            int64_t pitch) const {
    const int64_t lanes = round_up(points.count, loops_.width);
    for (int i = first_array; i < end_array; ++i) {
      const int64_t width = fold_.arrays[i].width;
      if (width == 0) continue;
      if (points.chosen != nullptr) stage<true>(i, points);
      const auto [data, feature_stride, stride] = block_of(i, points);
      job_.codecs[i].load({data, feature_stride, stride}, to, pitch, width, points.count);
      for (int64_t k = 0; k < width; ++k, to += pitch) {
        T* const values = reinterpret_cast<T*>(to);
        std::fill(values + points.count, values + lanes, values[points.count - 1]);
      }
    }
    for (const double number : fold_.numbers)
      std::fill_n(reinterpret_cast<T*>(std::exchange(to, to + pitch)), lanes,
                  static_cast<T>(number));
  }

  void store(int array, const T* from, const Points& rows) const {
    job_.codecs[array].store(bytes_of(from), loops_.slot_bytes, block_of(array, rows),
                             fold_.arrays[array].width, rows.count);
    if (rows.chosen != nullptr) stage<false>(array, rows);
  }

  void fill(const std::vector<double>& values, T* to) const {
    for (const double value : values) to = std::fill_n(to, loops_.width, static_cast<T>(value));
  }

  void take_steps(const Made<LaneKernel>& loop, int64_t column, int64_t steps) {
    std::byte* const values = bytes_of(column_value(0));
    if (!loops_.spans_batch && steps > 0)
      return loop.kernel({chunk_, shared_, values + (column * kSize)}, steps);
    for (const int64_t bytes = graph::kColumnsAtOnce * loops_.slot_bytes; steps-- > 0;
         column += graph::kColumnsAtOnce) {
      for (int i = 0; column != copied_column_ && i < code_.column_values(); ++i)
        std::memcpy(bytes_of(part(FoldCode::kColumn)) + (i * bytes),
                    values + (i * loops_.panel_pitch) + (column * loops_.slot_bytes), bytes);
      copied_column_ = column;
      call(loop);
    }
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

  const FoldJob& job_;
  const PairFold& fold_;
  const FoldCode& code_;
  const FoldLoops& loops_;
  std::byte* kept_;
  std::byte* shared_;
  T* first_state_;
  std::byte* panel_;
  std::byte* staged_;

  OperandPointers data_{};
  std::byte* chunk_ = kept_;
  /// The first of the columns that the part kColumn holds.
  int64_t copied_column_ = -1;
};

}  // namespace lanefold::detail::cpu
