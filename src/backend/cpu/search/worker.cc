#include "backend/cpu/search/worker.h"

#include "backend/cpu/search/tree.h"

namespace lanefold::detail::cpu {
namespace {

using Keeps = Search::Keeps;

int64_t last_stride(const Search& search, Search::Operand operand) {
  return search.has(operand) ? search.spec(operand).byte_strides.from_end(1) : 0;
}

}  // namespace

SearchWorker::SearchWorker(const SearchJob& job, Arena& arena)
    : exact(job.exact, arena),
      job_(job),
      search_(job.search),
      distance_stride_(last_stride(search_, Search::kDistances)),
      index_stride_(last_stride(search_, Search::kIndices)),
      queries_(arena.take<Query>(job.group_rows())),
      waiting_(arena.take<Query*>(job.group_rows())),
      destinations_(arena.take<Destination>(job.group_rows())),
      entries_(arena.take<Entry>(job.group_entries())) {}

int64_t SearchWorker::open(const Search::Pointers& data, const Cloud& cloud, Range positions,
                           const uint64_t* order, bool counts_selves) {
  const SearchAxes& rows = job_.geometry.rows;
  const int64_t first_row = positions.first % rows.size();
  const int64_t period = search_.shape.from_end(2);
  const int64_t start_stride = last_stride(search_, Search::kStarts);
  const Entry bound = job_.first_bound();
  const int64_t most = std::min(positions.count, job_.group_rows());
  const Keeps keeps = search_.keeps;
  const std::byte* const lengths = data[Search::kLengths1];
  const int64_t room = job_.group_entries();
  const int64_t k = search_.k;
  const bool skips = search_.exclude_self;
  count_ = 0;
  for (int64_t taken = 0, used = 0; taken < most; ++taken) {
    const uint64_t place =
        order != nullptr ? order[positions.first + taken] : uint64_t{1} << kRowBits;
    const int64_t row = order != nullptr ? static_cast<int64_t>(place % (uint64_t{1} << kRowBits))
                                         : first_row + taken;
    const auto at = [&](size_t operand) {
      return cloud.offsets[operand] +
             (rows.rank() == 1 ? row * rows.inner_strides()[operand] : rows.offset(row, operand));
    };
    const int64_t own = row < period ? row : row % period;
    Destination& to = destinations_[count_];
    to.places = k;
    to.position = positions.first + taken;
    to.self = skips ? own : -1;
    if (keeps == Keeps::kNearest) {
      to.distances = data[Search::kDistances] + at(Search::kDistances);
      to.indices = data[Search::kIndices] + at(Search::kIndices);
    } else {
      to.distances = to.indices = data[Search::kStarts] + ((at(kRowNumber) + 1) * start_stride);
    }
    if (keeps == Keeps::kListed) {
      const auto start = read_at<int64_t>(to.indices - start_stride);
      to.places = read_at<int64_t>(to.indices) - start;
      if (to.places == 0) continue;
      to.distances = data[Search::kDistances] + (start * distance_stride_);
      to.indices = data[Search::kIndices] + (start * index_stride_);
    }
    Query& query = queries_[count_];
    query.row = data[Search::kQueries] + at(Search::kQueries);
    query.self = counts_selves ? -1 : to.self;
    query.entries = keeps == Keeps::kCounts ? nullptr : entries_ + used;
    query.k = std::min(to.places, cloud.columns.count);
    query.bound = bound;
    query.size = query.group = 0;
    query.leaf = static_cast<int64_t>(place >> kRowBits);
    query.needs_all_columns = false;
    query.least_distance = 0;
    if (lengths != nullptr && own >= read_at<int64_t>(lengths + at(Search::kLengths1))) {
      write(query, to);
      continue;
    }
    used += keeps == Keeps::kCounts ? 0 : Query::capacity_for(query.k);
    if (used > room) return taken;
    // Rows in the order of a tree are scattered in memory.
    __builtin_prefetch(query.row);
    ++count_;
  }
  return most;
}

void SearchWorker::restart(const Cloud& cloud, Range columns, auto is_chosen) {
  size_t count = 0;
  for (Query& query : queries()) {
    if (!query.needs_all_columns || !is_chosen(query)) continue;
    query.size = 0;
    query.bound = job_.first_bound();
    waiting_[count++] = &query;
  }
  exact.add_all({waiting_, count}, cloud, columns);
}

// Ties go to the first columns, so a query with no finite distance seldom needs more than those.
void SearchWorker::complete(const Cloud& cloud, Range columns) {
  exact.flush();
  const auto is_hopeless = [](const Query& query) { return query.least_distance != 0; };
  restart(cloud, columns.piece(0, search_.limit ? 0 : Query::capacity_for(job_.most_kept())),
          is_hopeless);
  restart(cloud, columns, [&](const Query& query) {
    if (!is_hopeless(query)) return true;
    if (search_.limit) return query.least_distance <= *search_.limit;
    const auto is_least = [&](const Entry& entry) {
      return entry.key == Entry::of(query.least_distance, 0).key;
    };
    return std::count_if(query.entries, query.entries + query.size, is_least) < query.k;
  });
}

void SearchWorker::uncount_selves(const Cloud& cloud) {
  for (int64_t i = 0; i < count_; ++i) {
    const int64_t self = destinations_[i].self;
    queries_[i].size = -queries_[i].size;
    if (self >= cloud.columns.first && self < cloud.columns.end())
      exact.add(queries_[i], cloud, self);
  }
  exact.flush();
  for (Query& query : queries()) query.size = -query.size;
}

void SearchWorker::write(const Query& query, const Destination& to) const {
  if (query.entries == nullptr) return write_at(to.indices, query.size);
  const int64_t distance_stride = distance_stride_;
  const int64_t index_stride = index_stride_;
  const DType dtype = search_.dtype;
  constexpr int64_t kPiece = 256;
  float halves[kPiece];
  for (int64_t done = 0; done < to.places; done += kPiece) {
    const int64_t end = std::min(to.places, done + kPiece);
    for (int64_t i = done; i < end; ++i) {
      const double distance = i < query.size ? query.entries[i].distance() : HUGE_VAL;
      write_at(to.indices + (i * index_stride),
               i < query.size ? query.entries[i].index : int64_t{-1});
      if (dtype == DType::kFloat64)
        write_at(to.distances + (i * distance_stride), distance);
      else if (dtype == DType::kFloat32)
        write_at(to.distances + (i * distance_stride), static_cast<float>(distance));
      else
        halves[i - done] = static_cast<float>(distance);
    }
    if (size_of(dtype) == 2)
      job_.result_codec.store(bytes_of(halves), 0,
                              {to.distances + (done * distance_stride), 0, distance_stride}, 1,
                              end - done);
    if (end - done == kPiece) note_work(0, 8 * kPiece);
  }
}

void SearchWorker::write() {
  for (int64_t i = 0; i < count_; ++i) {
    if (constexpr int64_t kAhead = 4; i + kAhead < count_) {
      const Destination& next = destinations_[i + kAhead];
      for (int64_t place = 0; place < std::min<int64_t>(next.places, 64) + 7; place += 8) {
        const int64_t within = std::max<int64_t>(std::min(place, next.places - 1), 0);
        __builtin_prefetch(next.distances + (within * distance_stride_), 1);
        __builtin_prefetch(next.indices + (within * index_stride_), 1);
      }
    }
    if (queries_[i].entries != nullptr) queries_[i].sort();
    write(queries_[i], destinations_[i]);
  }
}

void SearchWorker::save(Entry* partials, int64_t group) {
  const int64_t k = job_.most_kept();
  for (int64_t i = 0; i < count_; ++i) {
    Query& query = queries_[i];
    query.sort();
    Entry* const list = partials + (((destinations_[i].position * job_.column_groups) + group) * k);
    std::fill(std::copy_n(query.entries, query.size, list), list + k, Entry{0, -1});
  }
}

void SearchWorker::merge(const Entry* partials) {
  const int64_t count = job_.column_groups * job_.most_kept();
  for (int64_t i = 0; i < count_; ++i) {
    for (const Entry& entry : std::span(partials + (destinations_[i].position * count), count)) {
      if (entry.index >= 0) queries_[i].offer(entry.distance(), entry.index);
    }
  }
}

}  // namespace lanefold::detail::cpu
