// The pairs of one search, held on the host until their count is known and results are allocated.
// With them a list whose size depends on the data takes one walk.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "schedule/consumer.h"
#include "spatial/images.h"

namespace lanefold::detail {

/// Some pairs of one row. Their columns follow it in memory, and then their distances.
struct KeptBlock {
  KeptBlock* earlier;
  int64_t count;

  static int64_t bytes_for(int64_t count, int64_t distance_bytes) {
    return int64_t{sizeof(KeptBlock)} + round_up(4 * count, 8) +
           round_up(count * distance_bytes, 8);
  }
  uint32_t* columns() { return reinterpret_cast<uint32_t*>(this + 1); }
  template <class T>
  T* distances() {
    return reinterpret_cast<T*>(columns() + round_up(count, 2));
  }
};

class KeptPairs {
 public:
  static constexpr int64_t kMostColumns = int64_t{1} << 32;

  struct Row {
    KeptBlock* last;
    int64_t count;
  };

  /// The bytes of one pair: for its distance, which may be 0, and in the results that are to come.
  struct Sizes {
    int64_t distance;
    int64_t result;
  };

  /// Forgets all pairs. Unless they are `known_to_fit`, the search stops early if it looks as if
  /// they and the results would not fit in memory.
  void start(int64_t rows, Sizes sizes, bool known_to_fit = false);
  /// After the search. False, with all pairs forgotten, if it stopped early.
  bool finish();
  bool is_whole() const { return is_whole_; }
  bool has_stopped() const { return has_stopped_.load(std::memory_order_relaxed); }

  std::span<const Row> rows() const { return rows_; }
  int64_t total() const { return total_; }
  int64_t distance_bytes() const { return sizes_.distance; }
  /// Puts a row's pairs in the order of their columns.
  void sort_by_column(int64_t row, std::vector<Neighbour>& spare) const;
  /// Asks the caches for the start of a row's pairs.
  void prefetch(int64_t row) const {
    if (row >= std::ssize(rows_)) return;
    const int64_t bytes = std::min<int64_t>(rows_[row].count * (4 + sizes_.distance), 1024);
    for (int64_t at = 0; at < bytes; at += 64)
      __builtin_prefetch(reinterpret_cast<const std::byte*>(rows_[row].last) + at);
  }
  double distance(KeptBlock& block, int64_t i) const {
    return sizes_.distance == 8 ? block.distances<double>()[i] : block.distances<float>()[i];
  }

  /// What the columns stand for, if they are periodic images.
  std::unique_ptr<const spatial::Images> images;

 private:
  friend class Shelf;

  /// Counts a worker's latest pairs and rows, and gives it more memory, or none.
  std::span<std::byte> refill(int64_t least_bytes, int64_t pairs, int64_t rows);

  std::vector<Row> rows_;
  Sizes sizes_{};
  int64_t total_ = 0;
  bool is_whole_ = false;
  std::atomic<bool> has_stopped_ = false;

  std::mutex mutex_;
  std::vector<std::shared_ptr<std::byte>> blocks_;
  /// The end of the latest block.
  std::span<std::byte> unused_;
  int64_t held_bytes_ = 0;
  int64_t pairs_so_far_ = 0;
  int64_t rows_so_far_ = 0;
  /// Unknown until the pairs are many.
  std::optional<int64_t> free_bytes_;
};

/// One worker's room among the KeptPairs.
class Shelf {
 public:
  explicit Shelf(KeptPairs* kept) : kept_(kept) {}

  /// Moves the query's entries to a block.
  void keep(Query& query);
  /// The same for pairs that are held apart. The distances are as wide as the kept ones.
  void keep(Query& query, int64_t count, const uint32_t* columns, const void* distances);
  /// After the row's last block.
  void close(const Query& query) {
    kept_->rows_[query.number] = {query.last_block, query.counted};
    ++rows_;
  }

 private:
  /// Null if there are no pairs, or the search has stopped.
  KeptBlock* add_block(Query& query, int64_t count);

  KeptPairs* kept_;
  std::span<std::byte> room_;
  /// Since the last refill.
  int64_t pairs_ = 0;
  int64_t rows_ = 0;
};

}  // namespace lanefold::detail
