// The phases of a search: build each cloud's structure, put the queries in its order, and drive.
#include "backend/cpu/search/bit_source.h"
#include "backend/cpu/search/filled_source.h"
#include "backend/cpu/search/kept_source.h"
#include "backend/cpu/search/screen_source.h"
#include "backend/cpu/search/tile_source.h"
#include "backend/cpu/search/tree_source.h"

namespace lanefold::detail::cpu {
namespace {

// Calls `visit.operator()<S>()` with the source's class.
auto with_source(const SearchJob& job, SourceKind source, auto visit) {
  if (source == SourceKind::kFloatTree) return visit.template operator()<TreeSource<float>>();
  if (source == SourceKind::kDoubleTree) return visit.template operator()<TreeSource<double>>();
  if (source == SourceKind::kAll && !job.tiles) return visit.template operator()<AllPairs>();
  const auto of_type = [&]<class T>() {
    if (source == SourceKind::kBits) return visit.template operator()<BitSource<T>>();
    if (source == SourceKind::kPostings) return visit.template operator()<PostingsSource<T>>();
    if (source == SourceKind::kFilled) return visit.template operator()<FilledSource<T>>();
    return job.tiles ? visit.template operator()<TileSource<T>>()
                     : visit.template operator()<ScreenSource<T>>();
  };
  return job.is_double() ? of_type.template operator()<double>()
                         : of_type.template operator()<float>();
}

// Sorting the queries gains nothing if the tree is one leaf, or for one query, unless a long list
// needs to know its leaf.
bool sorts_queries(const SearchJob& job) {
  return is_tree(job.source) && job.clouds().columns > kMostLeafPoints &&
         (job.clouds().positions() > 1 || job.most_kept() >= kLongestList);
}

class Phases {
 public:
  Phases(const SearchJob& job, Arena& arena, const OperandPointers& data = {},
         KeptPairs* pairs = nullptr, void* state = nullptr)
      : job_(job), clouds_(job.clouds()), run_{job, job.source} {
    run_.operands = {data,
                     [&job](std::span<const float> values, std::byte* to, int64_t step) {
                       job.result_codec.store(bytes_of(values.data()), 0, {to, 0, step}, 1,
                                              std::ssize(values));
                     },
                     pairs, state};
    int64_t kept = 0;
    int64_t spare = 0;
    int64_t scratch = 0;
    for (const SourceKind source : {job.source, job.rival.value_or(job.source)}) {
      kept = std::max(kept, clouds_.bytes_of(kept_footprint(job, source)));
      with_tree(source, [&]<class U>() {
        spare = clouds_.bytes_of(Tree<U>::spare_footprint(job.embedding().dimensions));
      });
      with_source(job, source, [&]<class S>() {
        scratch = std::max(scratch, bytes_taken_by<Pipeline<S, QueryGroup>>(run_));
      });
    }
    const bool builds = job.prepared == nullptr;
    run_.structures = builds ? arena.take<std::byte>(kept) : job.prepared->structures.get();
    if (!builds) run_.postings = job.prepared->postings;
    // The queries' order reuses the memory that only building the tree needs.
    const int64_t order_bytes = sorts_queries(job) ? saturating_mul(clouds_.positions(), 16) : 0;
    spare_share_ = builds ? round_up(ceil_div(spare, job.workers), kCacheLine) : 0;
    spare_ =
        arena.take<std::byte>(std::max(saturating_mul(spare_share_, job.workers), order_bytes));
    const int64_t lists = job.splits() > 1 ? clouds_.positions() * job.splits() : 0;
    run_.split_states = arena.take<SplitState>(lists);
    run_.split_entries = arena.take<Neighbour>(lists * job.split_length());
    crew_ = {job.workers, arena.take<std::byte>(saturating_mul(job.workers, scratch)), scratch};
  }

  SourceKind choose_and_build() {
    if (job_.prepared != nullptr) return run_.source;
    build();
    if (job_.rival && is_tree_costly()) {
      run_.source = *job_.rival;
      build();
    }
    return run_.source;
  }

  /// False if it has left the search to the job's `brute_force`.
  bool search() {
    if (run_.source == SourceKind::kAll && job_.brute_force) return false;
    Verdict verdict(job_);
    if (run_.source == SourceKind::kCodes && job_.brute_force) run_.verdict = &verdict;
    if (sorts_queries(job_)) with_tree(run_.source, [&]<class U>() { order_queries<U>(); });
    with_source(job_, run_.source, [&]<class S>() {
      drive<S, QueryGroup>(run_, clouds_, run_.operands.data, job_.tasks, crew_);
    });
    return !verdict.is_reached();
  }

  void replay() const {
    drive<KeptSource, QueryGroup>(run_, clouds_, run_.operands.data, job_.tasks, crew_);
  }

