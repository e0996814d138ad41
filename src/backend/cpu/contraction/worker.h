#pragma once

#include <optional>

#include "backend/cpu/contraction/row_sum_blocks.h"
#include "backend/cpu/sum_tree.h"
#include "core/threads/tasks.h"

namespace lanefold::detail::cpu {

class ContractionWorker {
 public:
  ContractionWorker(const ContractionJob& job, Arena& arena)
      : job_(job),
        form_(job.contraction),
        size_(size_of(form_.dtype)),
        row_pitch_(form_.count(Contraction::kRow) * kSumBlock * size_),
        depth_pitch_(form_.count(Contraction::kColumn) * job.width * size_),
        cell_inputs_(form_.count(Contraction::kCell)),
        // The extra line keeps the rows of a tile out of each other's cache sets.
        cell_pitch_((job.tile_columns * size_) + kCacheLine),
        plane_(job.tile_rows * cell_pitch_),
        rows_(arena.take<std::byte>(job.tile_rows * row_pitch_)),
        panels_(arena.take<std::byte>(job.tile_columns / job.width *
                                      std::min(form_.depth, kSumBlock) * depth_pitch_)),
        cells_(arena.take<std::byte>(cell_inputs_ * plane_)),
        sums_(arena.take<std::byte>(form_.cell_sums() * plane_)),
        spare_(arena.take<std::byte>(spare_tiles(ceil_div(form_.depth, kSumBlock)) *
                                     form_.cell_sums() * plane_)) {}

  void run(const StepPointers& data, int64_t task, const RowSumBlocks& row_sums) {
    const int64_t whole_task = task;
    // Rows vary fastest, so that the next task may find its columns still packed.
    tile_rows_ = take_piece(task, form_.rows, job_.tile_rows);
    const int64_t column_task = task;
    tile_columns_ = take_piece(task, form_.columns, job_.tile_columns);
    const auto offsets = form_.batch.at(task);
    for (int i = 0; i < form_.inputs() + form_.cell_sums(); ++i) {
      const Contraction::Strides& strides = form_.strides[i];
      data_[i] = data[i] + offsets[i] + (tile_rows_.first * strides.row) +
                 (tile_columns_.first * strides.column);
    }
    note_work(0, tile_rows_.count * tile_columns_.count);
    if (form_.is_masked && skips_tile()) return;
    load_cells();

    const bool has_terms = form_.depth > 0;
    if (!has_terms) fill_initial(sums_);
    const bool is_direct = has_terms && writes_directly();
    MergeTree tree([&](std::byte* to, std::byte* from) { merge(to, from); }, sums_, spare_,
                   form_.cell_sums() * plane_);
    tree.merge_all(ceil_div(form_.depth, kSumBlock), [&](int64_t block, std::byte* to) {
      const Range depth = Range{0, form_.depth}.piece(block * kSumBlock, kSumBlock);
      const bool keeps_panels =
          form_.depth <= kSumBlock && std::exchange(packed_, column_task) == column_task;
      pack(depth, keeps_panels);
      fold(depth.count, is_direct ? nullptr : to, row_sums.open(whole_task, depth));
    });
    for (int sum = 0; !is_direct && sum < form_.cell_sums(); ++sum) {
      const int operand = form_.inputs() + sum;
      copy_block({sums_ + (sum * plane_), cell_pitch_, size_},
                 {data_[operand], form_.strides[operand].row, form_.strides[operand].column},
                 tile_rows_.count, tile_columns_.count, size_);
    }
  }

 private:
  int64_t padded_columns() const { return round_up(tile_columns_.count, job_.width); }

  // Idle lanes repeat the last column, so they meet no value that a real result does not.
  void copy_padded(const Source& from, const Destination& to, int64_t rows, int64_t columns) const {
    copy_block(from, to, rows, columns, size_);
    if (const int64_t idle = round_up(columns, job_.width) - columns; idle != 0)
      copy_block({from.at(0, columns - 1).data, from.row_stride, 0}, to.at(0, columns), rows, idle,
                 size_);
  }

