// The pairs that an earlier run of the same search has kept, as a source.
#pragma once

#include "backend/cpu/search/query_group.h"

namespace lanefold::detail::cpu {

class KeptSource {
 public:
  KeptSource(const SearchRun& run, Arena& /*arena*/) : kept_(*run.operands.kept) {}

  void feed(QueryGroup& group, const Cloud& cloud, Range columns) const {
    constexpr int64_t kAhead = 6;
    group.note_progress(0);
    if (columns.first != cloud.columns.first || columns.count == 0) return;
    for (Query& query : group.queries()) {
      kept_.prefetch(query.number + kAhead);
      for (KeptBlock* block = kept_.rows()[query.number].last; block != nullptr;
           block = block->earlier) {
        for (int64_t i = 0; i < block->count; ++i)
          query.offer(kept_.distance(*block, i), block->columns()[i]);
      }
    }
  }

 private:
  const KeptPairs& kept_;
};

}  // namespace lanefold::detail::cpu
