// Packed rows as a source. It counts their bits where they lie, which suits few queries.
#pragma once

#include "backend/cpu/search/query_group.h"

namespace lanefold::detail::cpu {

template <class T>
class BitSource {
 public:
  BitSource(const SearchRun& run, Arena& /*arena*/)
      : search_(run.job.search),
        metric_(search_.bit_metric.value()),
        loop_(bit_loop(metric_.is_share_of_union, run.job.target)) {}

  void feed(QueryGroup& group, const Cloud& cloud, Range columns) const {
    const Source points = points_of(search_, cloud);
    const int64_t bytes = search_.features();
    const int64_t block = 1 + ((1 << 17) / bytes);
    for (const Range piece : columns.pieces(block)) {
      for (Query& query : group.queries())
        scan(query, {query.features, points.data, points.row_stride, bytes, piece.end()},
             piece.first);
      note_work(0, std::ssize(group.queries()) * piece.count * bytes);
    }
    group.note_progress(0);
  }

 private:
  void scan(Query& query, BitScan args, int64_t column) const {
    for (std::array<int64_t, 2> counts{};; ++column) {
      const double bound = query.bound.distance();
      args.share = bound < 1 ? static_cast<int64_t>(bound * (1 + 0x1p-20) * BitScan::kWhole) + 1
                             : BitScan::kWhole;
      column = loop_(args, column, counts);
      if (column == args.end) return;
      const auto [differ, either] = counts;
      query.offer(static_cast<T>(metric_.of_counts(
                      {real_of(8 * args.bytes), real_of(either - differ), real_of(differ), 0})),
                  column);
      if (query.k > 0 && query.size > query.ordered) query.hand_over();
    }
  }

  const Search& search_;
  const BitMetric& metric_;
  BitLoop loop_;
};

}  // namespace lanefold::detail::cpu
