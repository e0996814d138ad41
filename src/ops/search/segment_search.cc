// A search of several segments is one search of each, in the order of their ids. A row's neighbours
// so far limit the next search, and the operator's own consumer gets them after the last.
#include "ops/search/segments.h"

namespace lanefold::detail {
namespace {

// By row: what it had before the current segment, and what it has after. A search may start again,
// so the first are only read.
struct RowsSoFar {
  struct Found {
    std::vector<Neighbour> neighbours;
    int64_t count = 0;
  };

  std::vector<Found> before;
  std::vector<Found> after;
};

// A segment's demand points into these.
struct SegmentColumns {
  Segment segment;
  std::vector<int64_t> selves;
  ColumnMask mask = segment.mask();
};

Consumer::Demand demand_of(const SegmentColumns& columns, const Consumer::Demand& whole) {
  const bool hides = columns.mask.hidden != 0;
  return {.k = whole.k,
          .seeks_nearest = whole.seeks_nearest,
          .only_counts = whole.only_counts && !hides,
          .own_columns = columns.selves.empty() ? nullptr : columns.selves.data(),
          .mask = hides ? &columns.mask : nullptr};
}

class SegmentConsumer : public Consumer {
 public:
  SegmentConsumer(std::shared_ptr<const Consumer> whole,
                  std::unique_ptr<const SegmentColumns> columns, bool is_last)
      : Consumer(demand_of(*columns, whole->demand)),
        whole_(std::move(whole)),
        columns_(std::move(columns)),
        is_last_(is_last) {}

  void open(Query& query, const HostOperands& operands) const override {
    whole_->open(query, operands);
    const auto& before = static_cast<const RowsSoFar*>(operands.state)->before;
    if (!demand.seeks_nearest || before.empty()) return;
    const std::vector<Neighbour>& listed = before[query.number].neighbours;
    if (std::ssize(listed) == query.places && !listed.empty())
      query.limit = listed.back().distance();
  }
  void take(Query& query) const override { whole_->take(query); }
  void close(std::span<Query> queries, const HostOperands& operands) const override {
    auto& rows = *static_cast<RowsSoFar*>(operands.state);
    for (Query& query : queries) {
      if (whole_->demand.only_counts) query.counted += std::exchange(query.size, 0);
      query.sort();
      const std::span own(query.entries, query.size);
      for (Neighbour& entry : own) entry.column = columns_->segment.id_of(entry.column);
      if (rows.before.empty()) continue;
      const RowsSoFar::Found& before = rows.before[query.number];
      auto& [neighbours, count] = rows.after[query.number];
      neighbours.resize(before.neighbours.size() + own.size());
      std::ranges::merge(before.neighbours, own, neighbours.begin(), std::less());
      neighbours.resize(std::min<int64_t>(std::ssize(neighbours), query.places));
      query.counted = count = before.count + query.counted;
      query.entries = neighbours.data();
      query.size = query.k = std::ssize(neighbours);
    }
    if (is_last_) whole_->close(queries, operands);
  }

 private:
  std::shared_ptr<const Consumer> whole_;
  std::unique_ptr<const SegmentColumns> columns_;
  bool is_last_;
};

// Whether a copy of the rows that a filter shows is quicker to search than all rows under its mask.
bool is_worth_copying(const Call& call, const Segment& segment, double queries) {
  const TensorSpec& spec = segment.points.spec;
  if (!segment.allowed || spec.rank() != 2 || has_cut_points(call)) return false;
  const double shown = real_of(segment.most_shown());
  const double hidden = real_of(segment.rows()) - shown;
  // With few features a tree meets the hidden rows that lie among a query's neighbours.
  if (spec.shape[1] <= 16) return shown * shown < 16 * queries * hidden;
  // A screen reads the few rows that a few queries may find where they lie.
  const auto& index = spec.index;
  if (queries <= 4 && index && index->prepared && index->prepared->bytes > 0 && !index->sparse &&
      spec.shape[1] >= 64)
    return false;
  const bool is_large =
      !sparse_rows_of(spec) && shown * real_of(spec.shape[1] * size_of(spec.dtype)) > 0x1p28;
  return shown * (is_large ? 4 * std::min(12 * queries, 100.0)
                           : std::min(12 * queries, 100.0) / queries) <
         hidden;
}

}  // namespace

Planned plan_segments(const Call& call, const std::shared_ptr<const Consumer>& consumer,
                      const std::function<Search(const Call&)>& search_of) {
  const Segments& segments = *call.input(Search::kPoints).index->segments;
  if (!segments.is_whole() && has_cut_points(call))
    fail<ValueError>(call.name,
                     "an index that has changed takes no lengths or offsets for its points");
  const int64_t queries = TensorSpec(call.dtype, pair_shape(call, 0).without_last(1)).count();
  // Row i of x1 stands for the i-th row that is left.
  const std::vector<int64_t> own_ids = call.attribute<bool>("exclude_self")
                                           ? shown_ids(segments.all, false)
                                           : std::vector<int64_t>();
  Outline outline;
  std::vector<std::pair<std::shared_ptr<const Executable>, const void*>> plans;
  for (const Segment& stored : segments.all) {
    Segment segment =
        is_worth_copying(call, stored, real_of(queries)) ? joined({&stored, 1}) : stored;
    Call part = call;
    part.inputs[Search::kPoints] = segment.points.spec;
    Search search = search_of(part);
    search.exclude_self &= segment.rows() != 0;
    std::vector<int64_t> selves(own_ids.empty() ? 0 : search.clouds.rows);
    for (size_t row = 0; row < selves.size(); ++row)
      selves[row] = segment.row_of(own_ids[row % own_ids.size()]);
    const void* const data = segment.points.data;
    auto columns =
        std::make_unique<SegmentColumns>(SegmentColumns{std::move(segment), std::move(selves)});
    search.consumer = std::make_shared<SegmentConsumer>(consumer, std::move(columns),
                                                        &stored == &segments.all.back());
    const Executable& plan =
        *plans.emplace_back(call.backend->search(search, *steps_of(part, search.metric)), data)
             .first;
    if (plans.size() == 1) outline.summary = plan.summary();
    outline.workspace_bytes = std::max(outline.workspace_bytes, plan.workspace_bytes());
    outline.pairs = saturating_add(outline.pairs, plan.pairs());
  }
  return planned(std::move(outline), [plans = std::move(plans), queries](const RunArgs& args) {
    RowsSoFar rows;
    for (auto* const side : {&rows.before, &rows.after})
      side->resize(plans.size() > 1 ? queries : 0);
    std::vector<const void*> inputs(args.inputs.begin(), args.inputs.end());
    for (const auto& [plan, data] : plans) {
      inputs[Search::kPoints] = data;
      plan->run({.inputs = inputs,
                 .outputs = args.outputs,
                 .workspace = args.workspace,
                 .options = args.options,
                 .state = &rows});
      std::swap(rows.before, rows.after);
    }
  });
}

}  // namespace lanefold::detail