  static bool any_set(const std::byte* data, int64_t pitch, int64_t rows, int64_t bytes) {
    std::byte any{};
    for (int64_t row = 0; row < rows && any == std::byte{}; ++row) {
      for (int64_t i = 0; i < bytes; ++i) any |= data[(row * pitch) + i];
    }
    return any != std::byte{};
  }

  // The mask rules out most tiles. Their results are zeroed, as stray bits could slow later steps.
  bool skips_tile() const {
    const int mask = form_.inputs() - 1;
    const bool by_row = form_.strides[mask].column == size_;
    const auto pitch_of = [&](int operand) {
      const auto [row, column, depth] = form_.strides[operand];
      return (by_row ? column : row) == size_ ? std::optional(by_row ? row : column) : std::nullopt;
    };
    const int64_t lines = by_row ? tile_rows_.count : tile_columns_.count;
    const int64_t bytes = (by_row ? tile_columns_.count : tile_rows_.count) * size_;
    for (int i = mask; i < form_.inputs() + form_.cell_sums(); ++i) {
      const std::optional<int64_t> pitch = pitch_of(i);
      if (!pitch || (i == mask && any_set(data_[i], *pitch, lines, bytes))) return false;
      for (int64_t line = 0; i != mask && line < lines; ++line)
        std::memset(data_[i] + (line * *pitch), 0, bytes);
    }
    return true;
  }

  void load_cells() {
    std::byte* plane = cells_;
    for (int i = 0; i < form_.inputs(); ++i) {
      if (form_.roles[i] != Contraction::kCell) continue;
      copy_padded({data_[i], form_.strides[i].row, form_.strides[i].column},
                  {std::exchange(plane, plane + plane_), cell_pitch_, size_}, tile_rows_.count,
                  tile_columns_.count);
    }
  }

  // The panels from the first to the last in which the mask is set for any of these rows.
  Range needed_panels(Range rows) const {
    const int64_t panels = padded_columns() / job_.width;
    if (!form_.is_masked) return {0, panels};
    const std::byte* const mask = cells_ + ((cell_inputs_ - 1) * plane_);
    const int64_t bytes = job_.width * size_;
    const auto is_needed = [&](int64_t panel) {
      return any_set(mask + (rows.first * cell_pitch_) + (panel * bytes), cell_pitch_, rows.count,
                     bytes);
    };
    Range needed{0, panels};
    while (needed.count > 0 && !is_needed(needed.first)) needed = needed.piece(1, panels);
    while (needed.count > 0 && !is_needed(needed.end() - 1)) --needed.count;
    return needed;
  }

  bool is_aligned(const std::byte* data, int64_t stride) const {
    return ((reinterpret_cast<uintptr_t>(data) | stride) & (size_ - 1)) == 0;
  }

  bool writes_directly() const {
    bool is_direct =
        form_.depth <= kSumBlock && !form_.is_masked && tile_columns_.count == padded_columns();
    for (int i = form_.inputs(); i < form_.inputs() + form_.cell_sums(); ++i)
      is_direct = is_direct && form_.strides[i].column == size_;
    return is_direct;
  }

  void fill_initial(std::byte* sums) const {
    for (int sum = 0; sum < form_.cell_sums(); ++sum) {
      const double initial = graph::initial_of(form_.reductions[sum]);
      const int64_t count = tile_rows_.count * cell_pitch_ / size_;
      if (size_ == 8)
        std::fill_n(reinterpret_cast<double*>(sums + (sum * plane_)), count, initial);
      else
        std::fill_n(reinterpret_cast<float*>(sums + (sum * plane_)), count,
                    static_cast<float>(initial));
    }
  }

