// Hands blocks of pairs from a source to a consumer. Searches and folds all run on this.
//
// Each worker has its own source and consumer, both made as `(run, arena)`. The source has
//   feed(consumer, cloud, columns)  to give the open rows their pairs among those columns,
// and the consumer has
//   open(cloud, positions)          to start on the first of those rows, and return their count;
//   take(cloud, columns)            to take the block of the open rows and those columns;
//   close()                         to write the open rows' results;
//   save(split), merge()            to store their state after a split, and to load that of all.
#pragma once

#include "core/threads/tasks.h"
#include "schedule/pairs.h"

namespace lanefold::detail::cpu {

/// A task takes some rows through one split of the columns. With few rows there are several splits,
/// so that every worker finds work, and a second round of tasks merges them in order.
struct PairTasks {
  int64_t rows = 1;
  /// Within a batch entry, tasks start at multiples of this.
  int64_t row_multiple = 1;
  int64_t split_columns = INT64_MAX;
  /// Within a cloud, splits start at multiples of this.
  int64_t column_multiple = 1;

  int64_t splits(const Clouds& clouds) const {
    return std::max<int64_t>(ceil_div(clouds.columns, split_columns), 1);
  }
  /// A cloud that is shorter than its batch entry has shorter splits, so that each still finds
  /// work.
  Range split_of(const Clouds& clouds, Range columns, int64_t split) const {
    const int64_t size = columns.count < clouds.columns
                             ? round_up(ceil_div(columns.count, splits(clouds)), column_multiple)
                             : split_columns;
    return columns.piece(std::min(split * size, columns.count), size);
  }
  /// Cuts the positions into parts of one batch entry, or whole entries.
  static Pieces pieces(const Clouds& clouds, int64_t size) {
    if (clouds.rows > size) return {clouds.positions(), clouds.rows, size};
    return {clouds.positions(), round_down(size, std::max<int64_t>(clouds.rows, 1))};
  }
  int64_t count(const Clouds& clouds) const {
    return pieces(clouds, rows).count() * splits(clouds);
  }
};

/// The source that leaves nothing out.
struct AllPairs {
  AllPairs(const auto& /*run*/, Arena& /*arena*/) {}
  static void feed(auto& consumer, const Cloud& cloud, Range columns) {
    consumer.take(cloud, columns);
  }
};

template <class PairSource, class PairConsumer>
struct Pipeline {
  Pipeline(const auto& run, Arena& arena) : consumer(run, arena), source(run, arena) {}

  PairConsumer consumer;
  PairSource source;
};

/// Each of the crew has the scratch memory of one Pipeline.
template <class PairSource, class PairConsumer>
void drive(const auto& run, const Clouds& clouds, const OperandPointers& data,
           const PairTasks& tasks, const Crew& crew) {
  const auto for_each_tile = [&](PairConsumer& consumer, Range positions, auto work) {
    for (int64_t first = positions.first; first < positions.end();) {
      const Cloud cloud = clouds.holding(data, first);
      for (const int64_t end = std::min(positions.end(), cloud.positions.end()); first < end;) {
        first += consumer.open(cloud, {first, end - first});
        work(cloud);
      }
    }
  };
  const int64_t splits = tasks.splits(clouds);
  const Pieces rows = PairTasks::pieces(clouds, tasks.rows);
  using Tools = Pipeline<PairSource, PairConsumer>;
  crew.run<Tools>(run, rows.count() * splits, [&](Tools& own, int64_t task) {
    const int64_t split = task % splits;
    for_each_tile(own.consumer, rows[task / splits], [&](const Cloud& cloud) {
      own.source.feed(own.consumer, cloud, tasks.split_of(clouds, cloud.columns, split));
      splits > 1 ? own.consumer.save(split) : own.consumer.close();
    });
  });
  if (splits == 1) return;
  const int64_t merged = round_up(ceil_div(tasks.rows, crew.workers), tasks.row_multiple);
  crew.share<PairConsumer>(run, PairTasks::pieces(clouds, merged),
                           [&](PairConsumer& consumer, Range positions) {
                             for_each_tile(consumer, positions, [&](const Cloud& /*cloud*/) {
                               consumer.merge();
                               consumer.close();
                             });
                           });
}

}  // namespace lanefold::detail::cpu
