#pragma once

#include <cstring>

#include "backend/cpu/contraction/job.h"
#include "backend/cpu/copy.h"
#include "backend/cpu/map/run_map.h"
#include "core/memory/arena.h"
#include "core/range.h"
#include "core/threads/run_context.h"
#include "lanefold/detail/core/pair_operand.h"

namespace lanefold::detail::cpu {

/// The sums over rows. A tile has kSumBlock rows, and leaves a partial sum for each depth and
/// column.
class RowSumBlocks {
 public:
  RowSumBlocks(const ContractionJob& job, Arena& arena)
      : job_(job),
        form_(job.contraction),
        size_(size_of(form_.dtype)),
        row_tiles_(ceil_div(form_.rows, job.tile_rows)),
        depth_blocks_(ceil_div(form_.depth, kSumBlock)),
        block_bytes_(std::min(form_.depth, kSumBlock) * job.tile_columns * form_.row_sums * size_),
        blocks_(arena.take<std::byte>(job.tasks() * depth_blocks_ * block_bytes_)) {}

  /// Zeros, for the strips of a task to add to at one block of the depth.
  std::byte* open(int64_t task, Range depth) const {
    std::byte* const block =
        blocks_ + (((task * depth_blocks_) + (depth.first / kSumBlock)) * block_bytes_);
    if (form_.row_sums != 0) std::memset(block, 0, block_bytes_);
    return block;
  }

  int64_t closing_tasks() const { return job_.tasks() / row_tiles_ * depth_blocks_; }

  /// Merges the tiles' blocks as a binary tree, and writes the results.
  void close(const StepPointers& data, int64_t task) const {
    const Range depth = take_piece(task, form_.depth, kSumBlock);
    std::byte* from = blocks_ + (((task * row_tiles_ * depth_blocks_) + (depth.first / kSumBlock)) *
                                 block_bytes_);
    const Range columns = take_piece(task, form_.columns, job_.tile_columns);
    const int64_t count = depth.count * round_up(columns.count, job_.width) * form_.row_sums;
    note_work(0, count * row_tiles_);
    const auto block = [&](int64_t tile) {
      return Tile<std::byte>{from + (tile * depth_blocks_ * block_bytes_), 0};
    };
    for (int64_t apart = 1; apart < row_tiles_; apart *= 2) {
      for (int64_t tile = 0; tile + apart < row_tiles_; tile += 2 * apart)
        run_map(job_.merges.back()->kernel, nullptr, 1, count, block(tile), block(tile + apart),
                block(tile));
    }
    const auto offsets = form_.batch.at(task);
    const int64_t pitch = form_.row_sums * job_.width * size_;
    for (int64_t done = 0; done < columns.count; done += job_.width, from += depth.count * pitch) {
      for (int sum = 0; sum < form_.row_sums; ++sum) {
        const int i = form_.inputs() + form_.cell_sums() + sum;
        const Destination to{data[i] + offsets[i], form_.strides[i].depth, form_.strides[i].column};
        copy_block({from + (sum * job_.width * size_), pitch, size_},
                   to.at(depth.first, columns.first + done), depth.count,
                   std::min(job_.width, columns.count - done), size_);
      }
    }
  }

 private:
  const ContractionJob& job_;
  const Contraction& form_;
  int64_t size_;
  int64_t row_tiles_;
  int64_t depth_blocks_;
  int64_t block_bytes_;
  std::byte* blocks_;
};

}  // namespace lanefold::detail::cpu
