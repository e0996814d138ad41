// Keeps the nearest k of each row, for any k. A block collects the distances that beat the row's
// worst so far, sorts them in shared memory, and merges them into the row's list where it lies.
#pragma once

#include "backend/cuda/moves/compiled.h"
#include "lanefold/detail/cuda/memory.h"
#include "lanefold/detail/expr/order_key.h"

namespace lanefold::detail::cuda {

/// A bitonic network in which every comparison points the same way, so any count will do.
/// `order(first, second)` exchanges two entries if they are out of order.
LANEFOLD_DEVICE void sort_in_block(int count, auto order) {
  for (int size = 2; size < 2 * count; size *= 2) {
    for (int apart = size / 2; apart > 0; apart /= 2) {
      for (int i = thread_index();; i += kThreads) {
        const int first = (2 * i) - (i & (apart - 1));
        if (first >= count) break;
        const int second = apart == size / 2 ? first ^ (size - 1) : first + apart;
        if (second < count) order(first, second);
      }
      barrier();
    }
  }
}

template <class T>
struct SelectKernel : KernelBody<SelectNearest> {
  using Order = OrderKey<T>;
  using Key = typename Order::Key;
  static constexpr Key kNone = Order::kNone;
  static constexpr int kPerThread = 2;
  static constexpr int kStep = kPerThread * kThreads;
  static constexpr int kCapacity = 2 * kStep;

  struct Shared {
    Key keys[kCapacity];
    int columns[kCapacity];
    int count;
  };

  struct Row {
    const T* slab;
    T* distances;
    int64_t* indices;
    /// The slab's column to skip, which may lie outside it.
    int64_t self;
    /// The entries in the list.
    int64_t size;
    int64_t k;
    /// Only the slab's columns from `first` up to `end`, with keys up to the last, may enter.
    int64_t first;
    int64_t end;
    Key last_key = Order::kNan;
  };

  static LANEFOLD_DEVICE Key key_at(const Row& row, int column) {
    if (column < row.first || column >= row.end || column == row.self) return kNone;
    const Key key = Order::of(row.slab[column]);
    return key <= row.last_key ? key : kNone;
  }

  static LANEFOLD_DEVICE void order(Shared& shared, int first, int second) {
    const Key a = shared.keys[first];
    const Key b = shared.keys[second];
    const int a_column = shared.columns[first];
    const int b_column = shared.columns[second];
    if (a < b || (a == b && a_column < b_column)) return;
    shared.keys[first] = b;
    shared.keys[second] = a;
    shared.columns[first] = b_column;
    shared.columns[second] = a_column;
  }

  // The candidates have later columns than the list's entries, so they lose ties.
  static LANEFOLD_DEVICE void merge(const Args& args, Row& row, int count, const Shared& shared) {
    int64_t places[kCapacity / kThreads];
    LANEFOLD_UNROLL_ALL for (int i = 0; i < kCapacity / kThreads; ++i) {
      const int candidate = thread_index() + (i * kThreads);
      const auto stays_ahead = [&](int64_t entry) {
        return Order::of(row.distances[entry]) <= shared.keys[candidate];
      };
      places[i] = candidate < count ? candidate + count_while(row.size, stays_ahead) : row.k;
    }
    // Entries only move back, so going from the end, none is overwritten before it is read.
    for (int64_t end = row.size; end > 0; end -= kThreads) {
      const int64_t entry = end - 1 - thread_index();
      const Key key = entry >= 0 ? Order::of(row.distances[entry]) : -kNone;
      const int64_t index = entry >= 0 ? row.indices[entry] : 0;
      const int64_t place =
          entry + count_while(count, [&](int64_t i) { return shared.keys[i] < key; });
      if (!barrier_any(place != entry)) break;
      if (place == entry || place >= row.k) continue;
      row.distances[place] = Order::distance(key);
      row.indices[place] = index;
    }
    LANEFOLD_UNROLL_ALL for (int i = 0; i < kCapacity / kThreads; ++i) {
      if (places[i] >= row.k) continue;
      row.distances[places[i]] = Order::distance(shared.keys[thread_index() + (i * kThreads)]);
      row.indices[places[i]] = args.first_column + shared.columns[thread_index() + (i * kThreads)];
    }
    row.size = smaller(row.size + count, row.k);
  }

  static LANEFOLD_DEVICE void select_many(const Args& args, Row& row, Shared& shared) {
    for (auto first = static_cast<int>(row.first); first < row.end;) {
      if (thread_index() == 0) shared.count = 0;
      barrier();
      const Key limit = row.size == row.k ? Order::of(row.distances[row.k - 1]) : kNone;
      for (bool full = false; !full && first < row.end; first += kStep) {
        Key keys[kPerThread];
        LANEFOLD_UNROLL_ALL for (int i = 0; i < kPerThread; ++i) keys[i] =
            key_at(row, first + thread_index() + (i * kThreads));
        int place = 0;
        LANEFOLD_UNROLL_ALL for (int i = 0; i < kPerThread; ++i) {
          if (keys[i] >= limit) continue;
          place = take_ticket(shared.count);
          shared.keys[place] = keys[i];
          shared.columns[place] = first + thread_index() + (i * kThreads);
        }
        full = barrier_any(place >= kStep / 2);
      }
      const int count = shared.count;
      sort_in_block(count, [&](int one, int other) { order(shared, one, other); });
      merge(args, row, count, shared);
      barrier();
    }
  }

  static LANEFOLD_DEVICE void select_one(const Args& args, const Row& row, Shared& shared) {
    Key best = kNone;
    int best_column = 0;
    LANEFOLD_UNROLL_BY(8)
    for (int column = thread_index(); column < args.slab_columns; column += kThreads) {
      const Key key = key_at(row, column);
      best_column = key < best ? column : best_column;
      best = smaller(best, key);
    }
    shared.keys[thread_index()] = best;
    shared.columns[thread_index()] = best_column;
    for (int half = kThreads / 2; half > 0; half /= 2) {
      barrier();
      if (thread_index() < half) order(shared, thread_index(), thread_index() + half);
    }
    if (thread_index() == 0 &&
        shared.keys[0] < (row.size == 1 ? Order::of(row.distances[0]) : kNone)) {
      row.distances[0] = Order::distance(shared.keys[0]);
      row.indices[0] = args.first_column + shared.columns[0];
    }
    barrier();
  }

  static LANEFOLD_DEVICE void run(const Args& args, Shared& shared) {
    for (int64_t index = block_index(); index < args.rows; index += block_count()) {
      Row row{args.operand<T>(Args::kSlab) + (index * args.slab_columns),
              args.operand<T>(Args::kListDistances) + (index * args.k),
              args.operand<int64_t>(Args::kListIndices) + (index * args.k),
              args.skipped(index),
              args.listed(index),
              args.k,
              0,
              args.slab_columns};
      if (args.k == 1)
        select_one(args, row, shared);
      else
        select_many(args, row, shared);
    }
  }
};

}  // namespace lanefold::detail::cuda
