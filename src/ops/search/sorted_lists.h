// The consumer that writes each row's neighbours, nearest first.
#pragma once

#include "core/threads/run_context.h"
#include "lanefold/detail/ops/operator.h"
#include "schedule/consumer.h"
#include "schedule/row_moves.h"

namespace lanefold::detail {

/// The call's results are the distances and the indices. A slot with no neighbour gets inf and -1.
class SortedLists : public ListConsumer {
 public:
  SortedLists(const Call& call, Demand wanted)
      : ListConsumer(wanted),
        dtype_(call.dtype),
        strides_{call.output(0).byte_strides.from_end(1), call.output(1).byte_strides.from_end(1)} {
  }

  void close(std::span<Query> queries, const HostOperands& operands) const override {
    constexpr size_t kAhead = 4;
    for (size_t i = 0; i < queries.size(); ++i) {
      if (i + kAhead < queries.size()) prefetch(queries[i + kAhead]);
      queries[i].sort();
      write(queries[i], operands);
    }
  }

 protected:
  DType dtype_;
  std::array<int64_t, 2> strides_;

 private:
  // Rows in the order of a tree are scattered in memory.
  [[gnu::always_inline]] void prefetch(const Query& query) const {
    for (int64_t place = 0; place < std::min<int64_t>(query.places, 64) + 7; place += 8) {
      const int64_t within = std::max<int64_t>(std::min(place, query.places - 1), 0);
      __builtin_prefetch(query.results[0] + (within * strides_[0]), 1);
      __builtin_prefetch(query.results[1] + (within * strides_[1]), 1);
    }
  }

  void write(const Query& query, const HostOperands& operands) const {
    // Copies, since a store of bytes might change any member.
    const auto [distances, indices] = query.results;
    const auto [distance_stride, index_stride] = strides_;
    const DType dtype = dtype_;
    const std::span<const Neighbour> found(query.entries, query.size);
    constexpr int64_t kPiece = 256;
    float halves[kPiece];
    for (int64_t done = 0; done < query.places; done += kPiece) {
      const int64_t end = std::min(query.places, done + kPiece);
      for (int64_t i = done; i < end; ++i) {
        const double distance = i < std::ssize(found) ? found[i].distance() : HUGE_VAL;
        write_at(indices + (i * index_stride),
                 i < std::ssize(found) ? found[i].column : int64_t{-1});
        if (dtype == DType::kFloat64)
          write_at(distances + (i * distance_stride), distance);
        else if (dtype == DType::kFloat32)
          write_at(distances + (i * distance_stride), static_cast<float>(distance));
        else
          halves[i - done] = static_cast<float>(distance);
      }
      if (size_of(dtype) == 2) {
        operands.store_halves({halves, halves + (end - done)}, distances + (done * distance_stride),
                              distance_stride);
      }
      if (end - done == kPiece) note_work(0, 8 * kPiece);
    }
  }
};

}  // namespace lanefold::detail
