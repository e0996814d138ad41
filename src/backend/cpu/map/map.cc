// The map schedule: runs an elementwise kernel over operands of any layout.
#include "backend/cpu/backend.h"
#include "backend/cpu/codec.h"
#include "backend/cpu/map/run_map.h"
#include "core/range.h"
#include "core/threads/tasks.h"
#include "schedule/geometry.h"

namespace lanefold::detail::cpu {
namespace {

/// A worker's buffers for all operands together. They are on its stack, and fit the nearest cache.
constexpr int64_t kMapBufferBytes = int64_t{24} << 10;
constexpr int64_t kShortRow = 64;

struct MapJob {
  MapKernel kernel;
  Params params{};
  std::array<Codec, kMaxOperands> codecs;
  /// All axes but the innermost.
  OperandAxes rows;
  int64_t columns = 0;
  OperandOffsets column_strides{};
  Pieces row_pieces;
  Pieces column_pieces;
  /// Whether rows are so short that a tile runs through the kernel as one row.
  bool flat = false;
  /// The piece of one dense row that a task takes when no operand needs a buffer.
  int64_t direct_piece = 0;
  /// Whether the operands are too large to stay in the caches anyway.
  bool streams = false;
  int workers = 1;
};

class MapWorker {
 public:
  MapWorker(const MapJob& job, const OperandPointers& data) : job_(job), data_(data) {
    Arena arena(memory_);
    for (int i = 0; i < job.kernel.operands; ++i) {
      if (job.kernel.is_single(i)) continue;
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
      if (kernel.is_single(i) || (codec.is_direct(block.data, block.row_stride, stride) &&
                                  (!job_.flat || block.row_stride == columns.count * stride))) {
        args.data[i] = block.data;
        args.pitch[i] = block.row_stride;
        continue;
      }
      const bool one_row = !job_.flat && block.row_stride == 0;
      args.data[i] = buffers_[i];
      args.pitch[i] = one_row ? 0 : columns.count * codec.computed_size();
      if (i < kernel.inputs) load(i, block, one_row ? 1 : rows.count, columns.count);
    }
    run_map(kernel, job_.params.data(), args);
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
    if (!job.kernel.is_single(i) && !job.codecs[i].is_direct(data[i], 0, job.column_strides[i]))
      return false;
  }
  return job.rows.size() == 1;
}

void run_piece(const MapJob& job, const OperandPointers& data, Range columns, bool streams) {
  MapArgs args{.data = {}, .pitch = {}, .rows = 1, .length = columns.count, .streams = streams};
  for (int i = 0; i < job.kernel.operands; ++i)
    args.data[i] = data[i] + (columns.first * job.column_strides[i]);
  run_map(job.kernel, job.params.data(), args);
}

// Stores that bypass the caches need whole, aligned steps. The two ends use ordinary stores.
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
  for (const Range piece : columns.pieces(between_checks)) {
    note_work(0, piece.count * terms);
    if (job.streams)
      run_streaming(job, data, piece);
    else
      run_piece(job, data, piece, false);
  }
}

void run_job(const MapJob& job, const OperandPointers& data) {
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
    for_each_piece(job.workers, {job.columns, job.columns, job.direct_piece},
                   [&](Range piece) { run_dense(job, data, piece); });
  }
}

// An operand that is nearer in memory along another axis than along the innermost one is read in
// tiles of those two axes. Returns that axis, or -1.
int transposed_axis(const OperandAxes& axes, int operands) {
  for (int i = 0; i < operands; ++i) {
    int nearest = axes.rank() - 1;
    for (int axis = 0; axis < axes.rank(); ++axis) {
      const int64_t stride = std::abs(axes.strides(axis)[i]);
      if (stride != 0 && stride < std::abs(axes.strides(nearest)[i])) nearest = axis;
    }
    if (nearest != axes.rank() - 1) return nearest;
  }
  return -1;
}

// The inputs that repeat one value along each long row, which a buffer would have to be filled
// with.
uint32_t singles_among(const MapVariant& variant, const OperandAxes& axes) {
  uint32_t singles = 0;
  for (int i = 0; i < variant.inputs && axes.inner_extent() >= kShortRow; ++i) {
    const ElementType& type = variant.types[i];
    if (axes.inner_strides()[i] == 0 && type.stored == type.computed) singles |= uint32_t{1} << i;
  }
  return singles;
}

MapJob tile_map(const MapVariant& variant, const OperandAxes& axes, const Params& params,
                const Machine& machine) {
  MapJob job;
  job.kernel = variant.cpu(machine.target);
  job.params = params;
  job.columns = axes.inner_extent();
  int64_t bytes = 0;
  double cycles = real_of(job.kernel.cost) / job.kernel.step;
  for (int i = 0; i < variant.operands; ++i) {
    const ElementType& type = variant.types[i];
    job.codecs[i] = Codec(type.stored, type.computed, machine.target, type.count);
    job.column_strides[i] = job.columns == 1 ? type.stored_bytes() : axes.inner_strides()[i];
    bytes += job.kernel.is_single(i) ? 0 : job.codecs[i].computed_size();
    const bool scattered =
        job.column_strides[i] != type.stored_bytes() && job.column_strides[i] != 0;
    cycles += scattered ? 1 : real_of(type.stored_bytes()) / 24;
  }

  const int transposed = transposed_axis(axes, variant.operands);
  for (int axis = 0; axis + 1 < axes.rank(); ++axis) {
    if (axis != transposed) job.rows.push(axes.extent(axis), axes.strides(axis));
  }
  if (transposed >= 0) job.rows.push(axes.extent(transposed), axes.strides(transposed));

  const int64_t room = power_of_two_within(kMapBufferBytes / bytes);
  const int64_t tall = transposed >= 0 ? std::min<int64_t>(job.rows.inner_extent(), 16) : 1;
  const int64_t width =
      std::min(job.columns, std::max(power_of_two_within(room / tall), kShortRow));
  job.flat = job.columns < kShortRow && job.rows.size() > 1;
  job.column_pieces = Pieces(job.columns, job.columns, width);
  job.row_pieces = Pieces(job.rows.size(), job.rows.inner_extent(), room / width);
  job.workers = workers_for(cycles * real_of(axes.size()), machine);
  // A server's last cache is large, but not all of it serves one program.
  constexpr int64_t kMostCached = int64_t{48} << 20;
  const int64_t total = saturating_mul(axes.size(), bytes);
  job.streams = variant.operands == variant.inputs + 1 &&
                total > 2 * std::min(machine.l3_bytes, kMostCached / 2);
  // With one piece each, threads meet the same data in their own caches from call to call.
  const int64_t tasks = total <= 2 * machine.l2_bytes * job.workers ? 1 : kTasksPerWorker;
  job.direct_piece = round_up(ceil_div(job.columns, job.workers * tasks), 256);
  return job;
}

}  // namespace

Planned CpuBackend::map_over(const MapVariant& variant, const OperandAxes& axes,
                             const Params& params) const {
  if (const uint32_t singles = variant.with_singles ? singles_among(variant, axes) : 0)
    return map_over(variant.with_singles(singles), axes, params);
  const MapJob job = tile_map(variant, axes, params, machine_);
  PlanSummary summary{
      "map", {{"rows", job.row_pieces.size()}, {"columns", job.column_pieces.size()}}, job.workers};
  summary.evaluator = variant.evaluator;
  return planned(
      {.summary = std::move(summary), .works_in_place = true},
      [job, owner = variant.owner](const RunArgs& args) { run_job(job, operand_pointers(args)); });
}

}  // namespace lanefold::detail::cpu
