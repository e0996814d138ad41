// The phases of a search: build each cloud's structure, put the queries in its order, and search.
#include <numeric>

#include "backend/cpu/search/screen.h"
#include "backend/cpu/search/tree.h"
#include "backend/cpu/search/worker.h"

namespace lanefold::detail::cpu {
namespace {

struct NoFilter {
  NoFilter(const SearchJob& /*job*/, Arena& /*arena*/) {}
};

// Calls `visit.operator()<F>()` with the filter's class.
auto with_class(const SearchJob& job, Filter filter, auto visit) {
  if (filter == Filter::kNone) return visit.template operator()<NoFilter>();
  if (filter == Filter::kFloatTree) return visit.template operator()<TreeFilter<float>>();
  if (filter == Filter::kDoubleTree) return visit.template operator()<TreeFilter<double>>();
  if (job.is_double()) return visit.template operator()<ScreenFilter<double>>();
  return visit.template operator()<ScreenFilter<float>>();
}

template <class F>
struct Tools {
  Tools(const SearchJob& job, Arena& arena) : worker(job, arena), filter(job, arena) {}
  SearchWorker worker;
  F filter;
};

// What only the build needs.
Footprint spare_footprint(const SearchJob& job, Filter filter) {
  if (filter == Filter::kFloatTree) return Tree<float>::spare_footprint(job);
  return filter == Filter::kDoubleTree ? Tree<double>::spare_footprint(job) : Footprint{};
}

// With a leaf or two, any order is as good.
bool sorts_queries(const SearchJob& job) {
  return is_tree(job.filter) && job.geometry.columns > 32;
}

// By their leaves, a few bits at a time.
void sort_order(uint64_t* order, uint64_t* spare, int64_t count, int depth) {
  constexpr int kBits = 10;
  if (count < 256) return std::sort(order, order + count);
  const int passes = (depth + kBits - 1) / kBits;
  for (int pass = 0; pass < passes; ++pass) {
    const auto digit = [&](uint64_t place) {
      return (place >> (kRowBits + (pass * kBits))) % (1U << kBits);
    };
    std::array<int64_t, size_t{1} << kBits> starts{};
    for (int64_t i = 0; i < count; ++i) ++starts[digit(order[i])];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), int64_t{0});
    for (int64_t i = 0; i < count; ++i) {
      spare[starts[digit(order[i])]++] = order[i];
      if (i % 65536 == 0) note_work(0, 65536);
    }
    std::swap(order, spare);
  }
  if (passes % 2 != 0) std::copy_n(order, count, spare);
}

// Tells when a screen fails for so many queries that it is quicker to start again by brute force.
class Verdict {
 public:
  Verdict(const SearchJob& job, Filter filter)
      : job_(job), is_open_(filter == Filter::kCodes && job.brute_force) {}

  bool is_reached() const { return is_reached_; }

  /// The first groups of a short search are small, so that a failure costs little.
  int64_t most_queries() const {
    const int64_t all = job_.geometry.positions();
    return is_open_ && heard_ == 0 && all > 256 ? std::max<int64_t>(all / 32, 32) : all;
  }

  void hear(std::span<const Query> queries) {
    if (!is_open_) return;
    constexpr double kScreening = 0.3;
    const auto has_failed = [](const Query& query) {
      return query.needs_all_columns && query.least_distance == 0;
    };
    const double failed = real_of(failed_ += std::ranges::count_if(queries, has_failed));
    const double heard = real_of(heard_ += std::ssize(queries));
    const double all = real_of(job_.geometry.positions() * job_.column_groups);
    const double left = all - heard + real_of(std::ssize(queries));
    if (64 * failed >= all && left * ((failed / heard * job_.prices.grouping) + kScreening) > all)
      is_reached_ = true;
  }

 private:
  const SearchJob& job_;
  bool is_open_;
  std::atomic<int64_t> heard_ = 0;
  std::atomic<int64_t> failed_ = 0;
  std::atomic<bool> is_reached_ = false;
};

class Run {
 public:
  Run(const SearchJob& job, Arena& arena) : job_(job), geometry_(job.geometry) {
    std::array<int64_t, 3> most{};
    for (const Filter filter : {job.filter, job.rival.value_or(job.filter)}) {
      const std::array needs = {
          kept_footprint(job, filter).total(geometry_),
          spare_footprint(job, filter).total(geometry_),
          with_class(job, filter, [&]<class F>() { return bytes_taken_by<Tools<F>>(job); })};
      for (size_t i = 0; i < most.size(); ++i) most[i] = std::max(most[i], needs[i]);
    }
    const bool builds = job.prepared == nullptr;
    structures_ = builds ? arena.take<std::byte>(most[0]) : job.prepared->structures.get();
    // The order takes the place of what only the build needs.
    const int64_t order_bytes = sorts_queries(job) ? saturating_mul(geometry_.positions(), 16) : 0;
    spare_share_ = builds ? round_up(ceil_div(most[1], int64_t{job.workers}), kCacheLine) : 0;
    spare_ =
        arena.take<std::byte>(std::max(saturating_mul(spare_share_, job.workers), order_bytes));
    partials_ = arena.take<Entry>(
        job.column_groups > 1 ? geometry_.positions() * job.column_groups * job.most_kept() : 0);
    crew_ = {job.workers, arena.take<std::byte>(saturating_mul(job.workers, most[2])), most[2]};
  }

