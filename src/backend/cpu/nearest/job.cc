#include "backend/cpu/nearest/job.h"

#include <cmath>

#include "backend/cpu/nearest/neighbour.h"
#include "backend/cpu/pairwise/distance_tile.h"
#include "core/threads/tasks.h"
#include "lanefold/detail/expr/basic.h"

namespace lanefold::detail::cpu {
namespace {

// The best of a row so far, as a heap with the worst of them on top.
template <class T>
struct Shortlist {
  Neighbour<T>* entries;
  int64_t size;
  int64_t seen = 0;
  T sum_limit = kInfinity<T>;

  /// The candidate has a later column than all entries.
  void offer(const Neighbour<T>& candidate, int64_t k) {
    constexpr int64_t kShort = 32;
    if (k <= kShort) {
      // A list in falling order is a heap too, and keeping it so mispredicts fewer branches.
      int64_t hole = 0;
      if (size < k) {
        for (hole = size++; hole > 0 && entries[hole - 1].key <= candidate.key; --hole)
          entries[hole] = entries[hole - 1];
      } else {
        if (entries[0].key <= candidate.key) return;
        for (; hole + 1 < k && entries[hole + 1].key > candidate.key; ++hole)
          entries[hole] = entries[hole + 1];
      }
      entries[hole] = candidate;
    } else if (size < k) {
      entries[size++] = candidate;
      std::push_heap(entries, entries + size);
    } else if (candidate < entries[0]) {
      int64_t hole = 0;
      for (int64_t child = 1; child < size; hole = child, child = (2 * child) + 1) {
        child += child + 1 < size && entries[child] < entries[child + 1] ? 1 : 0;
        if (entries[child] < candidate) break;
        entries[hole] = entries[child];
      }
      entries[hole] = candidate;
    }
  }
};

// A group of columns cannot fill a list that is longer than it is.
int64_t list_length(const NearestJob& job) { return std::min(job.k, job.task_columns); }

template <class T>
class NearestWorker {
 public:
  NearestWorker(const NearestJob& job, Arena& arena)
      : job_(job),
        geometry_(job.distances.geometry),
        length_(list_length(job)),
        degree_(job.distances.promises.root_degree),
        // Twice the error bound of a float32 root.
        margin_(1 + (2e-5 * std::max(1.0, 1 / degree_))),
        sum_margin_(std::pow(margin_, degree_) - 1),
        folder_(job.distances, arena),
        tile_(job.distances, arena),
        results_(arena.take<T>(job.distances.tile_columns)),
        lists_(arena.take<Shortlist<T>>(job.task_rows)),
        entries_(arena.take<Neighbour<T>>(job.column_groups() == 1 ? job.task_rows * job.k : 0)) {}

  /// `partials` holds the lists of several column groups, as [batch][row][group].
  void search(const PairPointers& data, int64_t task, Neighbour<T>* partials) {
    const int64_t groups = job_.column_groups();
    const Range columns = take_piece(task, geometry_.columns.size(), job_.task_columns);
    const Range rows = take_piece(task, geometry_.rows.size(), job_.task_rows);
    const PairPointers batch = batch_pointers(geometry_, data, task);
    for (int64_t row = 0; row < rows.count; ++row) {
      const int64_t list = (((task * geometry_.rows.size()) + rows.first + row) * groups) +
                           (columns.first / job_.task_columns);
      lists_[row] = {groups == 1 ? entries_ + (row * length_) : partials + (list * length_), 0};
    }
    for (int64_t across = 0; across < columns.count; across += job_.distances.tile_columns) {
      for (int64_t down = 0; down < rows.count; down += job_.distances.tile_rows) {
        const PairBlock block{batch, rows.piece(down, job_.distances.tile_rows),
                              columns.piece(across, job_.distances.tile_columns)};
        const Tile<T> sums = tile_.sums_of(block, folder_);
        for (int64_t row = 0; row < block.rows.count; ++row)
          screen_row(lists_[down + row], {batch, block.rows.piece(row, 1), block.columns},
                     sums.row(row));
        note_work(block.rows.count * block.columns.count, 0);
      }
    }
    for (int64_t row = 0; row < rows.count; ++row) {
      Neighbour<T>* const entries = lists_[row].entries;
      std::fill(entries + lists_[row].size, entries + length_,
                Neighbour<T>{OrderKey<T>::kNan, INT64_MAX});
      if (groups == 1) write(batch, rows.first + row, entries, length_);
    }
  }