  void pack_columns(const Source& from, int64_t depth, std::byte* to) const {
    const bool transposes = from.row_stride == size_ && from.column_stride != size_ &&
                            is_aligned(from.data, from.column_stride);
    for (int64_t first = 0; first < tile_columns_.count;
         first += job_.width, to += depth * depth_pitch_) {
      const int64_t columns = std::min(job_.width, tile_columns_.count - first);
      if (!transposes) {
        copy_padded(from.at(0, first), {to, depth_pitch_, size_}, depth, columns);
        continue;
      }
      const void* starts[32];
      for (int64_t lane = 0; lane < job_.width; ++lane)
        starts[lane] = from.at(0, first + std::min(lane, columns - 1)).data;
      job_.transpose(starts, depth, to, depth_pitch_ / size_);
    }
  }

  void pack(Range depth, bool keeps_panels) const {
    std::byte* row = rows_;
    std::byte* panel = panels_;
    for (int i = 0; i < form_.inputs(); ++i) {
      const Contraction::Strides& strides = form_.strides[i];
      const std::byte* const first = data_[i] + (depth.first * strides.depth);
      if (form_.roles[i] == Contraction::kRow) {
        copy_block({first, strides.row, strides.depth}, {row, row_pitch_, size_}, tile_rows_.count,
                   depth.count, size_);
        row += kSumBlock * size_;
      } else if (form_.roles[i] == Contraction::kColumn && !keeps_panels) {
        pack_columns({first, strides.depth, strides.column}, depth.count, panel);
        panel += job_.width * size_;
      }
    }
  }

  // If `sums` is null, the kernel writes straight to the output tensors.
  void fold(int64_t depth, std::byte* sums, std::byte* row_sums) const {
    const StripKernel& kernel = job_.strip->kernel;
    if (form_.is_masked) fill_initial(sums);
    StripArgs args;  // NOLINT(*-member-init): filling what is unused shows on small tiles.
    args.depth = depth;
    args.row_sums = row_sums;
    for (int64_t row = 0; row < tile_rows_.count; row += kernel.rows) {
      args.row_count = std::min<int64_t>(kernel.rows, tile_rows_.count - row);
      const Range panels = needed_panels({row, args.row_count});
      note_work(0,
                args.row_count * panels.count * job_.width * depth * terms_per_value(kernel.cost));
      if (panels.count == 0) continue;
      args.rows = rows_ + (row * row_pitch_);
      args.panels = panels_ + (panels.first * depth * depth_pitch_);
      args.panel_count = panels.count;
      for (int i = 0; i < cell_inputs_ + form_.cell_sums(); ++i) {
        const int sum = i - cell_inputs_;
        const bool is_result = sum >= 0 && sums == nullptr;
        std::byte* const start = is_result ? data_[form_.inputs() + sum]
                                 : sum < 0 ? cells_ + (i * plane_)
                                           : sums + (sum * plane_);
        args.cell_pitch[i] = is_result ? form_.strides[form_.inputs() + sum].row : cell_pitch_;
        args.cells[i] = start + (row * args.cell_pitch[i]) + (panels.first * job_.width * size_);
      }
      kernel.loop(args, form_.step.params.data());
    }
  }

  void merge(std::byte* earlier, std::byte* later) const {
    for (int sum = 0; sum < form_.cell_sums(); ++sum, earlier += plane_, later += plane_) {
      const Tile<std::byte> total{earlier, cell_pitch_};
      run_map(job_.merges[sum]->kernel, nullptr, tile_rows_.count, padded_columns(), total,
              Tile<std::byte>{later, cell_pitch_}, total);
    }
  }

  const ContractionJob& job_;
  const Contraction& form_;
  int64_t size_;
  // In bytes.
  int64_t row_pitch_;
  int64_t depth_pitch_;
  int cell_inputs_;
  int64_t cell_pitch_;
  int64_t plane_;
  std::byte* rows_;
  std::byte* panels_;
  std::byte* cells_;
  std::byte* sums_;
  std::byte* spare_;

  // The rest describes the current task.
  Range tile_rows_{0, 0};
  Range tile_columns_{0, 0};
  StepPointers data_{};
  int64_t packed_ = -1;
};

}  // namespace lanefold::detail::cpu
