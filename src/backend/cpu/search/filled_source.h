// Sparse rows under a metric that needs all their features. A few are filled out at a time.
#pragma once

#include "backend/cpu/search/postings_source.h"

namespace lanefold::detail::cpu {

template <class T>
class FilledSource {
 public:
  FilledSource(const SearchRun& run, Arena& arena)
      : job_(run.job),
        room_(
            std::clamp<int64_t>((1 << 19) / std::max<int64_t>(job_.search.features(), 1), 1, 512)) {
    for (const int side : {0, 1}) {
      pitches_[side] =
          saturating_mul(job_.search.features(), size_of(job_.search.spec(side).dtype));
      memory_[side] = arena.take<std::byte>(saturating_mul(room_, pitches_[side]));
    }
  }

  void feed(QueryGroup& group, const Cloud& /*cloud*/, Range columns) {
    std::vector<const std::byte*> filled;
    for (std::span<Query> left = group.queries(); !left.empty();) {
      const std::span<Query> queries = left.first(std::min<int64_t>(room_, std::ssize(left)));
      left = left.subspan(queries.size());
      for (int64_t i = 0; i < std::ssize(queries); ++i) fill(Search::kQueries, queries[i].row, i);
      for (const Range piece : columns.pieces(room_)) {
        filled.clear();
        for (int64_t i = 0; i < piece.count; ++i)
          filled.push_back(fill(Search::kPoints, piece.first + i, i));
        group.exact.measure(
            std::ssize(queries), [&](int64_t i) { return memory_[0] + (i * pitches_[0]); }, filled,
            [&](int64_t i, Range some, const std::byte* found) {
              deliver(job_, queries[i], reinterpret_cast<const T*>(found),
                      {piece.first + some.first, some.count});
            });
      }
    }
    group.note_progress(0);
  }

 private:
  const std::byte* fill(Search::Operand side, int64_t row, int64_t place) const {
    std::byte* const to = memory_[side] + (place * pitches_[side]);
    std::fill_n(to, pitches_[side], std::byte{0});
    const spatial::SparseRow own = (*job_.search.sparse[side])[row];
    for (int64_t i = 0; i < own.size(); ++i) {
      if (job_.search.spec(side).dtype == DType::kFloat64)
        write_at(to + (8 * own.columns[i]), own.values[i]);
      else
        write_at(to + (4 * own.columns[i]), static_cast<float>(own.values[i]));
    }
    return to;
  }

  const SearchJob& job_;
  int64_t room_;
  std::array<int64_t, 2> pitches_{};
  std::array<std::byte*, 2> memory_{};
};

}  // namespace lanefold::detail::cpu