  /// Writes the nearest k of `count` entries.
  void write(const PairPointers& batch, int64_t row, Neighbour<T>* entries, int64_t count) {
    sort_nearest(entries, count, job_.k);
    const PairOffsets offsets = geometry_.rows.at(row);
    std::byte* const indices = batch[kDistances] + offsets[kDistances];
    const Destination to{batch[kPairData] + offsets[kPairData], 0, job_.distance_stride};
    const int64_t room = job_.distances.tile_columns;
    for (int64_t done = 0; done < job_.k; done += room) {
      const int64_t length = std::min(room, job_.k - done);
      for (int64_t i = 0; i < length; ++i) results_[i] = entries[done + i].distance();
      job_.result_codec.store(bytes_of(results_), 0, to.at(0, done), 1, length);
      copy_strided(bytes_of(&entries[done].index), sizeof(*entries),
                   indices + (done * job_.index_stride), job_.index_stride, length,
                   sizeof(int64_t));
      note_work(0, 16 * length);
    }
  }

 private:
  static constexpr double kAboveUnderflow = sizeof(T) == 4 ? 0x1p-70 : 0x1p-900;

  // No pair whose sum reaches this can enter the list. It is kept above the sums that may have
  // underflowed, since their true distances are unknown until they are finished.
  T sum_limit(const Shortlist<T>& list) const {
    if (list.size < length_ || degree_ == 0) return kInfinity<T>;
    if (list.entries[0].distance() < 0) return list.entries[0].distance();
    const double worst = list.entries[0].distance() * margin_;
    const double limit = degree_ == 1   ? worst
                         : degree_ == 2 ? worst * worst
                                        : std::pow(worst, degree_);
    return limit < kLargest<T> / 4 ? static_cast<T>(std::max(limit, kAboveUnderflow))
                                   : kInfinity<T>;
  }

  // The same from a tile's sums alone. Each of some interleaved groups has a least sum, and k of
  // those are within the k-th. This keeps the work low where each column is nearer than the last.
  T tile_limit(const T* sums, int64_t count) const {
    constexpr int64_t kLanes = 16;
    const int64_t needed = length_ + (job_.self_period != 0 ? 1 : 0);
    const int64_t groups = round_up(needed + (needed / 2), kLanes);
    std::array<T, 16 * kLanes> least;  // NOLINT(*-member-init)
    // Below degree 1 the roots of unequal sums may overflow or underflow, and then tie.
    if (degree_ < 1 || groups > std::ssize(least) || 3 * groups > count) return kInfinity<T>;
    std::fill_n(least.begin(), groups, kInfinity<T>);
    for (int64_t at = 0; at < count; at += groups) {
      for (int64_t i = 0, end = std::min(groups, count - at); i < end; ++i)
        least[i] = sums[at + i] < least[i] ? sums[at + i] : least[i];
    }
    std::nth_element(least.begin(), least.begin() + needed - 1, least.begin() + groups);
    const double sum = least[needed - 1];
    const double limit = sum + (std::abs(sum) * sum_margin_) + kAboveUnderflow;
    return limit < kLargest<T> / 4 ? static_cast<T>(limit) : kInfinity<T>;
  }