  Filter build(const Search::Pointers& data) const {
    if (job_.prepared != nullptr) return job_.filter;
    build(data, job_.filter);
    if (!job_.rival || !is_costly(data)) return job_.filter;
    build(data, *job_.rival);
    return *job_.rival;
  }

  /// False if it has left the search to the job's `brute_force`.
  bool search(const Search::Pointers& data, Filter filter) const {
    if (filter == Filter::kNone && job_.brute_force) return false;
    Verdict verdict(job_, filter);
    with_class(job_, filter, [&]<class F>() { search<F>(data, filter, verdict); });
    if (job_.search.keeps != Search::Keeps::kCounts) return !verdict.is_reached();
    const int64_t stride = job_.search.spec(Search::kStarts).byte_strides[0];
    for (int64_t row = 0, total = 0; row <= geometry_.positions(); ++row) {
      std::byte* const start = data[Search::kStarts] + (row * stride);
      write_at(start, total += row > 0 ? read_at<int64_t>(start) : 0);
      if (row % 65536 == 0) note_work(0, 65536);
    }
    return true;
  }

 private:
  // All workers share each large cloud in turn, and then each takes small ones alone.
  void for_each_cloud(const Search::Pointers& data, int64_t total, auto size_of, auto work) const {
    const auto is_large = [&](const Cloud& cloud) {
      return size_of(cloud) > total / job_.workers / 4;
    };
    int64_t small = 0;
    for (int64_t number = 0; number < geometry_.clouds(); ++number) {
      const Cloud cloud = geometry_.cloud(data, number);
      if (is_large(cloud)) work(cloud, crew_);
      small += is_large(cloud) ? 0 : 1;
      note_work(0, 0);
    }
    run_tasks(job_.workers, small != 0 ? geometry_.clouds() : 0, [&](int worker, TaskQueue& queue) {
      const RunContext::Inner inner;
      for (int64_t number = 0; queue.take(number);) {
        if (const Cloud cloud = geometry_.cloud(data, number); !is_large(cloud))
          work(cloud, crew_.only(worker));
      }
    });
  }

  void build(const Search::Pointers& data, Filter filter) const {
    if (filter == Filter::kNone || filter == Filter::kRows) return;
    const auto points = [](const Cloud& cloud) { return cloud.columns.count; };
    for_each_cloud(data, geometry_.points(), points, [&](const Cloud& cloud, const Crew& crew) {
      // A worker uses the same memory for each of its clouds, so that it stays in the caches.
      std::byte* const spare =
          spare_ + ((crew.scratch - crew_.scratch) / crew_.bytes * spare_share_);
      if (filter == Filter::kFloatTree)
        Tree<float>::build(job_, cloud, structures_, spare, crew);
      else if (filter == Filter::kDoubleTree)
        Tree<double>::build(job_, cloud, structures_, spare, crew);
      else
        (job_.is_double() ? ScreenRows<double>::build : ScreenRows<float>::build)(
            job_, cloud, structures_, crew);
    });
  }

  // How well a tree prunes depends on the shape of the data. The middle query's cloud stands for
  // all.
  bool is_costly(const Search::Pointers& data) const {
    const Cloud cloud = geometry_.cloud_at(data, geometry_.positions() / 2);
    Arena arena(crew_.scratch);
    const double rival = job_.rival_cycles;
    const double cycles = job_.filter == Filter::kFloatTree
                              ? TreeFilter<float>(job_, arena).cycles(cloud, structures_, rival)
                              : TreeFilter<double>(job_, arena).cycles(cloud, structures_, rival);
    return cycles > rival;
  }

  template <class U>
  const uint64_t* order_queries(const Search::Pointers& data) const {
    if (!sorts_queries(job_)) return nullptr;
    auto* const order = reinterpret_cast<uint64_t*>(spare_);
    const auto queries = [](const Cloud& cloud) { return cloud.positions.count; };
    for_each_cloud(data, geometry_.positions(), queries, [&](const Cloud& cloud, const Crew& crew) {
      const Tree<U> tree(job_, cloud, structures_);
      uint64_t* const own = order + cloud.positions.first;
      crew.share<Placer>(job_, cloud.positions.count, 4096, [&](Placer& placer, Range piece) {
        tree.find_leaves(placer, data[Search::kQueries] + cloud.offsets[Search::kQueries],
                         cloud.positions.piece(piece.first, piece.count), own + piece.first);
      });
      sort_order(own, own + geometry_.positions(), cloud.positions.count, tree.depth);
    });
    return order;
  }

