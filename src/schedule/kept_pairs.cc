#include "schedule/kept_pairs.h"

#include <cstring>

#include "core/memory/blocks.h"
#include "core/platform/platform.h"
#include "core/threads/run_context.h"

namespace lanefold::detail {
namespace {

void write_block(KeptBlock& block, std::span<const Neighbour> pairs, int64_t distance_bytes) {
  std::ranges::transform(pairs, block.columns(),
                         [](const Neighbour& pair) { return static_cast<uint32_t>(pair.column); });
  if (distance_bytes == 8) {
    std::ranges::transform(pairs, block.distances<double>(),
                           [](const Neighbour& pair) { return pair.distance(); });
  }
  if (distance_bytes == 4) {
    std::ranges::transform(pairs, block.distances<float>(), [](const Neighbour& pair) {
      return static_cast<float>(pair.distance());
    });
  }
}

}  // namespace

void KeptPairs::start(int64_t rows, Sizes sizes, bool known_to_fit) {
  rows_.assign(rows, {});
  blocks_.clear();
  unused_ = {};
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
  constexpr int64_t kMostChunk = int64_t{2} << 20;
  constexpr int64_t kLargeBlock = 2 * kRecycledBytes;
  // About the rows that one worker has open.
  constexpr int64_t kOpenRows = 128;
  const auto stop = [this] {
    has_stopped_ = true;
    return std::span<std::byte>();
  };
  const std::scoped_lock lock(mutex_);
  pairs_so_far_ += pairs;
  rows_so_far_ += rows;
  if (!free_bytes_ && held_bytes_ >= int64_t{kRecycledBytes})
    free_bytes_ = platform::free_host_bytes();
  const double growth =
      std::max(real_of(std::ssize(rows_)) / real_of(rows_so_far_ + kOpenRows), 1.0);
  const double expected = growth * real_of(held_bytes_ + (pairs_so_far_ * sizes_.result));
  if (has_stopped() || !(expected < real_of(free_bytes_.value_or(INT64_MAX)))) return stop();
  const int64_t bytes = std::max(least_bytes, std::clamp(held_bytes_, kLeastChunk, kMostChunk));
  if (bytes > std::ssize(unused_)) {
    // Many pairs take blocks of a size that is kept for the next call, which saves clearing pages.
    const int64_t size = std::max(bytes, held_bytes_ < kMostChunk ? 0 : kLargeBlock);
    auto* const block = static_cast<std::byte*>(acquire_block(size));
    if (block == nullptr) return stop();
    // Owned first, since the list may fail to grow.
    blocks_.push_back({block, release_block});  // NOLINT(modernize-use-emplace)
    unused_ = {block, static_cast<size_t>(size)};
  }
  held_bytes_ += bytes;
  return std::exchange(unused_, unused_.subspan(bytes)).first(bytes);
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

KeptBlock* Shelf::add_block(Query& query, int64_t count) {
  if (count == 0 || kept_->has_stopped()) return nullptr;
  const int64_t bytes = KeptBlock::bytes_for(count, kept_->distance_bytes());
  if (bytes > std::ssize(room_))
    room_ = kept_->refill(bytes, std::exchange(pairs_, 0), std::exchange(rows_, 0));
  if (room_.empty()) return nullptr;
  query.last_block = new (room_.data()) KeptBlock{query.last_block, count};
  room_ = room_.subspan(bytes);
  query.counted += count;
  pairs_ += count;
  return query.last_block;
}

void Shelf::keep(Query& query) {
  const std::span pairs(query.entries, std::exchange(query.size, 0));
  if (KeptBlock* const block = add_block(query, std::ssize(pairs)))
    write_block(*block, pairs, kept_->distance_bytes());
}

void Shelf::keep(Query& query, int64_t count, const uint32_t* columns, const void* distances) {
  if (KeptBlock* const block = add_block(query, count)) {
    std::copy_n(columns, count, block->columns());
    std::memcpy(block->distances<std::byte>(), distances, count * kept_->distance_bytes());
  }
}

}  // namespace lanefold::detail