  // Most sums are too large, and never have their root taken.
  void screen_row(Shortlist<T>& list, PairBlock row, T* sums) {
    const Range columns = row.columns;
    const int64_t width = job_.distances.panel_width();
    const int64_t many_runs = list.size < length_ ? 0 : 2 + (length_ / 4);
    T own_limit = kInfinity<T>;
    for (int64_t at = 0, runs = 0; at < columns.count; at += row.columns.count) {
      if (runs++ == many_runs) own_limit = tile_limit(sums, columns.count);
      const T limit = std::min(list.sum_limit, own_limit);
      // Early in a row most columns get into the list, so they are finished in longer runs.
      const bool early = own_limit == kInfinity<T> && list.seen + at < 4 * width * length_;
      if (limit != kInfinity<T>) {
        at = job_.scan(sums, at, columns.count, limit);
        if (at == columns.count) break;
        at &= -width;
      }
      row.columns = columns.piece(at, early || limit == kInfinity<T> ? 8 * width : width);
      tile_.finish(row, {sums + at, 0}, {results_, 0}, folder_);
      offer_row(list, results_, row.rows.first, row.columns);
      list.sum_limit = sum_limit(list);
    }
    list.seen += columns.count;
  }

  void offer_row(Shortlist<T>& list, const T* distances, int64_t row, Range columns) const {
    const int64_t self = job_.self_period != 0 ? (row % job_.self_period) - columns.first : -1;
    for (int64_t at = 0; at < columns.count; ++at) {
      // Columns come in order, so one that only ties with the worst cannot get in.
      if (list.size == length_ && list.entries[0].key != OrderKey<T>::kNan) {
        at = job_.scan(distances, at, columns.count, list.entries[0].distance());
        if (at == columns.count) return;
      }
      if (at != self) list.offer(Neighbour<T>::of(distances[at], columns.first + at), length_);
    }
  }

  const NearestJob& job_;
  const PairGeometry& geometry_;
  int64_t length_;
  double degree_;
  double margin_;
  double sum_margin_;
  PairFolder<T> folder_;
  DistanceTile<T> tile_;
  T* results_;
  Shortlist<T>* lists_;
  Neighbour<T>* entries_;
};

int64_t all_rows(const NearestJob& job) {
  return job.distances.geometry.batch.size() * job.distances.geometry.rows.size();
}

template <class T>
Neighbour<T>* take_partials(const NearestJob& job, Arena& arena) {
  const int64_t groups = job.column_groups();
  return arena.take<Neighbour<T>>(groups == 1 ? 0 : all_rows(job) * groups * list_length(job));
}

template <class T>
int64_t bytes_for(const NearestJob& job) {
  Arena arena;
  take_partials<T>(job, arena);
  return saturating_add(arena.used(),
                        saturating_mul(job.workers, bytes_taken_by<NearestWorker<T>>(job)));
}

template <class T>
void run_as(const NearestJob& job, const PairPointers& data, std::byte* workspace) {
  const PairGeometry& geometry = job.distances.geometry;
  Arena shared(workspace);
  Neighbour<T>* const partials = take_partials<T>(job, shared);
  const int64_t groups = job.column_groups();
  const auto for_each_task = [&](int64_t count, auto work) {
    run_with_workers<NearestWorker<T>>(job, count, workspace + shared.used(), work);
  };
  for_each_task(
      geometry.batch.size() * ceil_div(geometry.rows.size(), job.task_rows) * groups,
      [&](NearestWorker<T>& worker, int64_t task) { worker.search(data, task, partials); });
  if (groups == 1) return;
  const int64_t count = groups * list_length(job);
  for_each_task(all_rows(job), [&](NearestWorker<T>& worker, int64_t row) {
    worker.write(batch_pointers(geometry, data, row / geometry.rows.size()),
                 row % geometry.rows.size(), partials + (row * count), count);
  });
}

}  // namespace

int64_t workspace_bytes(const NearestJob& job) {
  return job.distances.is_double() ? bytes_for<double>(job) : bytes_for<float>(job);
}

void run(const NearestJob& job, const PairPointers& data, std::byte* workspace) {
  (job.distances.is_double() ? run_as<double> : run_as<float>)(job, data, workspace);
}

}  // namespace lanefold::detail::cpu