 private:
  // All workers share each large cloud in turn, and then each takes small ones alone.
  void for_each_cloud(Range Cloud::* side, int64_t total, auto work) const {
    const OperandPointers& data = run_.operands.data;
    const auto is_large = [&](const Cloud& cloud) {
      return (cloud.*side).count > total / job_.workers / 4;
    };
    int64_t small = 0;
    for (int64_t number = 0; number < clouds_.count(); ++number) {
      const Cloud cloud = clouds_.at(data, number);
      if (is_large(cloud)) work(cloud, crew_);
      small += is_large(cloud) ? 0 : 1;
      note_work(0, 0);
    }
    run_tasks(job_.workers, small != 0 ? clouds_.count() : 0, [&](int worker, TaskQueue& queue) {
      const RunContext::Inner inner;
      for (int64_t number = 0; queue.take(number);) {
        if (const Cloud cloud = clouds_.at(data, number); !is_large(cloud))
          work(cloud, crew_.only(worker));
      }
    });
  }

  void build() {
    if (run_.source == SourceKind::kPostings) run_.postings = postings_of(job_.search);
    if (!is_tree(run_.source) && run_.source != SourceKind::kCodes) return;
    for_each_cloud(&Cloud::columns, clouds_.points(), [&](const Cloud& cloud, const Crew& crew) {
      // A worker uses the same memory for each of its clouds, so that it stays in the caches.
      std::byte* const spare =
          spare_ + ((crew.scratch - crew_.scratch) / crew_.bytes * spare_share_);
      with_tree(run_.source,
                [&]<class U>() { PlacedTree<U>(job_, cloud, run_.structures).build(spare, crew); });
      if (run_.source != SourceKind::kCodes) return;
      (job_.is_double() ? ScreenRows<double>::build : ScreenRows<float>::build)(
          job_, cloud, run_.structures, crew);
    });
  }

  // How well a tree prunes depends on the data. The middle query's cloud stands for all.
  bool is_tree_costly() const {
    const Cloud cloud = clouds_.holding(run_.operands.data, clouds_.positions() / 2);
    double cycles = 0;
    with_tree(run_.source, [&]<class U>() {
      Arena arena(crew_.scratch);
      cycles = TreeSource<U>(run_, arena).cycles(cloud, job_.rival_cycles);
    });
    return cycles > job_.rival_cycles;
  }

  template <class U>
  void order_queries() {
    auto* const order = reinterpret_cast<uint64_t*>(spare_);
    for_each_cloud(&Cloud::positions, clouds_.positions(),
                   [&](const Cloud& cloud, const Crew& crew) {
                     PlacedTree<U>(job_, cloud, run_.structures).order_queries(order, crew);
                   });
    run_.order = order;
  }

  const SearchJob& job_;
  const Clouds& clouds_;
  SearchRun run_;
  std::byte* spare_;
  int64_t spare_share_;
  Crew crew_{};
};

}  // namespace

int64_t Verdict::most_queries() const {
  const int64_t all = job_.clouds().positions();
  return heard_ == 0 && all > 256 ? std::max<int64_t>(all / 32, 32) : all;
}

void Verdict::hear(std::span<const Query> queries) {
  constexpr double kScreening = 0.3;
  if (queries.empty()) return;
  const auto has_failed = [](const Query& query) {
    return query.needs_all_columns && query.least_distance == 0;
  };
  const double failed = real_of(failed_ += std::ranges::count_if(queries, has_failed));
  const double heard = real_of(heard_ += std::ssize(queries));
  const double all = real_of(job_.clouds().positions() * job_.splits());
  const double left = all - heard + real_of(std::ssize(queries));
  if (64 * failed >= all && left * ((failed / heard * job_.prices.grouping) + kScreening) > all)
    is_reached_ = true;
}

spatial::Footprint kept_footprint(const SearchJob& job, SourceKind source) {
  spatial::Footprint kept;
  with_tree(source, [&]<class U>() { kept = Tree<U>::footprint(job.embedding().dimensions); });
  return source == SourceKind::kCodes ? Codes::footprint(job.code_form, job.embedding().dimensions)
                                      : kept;
}

int64_t workspace_bytes(const SearchJob& job) { return bytes_taken_by<Phases>(job); }

SourceKind prepare(const SearchJob& job, const OperandPointers& data, std::byte* workspace) {
  Arena arena(workspace);
  return Phases(job, arena, data).choose_and_build();
}

void run(const SearchJob& job, const RunArgs& args) {
  const OperandPointers data = job.search.pointers(args);
  job.search.check_tables(data);
  Arena arena(args.workspace);
  KeptPairs* const kept = args.options.kept;
  Phases phases(job, arena, data, kept, args.state);
  if (job.search.demand().kept == Consumer::Demand::Kept::kMayRead && kept != nullptr &&
      kept->is_whole())
    return phases.replay();
  phases.choose_and_build();
  if (!phases.search()) job.brute_force->run(args);
}

}  // namespace lanefold::detail::cpu
