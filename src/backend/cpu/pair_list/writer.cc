#include "backend/cpu/pair_list/writer.h"

#include "backend/cpu/backend.h"
#include "backend/cpu/codec.h"
#include "backend/cpu/pair_list/cells.h"
#include "core/threads/tasks.h"

namespace lanefold::detail::cpu {
namespace {

class PairWriter {
 public:
  PairWriter(const PairList& list, const KeptPairs& kept, const RunArgs& args, CpuTarget target)
      : kept_(kept),
        images_(kept.images.get()),
        dtype_(list.dtype),
        halves_(list.dtype, compute_dtype(list.dtype), target),
        features_(list.features()),
        points_{bytes_of(args.inputs[PairList::kPoints]), list.points().byte_strides[0],
                list.points().byte_strides[1]},
        point_dtype_(list.points().dtype) {
    for (size_t i = PairList::kRows; i < list.outputs.size(); ++i) {
      const OptionalSpec& spec = list.outputs[i];
      if (!spec || spec->count() == 0) continue;
      to_[i] = {bytes_of(args.outputs[i]), spec->byte_strides[0], spec->byte_strides.from_end(1)};
      capacity = spec->shape[0];
    }
    if (wants(PairList::kVectors) && images_ == nullptr) dense_ = read_points(list, args, target);
  }

  /// The row's pairs end at `end`.
  void write_row(int64_t row, int64_t end) const {
    for (KeptBlock* block = kept_.rows()[row].last; block != nullptr; block = block->earlier) {
      end -= block->count;
      if (end < capacity) write_block(row, *block, Range{0, capacity}.piece(end, block->count));
      note_work(0, block->count * (4 + features_));
    }
  }

  /// For places beyond the last pair.
  void pad(Range places) const {
    for (const auto output : {PairList::kRows, PairList::kColumns})
      put<int64_t>(output, places, 0, [](int64_t) { return -1; });
    put_reals(PairList::kDistances, places, 0, [](int64_t) { return HUGE_VAL; });
    for (int64_t axis = 0; axis < features_; ++axis) {
      put_reals(PairList::kVectors, places, axis, [](int64_t) { return 0.0; });
      put<int32_t>(PairList::kShifts, places, axis, [](int64_t) { return 0; });
    }
    note_work(0, places.count * features_);
  }

  int64_t capacity = 0;

 private:
  bool wants(PairList::Output output) const { return to_[output].data != nullptr; }

  template <class T>
  void put(PairList::Output output, Range places, int64_t axis, auto value_at) const {
    if (!wants(output)) return;
    const auto [first, stride, unused] = to_[output].at(places.first, axis);
    if (stride == sizeof(T)) {
      for (int64_t i = 0; i < places.count; ++i)
        write_at(first + (i * sizeof(T)), static_cast<T>(value_at(i)));
    } else {
      for (int64_t i = 0; i < places.count; ++i)
        write_at(first + (i * stride), static_cast<T>(value_at(i)));
    }
  }

  void put_reals(PairList::Output output, Range places, int64_t axis, auto value_at) const {
    if (dtype_ == DType::kFloat64) return put<double>(output, places, axis, value_at);
    if (dtype_ == DType::kFloat32) return put<float>(output, places, axis, value_at);
    constexpr int64_t kPiece = 256;
    float values[kPiece];
    for (int64_t done = 0; wants(output) && done < places.count; done += kPiece) {
      const Range piece = places.piece(done, kPiece);
      for (int64_t i = 0; i < piece.count; ++i) values[i] = static_cast<float>(value_at(done + i));
      const Destination to = to_[output].at(piece.first, axis);
      halves_.store(bytes_of(values), 0, {to.data, 0, to.row_stride}, 1, piece.count);
    }
  }

