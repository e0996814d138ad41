#include "backend/cpu/search/query_group.h"

#include "schedule/limit.h"

namespace lanefold::detail::cpu {

QueryGroup::QueryGroup(const SearchRun& run, Arena& arena)
    : exact(run.job.exact, arena),
      run_(run),
      job_(run.job),
      search_(job_.search),
      queries_(arena.take<Query>(job_.tasks.rows)),
      waiting_(arena.take<Query*>(job_.tasks.rows)),
      entries_(arena.take<Neighbour>(job_.group_entries())),
      shelf_(run.operands.kept) {}

void QueryGroup::start(Query& query) const {
  query.size = query.ordered = query.counted = 0;
  query.last_block = nullptr;
  query.bound = Neighbour::of(query.limit, INT64_MAX);
  query.self = search_.exclude_self ? query.row % search_.clouds.columns : -1;
  const Consumer::Demand& demand = search_.demand();
  if (demand.own_columns != nullptr) query.self = demand.own_columns[query.row];
  query.first_column = demand.only_later ? std::max<int64_t>(query.self, 0) : 0;
}

int64_t QueryGroup::open(const Cloud& cloud, Range positions) {
  active_ = idle_ = 0;
  if (job_.keeps_pairs() && run_.operands.kept->has_stopped()) return positions.count;
  if (run_.verdict != nullptr) {
    if (run_.verdict->is_reached()) return positions.count;
    positions = positions.piece(0, run_.verdict->most_queries());
  }
  const OperandAxes& rows = search_.rows;
  const OperandPointers& data = run_.operands.data;
  const Consumer& consumer = *search_.consumer;
  const int64_t room = job_.group_entries();
  const int64_t last_feature =
      std::max<int64_t>(search_.features() - 1, 0) * search_.last_stride(Search::kQueries);
  for (int64_t taken = 0, used = 0; taken < positions.count; ++taken) {
    const int64_t position = positions.first + taken;
    const uint64_t place = run_.order != nullptr ? run_.order[position] : uint64_t{1} << kRowBits;
    const int64_t row = run_.order != nullptr
                            ? static_cast<int64_t>(place % (uint64_t{1} << kRowBits))
                            : position - cloud.rows_before;
    const auto offset = [&](size_t operand) {
      return cloud.offsets[operand] + rows.offset(row, operand);
    };
    const auto at = [&](size_t operand) { return data[operand] + offset(operand); };
    Query& query = queries_[active_];
    query.consumer = &consumer;
    query.shelf = &shelf_;
    query.features = cloud.operand(Search::kQueries) + search_.query_offset(row);
    query.results = {at(Search::kResults), at(Search::kResults + 1)};
    query.places = consumer.demand.k;
    query.number = offset(Search::kRowNumber);
    query.row = consumer.demand.rows != nullptr ? consumer.demand.rows[row] : row;
    query.groups = consumer.demand.groups.of_points;
    query.mask = consumer.demand.mask;
    query.own_group = query.groups != nullptr ? query.groups[query.row] : 0;
    query.limit = search_.limit.value_or(NAN);
    if (data[Search::kRadii] != nullptr)
      query.limit = limit_of_row(at(Search::kRadii), search_.dtype, query.limit);
    query.group = 0;
    query.leaf = static_cast<int64_t>(place >> kRowBits);
    query.needs_all_columns = false;
    query.least_distance = 0;
    consumer.open(query, run_.operands);
    query.entries = entries_ + used;
    query.k = std::min(query.places, cloud.columns.count);
    query.capacity = job_.capacity_for(query.k);
    start(query);
    const bool is_padding =
        data[Search::kLengths1] != nullptr &&
        row % search_.shape.from_end(2) >= read_at<int64_t>(at(Search::kLengths1));
    if (is_padding || (query.k == 0 && consumer.demand.k != 0)) {
      queries_[job_.tasks.rows - ++idle_] = query;
      continue;
    }
    used += query.capacity;
    if (used > room) return taken;
    // Rows in the order of a tree are scattered in memory.
    __builtin_prefetch(query.features);
    __builtin_prefetch(query.features + last_feature);
    ++active_;
  }
  return positions.count;
}

Range QueryGroup::wanted_of(Range columns, int64_t multiple) const {
  if (!search_.demand().only_later || active_ == 0) return columns;
  const int64_t first = std::ranges::min_element(queries(), {}, &Query::first_column)->first_column;
  const int64_t before = std::clamp<int64_t>(first - columns.first, 0, columns.count);
  return columns.piece(round_down(before, multiple), columns.count);
}

void QueryGroup::take(const Cloud& cloud, Range columns) {
  for (Query& query : queries()) query.needs_all_columns = true;
  complete(cloud, wanted_of(columns, 1));
}

void QueryGroup::restart(const Cloud& cloud, Range columns, auto is_chosen) {
  size_t count = 0;
  for (Query& query : queries()) {
    if (!query.needs_all_columns || !is_chosen(query)) continue;
    start(query);
    waiting_[count++] = &query;
  }
  exact.add_all({waiting_, count}, points_of(search_, cloud), columns);
}

// Ties go to the first columns, so a query with no finite distance seldom needs more than those.
void QueryGroup::complete(const Cloud& cloud, Range columns) {
  exact.flush();
  if (run_.verdict != nullptr) {
    run_.verdict->hear(queries());
    if (run_.verdict->is_reached()) return;
  }
  const auto is_hopeless = [](const Query& query) { return query.least_distance != 0; };
  restart(cloud, columns.piece(0, search_.limit ? 0 : Query::capacity_for(job_.most_kept())),
          is_hopeless);
  restart(cloud, columns, [&](const Query& query) {
    if (!is_hopeless(query)) return true;
    if (search_.limit) return query.least_distance <= query.limit;
    const auto least = OrderKey<double>::of(query.least_distance);
    return std::ranges::count(query.entries, query.entries + query.size, least, &Neighbour::key) <
           query.k;
  });
  note_progress(0);
}

void QueryGroup::note_progress(int64_t counted_already) const {
  const int64_t pairs = (active_ + idle_) * (search_.clouds.columns / job_.splits());
  note_work(std::max<int64_t>(pairs - counted_already, 0), 0);
}

void QueryGroup::close() {
  if (run_.verdict != nullptr && run_.verdict->is_reached()) return;
  Query* const end = queries_ + job_.tasks.rows;
  search_.consumer->close(queries(), run_.operands);
  search_.consumer->close({end - idle_, end}, run_.operands);
}

void QueryGroup::save(int64_t split) {
  for (Query& query : queries()) {
    query.hand_over();
    if (query.size > query.k) query.cut();
    const int64_t list = (query.number * job_.splits()) + split;
    run_.split_states[list] = {query.size, query.counted, query.last_block};
    std::copy_n(query.entries, query.size, run_.split_entries + (list * job_.split_length()));
  }
}

void QueryGroup::merge() {
  const int64_t splits = job_.splits();
  for (Query& query : queries()) {
    for (int64_t list = query.number * splits; list < (query.number + 1) * splits; ++list) {
      const auto [size, counted, last_block] = run_.split_states[list];
      query.counted += counted;
      if (KeptBlock* first = last_block) {
        while (first->earlier != nullptr) first = first->earlier;
        first->earlier = std::exchange(query.last_block, last_block);
      }
      for (const Neighbour& entry :
           std::span(run_.split_entries + (list * job_.split_length()), size))
        query.offer(entry.distance(), entry.column);
    }
  }
}

}  // namespace lanefold::detail::cpu