  // Calls `work(cloud)` each time that the worker has opened a group of these positions.
  void for_each_group(const Search::Pointers& data, Range all, SearchWorker& worker,
                      const uint64_t* order, bool counts_selves, const Verdict& verdict,
                      auto work) const {
    geometry_.for_each_share(data, all, [&](const Cloud& cloud, Range positions) {
      for (int64_t done = 0, taken = 0; done < positions.count; done += taken) {
        taken = worker.open(data, cloud, positions.piece(done, verdict.most_queries()), order,
                            counts_selves);
        work(cloud, taken);
      }
    });
  }

  template <class F>
  void search(const Search::Pointers& data, Filter filter, Verdict& verdict) const {
    constexpr bool kIsTree = requires(F tree, Cloud cloud) { tree.cycles(cloud, nullptr, 0); };
    const uint64_t* order = nullptr;
    if constexpr (kIsTree)
      order =
          filter == Filter::kFloatTree ? order_queries<float>(data) : order_queries<double>(data);
    const bool counts_selves =
        kIsTree && job_.search.keeps == Search::Keeps::kCounts && job_.search.exclude_self;
    const int64_t groups = kIsTree ? 1 : job_.column_groups;
    const Range all{0, geometry_.positions()};
    const auto task = [&](Tools<F>& tools, Range number) {
      const int64_t group = number.first % groups;
      const auto share = [&](int64_t count, int64_t part) {
        return std::min(count, round_up(count / groups * part, PanelEnd::kPoints));
      };
      const auto piece = [&](int64_t count) {
        const int64_t first = share(count, group);
        return Range{first, (group + 1 < groups ? share(count, group + 1) : count) - first};
      };
      SearchWorker& worker = tools.worker;
      const Range positions = all.piece(number.first / groups * job_.task_rows, job_.task_rows);
      for_each_group(data, positions, worker, order, counts_selves, verdict,
                     [&](const Cloud& cloud, int64_t taken) {
                       if (verdict.is_reached()) return;
                       Range columns = piece(cloud.columns.count);
                       columns.first += cloud.columns.first;
                       if constexpr (kIsTree)
                         tools.filter.run(cloud, structures_, worker.queries(), worker.exact);
                       else if constexpr (!std::is_same_v<F, NoFilter>)
                         tools.filter.run(cloud, filter == Filter::kCodes ? structures_ : nullptr,
                                          columns, worker.queries(), worker.exact);
                       else
                         for (Query& query : worker.queries()) query.needs_all_columns = true;
                       verdict.hear(worker.queries());
                       if (verdict.is_reached()) return worker.exact.flush();
                       worker.complete(cloud, columns);
                       if (counts_selves) worker.uncount_selves(cloud);
                       if (groups > 1)
                         worker.save(partials_, group);
                       else
                         worker.write();
                       note_work(taken * piece(geometry_.columns).count, 0);
                     });
    };
    crew_.share<Tools<F>>(job_, ceil_div(all.count, job_.task_rows) * groups, 1, task);
    if (groups == 1 || verdict.is_reached()) return;
    Arena arena(crew_.scratch);
    SearchWorker worker(job_, arena);
    for_each_group(data, all, worker, nullptr, false, verdict,
                   [&](const Cloud& /*cloud*/, int64_t /*taken*/) {
                     worker.merge(partials_);
                     worker.write();
                   });
  }

  const SearchJob& job_;
  const CloudGeometry& geometry_;
  std::byte* structures_;
  std::byte* spare_;
  int64_t spare_share_;
  Entry* partials_;
  Crew crew_{};
};

}  // namespace

Footprint kept_footprint(const SearchJob& job, Filter filter) {
  if (filter == Filter::kFloatTree) return Tree<float>::footprint(job.embedding().dimensions);
  if (filter == Filter::kDoubleTree) return Tree<double>::footprint(job.embedding().dimensions);
  return filter == Filter::kCodes ? Codes::footprint(job) : Footprint{};
}

int64_t workspace_bytes(const SearchJob& job) { return bytes_taken_by<Run>(job); }

Filter prepare(const SearchJob& job, const Search::Pointers& data, std::byte* workspace) {
  Arena arena(workspace);
  return Run(job, arena).build(data);
}

void run(const SearchJob& job, const RunArgs& args) {
  const Search::Pointers data = job.search.pointers(args);
  job.search.check_tables(data);
  Arena arena(args.workspace);
  const Run run(job, arena);
  if (!run.search(data, run.build(data))) job.brute_force->run(args);
}

}  // namespace lanefold::detail::cpu
