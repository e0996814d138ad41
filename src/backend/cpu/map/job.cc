#include "backend/cpu/map/job.h"

#include "backend/cpu/map/run_map.h"
#include "core/threads/tasks.h"

namespace lanefold::detail::cpu {
namespace {

class MapWorker {
 public:
  MapWorker(const MapJob& job, const OperandPointers& data) : job_(job), data_(data) {
    Arena arena(memory_);
    for (int i = 0; i < job.kernel.operands; ++i) {
      buffers_[i] = arena.take<std::byte>(job.row_pieces.size() * job.column_pieces.size() *
                                          job.codecs[i].computed_size());
    }
  }

  void run(Range rows, Range columns) {
    note_work(0, rows.count * columns.count * terms_per_value(job_.kernel.cost));
    const MapKernel& kernel = job_.kernel;
    const OperandOffsets offsets = job_.rows.at(rows.first);
    MapArgs args{.data = {},
                 .pitch = {},
                 .rows = job_.flat ? 1 : rows.count,
                 .length = job_.flat ? rows.count * columns.count : columns.count};
    std::array<Destination, kMaxOperands> blocks;
    for (int i = 0; i < kernel.operands; ++i) {
      const Codec& codec = job_.codecs[i];
      const int64_t stride = job_.column_strides[i];
      const Destination& block = blocks[i] = {data_[i] + offsets[i] + (columns.first * stride),
                                              job_.rows.inner_strides()[i], stride};
      if (codec.is_direct(block.data, block.row_stride, stride) &&
          (!job_.flat || block.row_stride == columns.count * stride)) {
        args.data[i] = block.data;
        args.pitch[i] = block.row_stride;
        continue;
      }
      const bool one_row = !job_.flat && block.row_stride == 0;
      args.data[i] = buffers_[i];
      args.pitch[i] = one_row ? 0 : columns.count * codec.computed_size();
      if (i < kernel.inputs) load(i, block, one_row ? 1 : rows.count, columns.count);
    }
    run_map(kernel, job_.kernel.params.data(), args);
    for (int i = kernel.inputs; i < kernel.operands; ++i) {
      if (args.data[i] == buffers_[i])
        job_.codecs[i].store(buffers_[i], args.pitch[i], blocks[i], rows.count, columns.count);
    }
  }

 private:
  struct Loaded {
    const std::byte* data = nullptr;
    int64_t rows = 0;
    int64_t columns = 0;
    bool operator==(const Loaded&) const = default;
  };

  // A broadcast input gives tile after tile the same values, which are then loaded once.
  void load(int input, const Destination& block, int64_t rows, int64_t columns) {
    const Loaded wanted{block.data, rows, columns};
    if (std::exchange(loaded_[input], wanted) == wanted) return;
    const Codec& codec = job_.codecs[input];
    codec.load({block.data, block.row_stride, block.column_stride}, buffers_[input],
               columns * codec.computed_size(), rows, columns);
  }

  const MapJob& job_;
  const OperandPointers& data_;
  OperandPointers buffers_{};
  std::array<Loaded, kMaxOperands> loaded_;
  alignas(kCacheLine) std::byte memory_[kMapBufferBytes + (kMaxOperands * kCacheLine)];
};

bool is_one_dense_row(const MapJob& job, const OperandPointers& data) {
  for (int i = 0; i < job.kernel.operands; ++i) {
    if (!job.codecs[i].is_direct(data[i], 0, job.column_strides[i])) return false;
  }
  return job.rows.size() == 1;
}

void run_piece(const MapJob& job, const OperandPointers& data, Range columns, bool streams) {
  MapArgs args{.data = {}, .pitch = {}, .rows = 1, .length = columns.count, .streams = streams};
  for (int i = 0; i < job.kernel.operands; ++i)
    args.data[i] = data[i] + (columns.first * job.column_strides[i]);
  run_map(job.kernel, job.kernel.params.data(), args);
}

// Stores that bypass the caches need whole, aligned steps. The ends take the ordinary way.
void run_streaming(const MapJob& job, const OperandPointers& data, Range columns) {
  const int output = job.kernel.inputs;
  const int64_t size = job.column_strides[output];
  const auto gap = static_cast<int64_t>(
      -reinterpret_cast<uintptr_t>(data[output] + (columns.first * size)) % kCacheLine);
  const bool in_place = std::count(data.begin(), data.begin() + output, data[output]) != 0;
  if (in_place || gap % size != 0 || gap / size > columns.count) {
    run_piece(job, data, columns, false);
    return;
  }
  const Range body{columns.first + (gap / size),
                   round_down(columns.count - (gap / size), job.kernel.step)};
  run_piece(job, data, {columns.first, gap / size}, false);
  run_piece(job, data, body, true);
  run_piece(job, data, {body.end(), columns.end() - body.end()}, false);
}

void run_dense(const MapJob& job, const OperandPointers& data, Range columns) {
  const int64_t terms = terms_per_value(job.kernel.cost);
  const int64_t between_checks = round_up((int64_t{1} << 21) / terms, 256);
  for (int64_t done = 0; done < columns.count; done += between_checks) {
    const Range piece = columns.piece(done, between_checks);
    note_work(0, piece.count * terms);
    if (job.streams)
      run_streaming(job, data, piece);
    else
      run_piece(job, data, piece, false);
  }
}

}  // namespace

void run(const MapJob& job, const OperandPointers& data) {
  if (!is_one_dense_row(job, data)) {
    const int64_t across = job.column_pieces.count();
    run_tasks(job.workers, job.row_pieces.count() * across, [&](int, TaskQueue& queue) {
      MapWorker worker(job, data);
      for (int64_t task = 0; queue.take(task);)
        worker.run(job.row_pieces[task / across], job.column_pieces[task % across]);
    });
  } else if (job.workers == 1) {
    run_dense(job, data, {0, job.columns});
  } else {
    const Pieces pieces(job.columns, job.columns, job.direct_piece);
    run_tasks(job.workers, pieces.count(), [&](int, TaskQueue& queue) {
      for (int64_t task = 0; queue.take(task);) run_dense(job, data, pieces[task]);
    });
  }
}

}  // namespace lanefold::detail::cpu