  void write_block(int64_t row, KeptBlock& block, Range places) const {
    const uint32_t* const columns = block.columns();
    put<int64_t>(PairList::kRows, places, 0, [=](int64_t) { return row; });
    const auto put_distances = [&](const auto* distances) {
      put_reals(PairList::kDistances, places, 0, [=](int64_t i) { return distances[i]; });
    };
    kept_.distance_bytes() == 8 ? put_distances(block.distances<double>())
                                : put_distances(block.distances<float>());
    const auto* const images = images_ != nullptr ? images_->images.data() : nullptr;
    if (images != nullptr)
      put<int64_t>(PairList::kColumns, places, 0,
                   [=](int64_t i) { return images[columns[i]].point; });
    else
      put<int64_t>(PairList::kColumns, places, 0, [=](int64_t i) { return columns[i]; });
    for (int64_t axis = 0; wants(PairList::kShifts) && axis < features_; ++axis) {
      const uint32_t wrap = images != nullptr ? images_->wraps[row][axis] : 0;
      put<int32_t>(PairList::kShifts, places, axis, [=](int64_t i) {
        return images != nullptr ? images[columns[i]].shift[axis] + wrap : 0;
      });
    }
    for (int64_t axis = 0; wants(PairList::kVectors) && axis < features_; ++axis)
      write_differences(row, columns, places, axis);
  }

  void write_differences(int64_t row, const uint32_t* columns, Range places, int64_t axis) const {
    // A double would round long integers before they cancel.
    const auto of_integers = [&]<class T>(T own) {
      put_reals(PairList::kVectors, places, axis, [&](int64_t i) {
        const T other = read_at<T>(points_.at(columns[i], axis).data);
        const auto size = static_cast<double>(static_cast<uint64_t>(std::max(own, other)) -
                                              static_cast<uint64_t>(std::min(own, other)));
        return other < own ? -size : size;
      });
    };
    if (images_ == nullptr && point_dtype_ == DType::kInt64)
      return of_integers(read_at<int64_t>(points_.at(row, axis).data));
    if (images_ == nullptr && point_dtype_ == DType::kUInt64)
      return of_integers(read_at<uint64_t>(points_.at(row, axis).data));
    const int64_t width = features_;
    const double own = (images_ != nullptr ? images_->rows : dense_)[(row * width) + axis];
    const double* const others = &(images_ != nullptr ? images_->columns : dense_)[axis];
    put_reals(PairList::kVectors, places, axis,
              [=](int64_t i) { return others[columns[i] * width] - own; });
  }

  const KeptPairs& kept_;
  const spatial::Images* images_;
  DType dtype_;
  Codec halves_;
  int64_t features_;
  Source points_;
  DType point_dtype_;
  std::vector<double> dense_;
  std::array<Destination, PairList::kShifts + 1> to_{};
};

}  // namespace

void write_pairs(const PairList& list, const KeptPairs& kept, bool sorts, const RunArgs& args,
                 const Machine& machine) {
  constexpr int64_t kPairsInTask = 4096;
  constexpr int64_t kRowsAhead = 4;
  write_at(bytes_of(args.outputs[PairList::kCount]), kept.total());
  const PairWriter writer(list, kept, args, machine.target);
  if (writer.capacity == 0) return;
  std::vector<int64_t> starts(kept.rows().size() + 1);
  for (size_t row = 0; row < kept.rows().size(); ++row)
    starts[row + 1] = starts[row] + kept.rows()[row].count;
  const Pieces tasks(writer.capacity, kPairsInTask);
  const int workers = workers_for(4 * real_of(writer.capacity), machine);
  run_tasks(workers, tasks.count(), [&](int /*worker*/, TaskQueue& queue) {
    std::vector<Neighbour> spare;
    for (int64_t task = 0; queue.take(task);) {
      // A task takes the rows that start among its places.
      const Range places = tasks[task];
      for (int64_t row = std::ranges::lower_bound(starts, places.first) - starts.begin();
           row < list.rows() && starts[row] < places.end(); ++row) {
        kept.prefetch(row + kRowsAhead);
        if (sorts) kept.sort_by_column(row, spare);
        writer.write_row(row, starts[row + 1]);
      }
      const int64_t used = std::max(places.first, kept.total());
      if (used < places.end()) writer.pad({used, places.end() - used});
    }
  });
}

}  // namespace lanefold::detail::cpu
