#include "schedule/kept_pairs.h"

#include "core/memory/blocks.h"
#include "core/platform/platform.h"
#include "core/threads/run_context.h"

namespace lanefold::detail {
namespace {

void write_block(KeptBlock& block, std::span<const Neighbour> pairs, int64_t distance_bytes) {
  std::ranges::transform(pairs, block.columns(),
                         [](const Neighbour& pair) { return static_cast<uint32_t>(pair.column); });
  if (distance_bytes == 8)
    std::ranges::transform(pairs, block.distances<double>(), &Neighbour::distance);
  if (distance_bytes == 4) {
    std::ranges::transform(pairs, block.distances<float>(), [](const Neighbour& pair) {
      return static_cast<float>(pair.distance());
    });
  }
}

}  // namespace

void KeptPairs::start(int64_t rows, Sizes sizes, bool known_to_fit) {
  rows_.assign(rows, {});
  chunks_.clear();
  sizes_ = sizes;
  total_ = held_bytes_ = pairs_so_far_ = rows_so_far_ = 0;
  is_whole_ = has_stopped_ = false;
  free_bytes_ = known_to_fit ? std::optional(INT64_MAX) : std::nullopt;
}

bool KeptPairs::finish() {
  if (has_stopped()) {
    start(0, sizes_);
    return false;
  }
  for (const Row& row : rows_) total_ += row.count;
  return is_whole_ = true;
}

std::span<std::byte> KeptPairs::refill(int64_t least_bytes, int64_t pairs, int64_t rows) {
  constexpr int64_t kLeastChunk = int64_t{32} << 10;
  constexpr int64_t kMostChunk = int64_t{8} << 20;
  // About the rows that one worker has open.
  constexpr int64_t kOpenRows = 128;
  const std::scoped_lock lock(mutex_);
  pairs_so_far_ += pairs;
  rows_so_far_ += rows;
  if (!free_bytes_ && held_bytes_ >= int64_t{kRecycledBytes})
    free_bytes_ = platform::free_host_bytes();
  const double growth =
      std::max(real_of(std::ssize(rows_)) / real_of(rows_so_far_ + kOpenRows), 1.0);
  const double expected = growth * real_of(held_bytes_ + (pairs_so_far_ * sizes_.result));
  const int64_t bytes = std::max(least_bytes, std::clamp(held_bytes_, kLeastChunk, kMostChunk));
  const bool fits = !has_stopped() && expected < real_of(free_bytes_.value_or(INT64_MAX));
  auto* const chunk = static_cast<std::byte*>(fits ? acquire_block(bytes) : nullptr);
  if (chunk == nullptr) {
    has_stopped_ = true;
    return {};
  }
  chunks_.emplace_back(chunk, release_block);
  held_bytes_ += bytes;
  return {chunk, static_cast<size_t>(bytes)};
}

void KeptPairs::sort_by_column(int64_t row, std::vector<Neighbour>& spare) const {
  spare.clear();
  for (KeptBlock* block = rows_[row].last; block != nullptr; block = block->earlier) {
    for (int64_t i = 0; i < block->count; ++i)
      spare.push_back(
          Neighbour::of(sizes_.distance != 0 ? distance(*block, i) : 0, block->columns()[i]));
  }
  note_work(0, 64 * std::ssize(spare));
  std::ranges::sort(spare, {}, &Neighbour::column);
  for (KeptBlock* block = rows_[row].last; block != nullptr; block = block->earlier) {
    write_block(*block, std::span(spare).last(block->count), sizes_.distance);
    spare.resize(spare.size() - block->count);
  }
}

void Shelf::keep(Query& query) {
  const int64_t count = std::exchange(query.size, 0);
  if (count == 0 || kept_->has_stopped()) return;
  const int64_t bytes = KeptBlock::bytes_for(count, kept_->distance_bytes());
  if (bytes > std::ssize(room_))
    room_ = kept_->refill(bytes, std::exchange(pairs_, 0), std::exchange(rows_, 0));
  if (room_.empty()) return;
  query.last_block = new (room_.data()) KeptBlock{query.last_block, count};
  write_block(*query.last_block, {query.entries, static_cast<size_t>(count)},
              kept_->distance_bytes());
  room_ = room_.subspan(bytes);
  query.counted += count;
  pairs_ += count;
}

}  // namespace lanefold::detail
