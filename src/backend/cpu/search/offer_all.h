#pragma once

#include <cmath>
#include <utility>

#include "backend/cpu/codec.h"
#include "schedule/consumer.h"

namespace lanefold::detail::cpu {

/// Offers a block of neighbouring columns to a query. A vector scan passes over most of them.
template <class T>
void offer_all(Query& query, const T* distances, Range columns, ScanLoop scan) {
  if (query.consumer->demand.only_counts) {
    const auto limit = static_cast<T>(query.bound.distance());
    const int64_t self = query.self - columns.first;
    int count = self >= 0 && self < columns.count && distances[self] <= limit ? -1 : 0;
    for (int64_t at = 0; at < columns.count; ++at) count += distances[at] <= limit ? 1 : 0;
    query.counted += count;
    return;
  }
  T limit = NAN;
  for (int64_t at = 0, key = OrderKey<double>::kNone; at < columns.count; ++at) {
    if (std::exchange(key, query.bound.key) != query.bound.key) {
      // Columns come in order, so one that ties with a listed column cannot get in.
      limit = static_cast<T>(query.bound.distance());
      if (query.bound.column > columns.first + at)
        limit = limit < INFINITY ? std::nextafter(limit, T{INFINITY}) : T{NAN};
    }
    if (!std::isnan(limit) && !(distances[at] < limit))
      at = scan(distances, at, columns.count, limit);
    if (at < columns.count) query.offer(distances[at], columns.first + at);
  }
  if (query.size > query.ordered) query.hand_over();
}

}  // namespace lanefold::detail::cpu
