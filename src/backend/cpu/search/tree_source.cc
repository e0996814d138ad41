// The tree discards a pair only if its distance is surely above the k-th. By the TreeBounds, if the
// k-th least norm is n, then k pairs are within high * (n + slack). So none matters whose norm is
// above (high / low) * (n + slack) + slack.
#include "backend/cpu/search/tree_source.h"

namespace lanefold::detail::cpu {
namespace {

// Queries share a packet if their leaves are in one subtree of this height.
constexpr int kPacketLevels = 3;

}  // namespace

template <class U>
TreeSource<U>::TreeSource(const SearchRun& run, Arena& arena)
    : run_(run),
      job_(run.job),
      demand_(job_.search.demand()),
      embedding_(job_.embedding()),
      loops_(tree_loops<U>(embedding_, job_.target)),
      placer_(job_, arena),
      is_squared_(embedding_.norm == Embedding::Norm::kSquares),
      packet_{.coordinates = arena.take<U>(embedding_.dimensions * loops_.lanes),
              .periods = arena.take<U>(embedding_.dimensions),
              .limits = arena.take<U>(loops_.lanes),
              .values = arena.take<U>(Packet<U>::kBatch * loops_.lanes),
              .positions = arena.take<Word>(Packet<U>::kBatch * loops_.lanes),
              .groups = demand_.groups,
              .own_groups = arena.take<Word>(loops_.lanes),
              .mask = demand_.mask,
              .k = job_.most_kept() + (job_.search.exclude_self ? 1 : 0),
              .slacks = arena.take<U>(loops_.lanes),
              .batch = demand_.enough != INT64_MAX ? Packet<U>::kBatch / 4 : Packet<U>::kBatch,
              .masks = arena.take<uint32_t>(Packet<U>::kBatch),
              .certain = arena.take<U>(loops_.lanes),
              .counts = arena.take<Word>(loops_.lanes),
              // The count of a row that leaves itself out may start at -1.
              .enough = static_cast<int32_t>(std::min<int64_t>(demand_.enough, INT32_MAX - 1) +
                                             (job_.search.exclude_self ? 1 : 0))},
      deal_(arena.take<Deal<U>>(job_.keeps_pairs() ? 1 : 0)) {
  static_assert(kLongestList < Packet<U>::kBatch);
}

template <class U>
void TreeSource<U>::open(const Cloud& cloud) {
  cloud_ = &cloud;
  points_ = points_of(job_.search, cloud);
  PlacedTree<U>& tree = tree_.emplace(job_, cloud, run_.structures);
  tree.load();
  packet_.first_column = cloud.columns.first;
  bounds_ = tree.bounds();
  for (size_t axis = 0; axis < embedding_.periods.size(); ++axis)
    packet_.periods[axis] = tree.period(axis);
  stretch_ = bounds_.high / bounds_.low;
  packet_.stretch = static_cast<U>(stretch_);
  packet_.gives_bits = bounds_.gives_bits;
}

template <class U>
void TreeSource<U>::add_lane(Query& query) {
  const PlacedTree<U>& tree = tree_.value();
  const double slack =
      tree.locate_query(placer_, bounds_, query.features, &coordinate(0, used_), loops_.lanes);
  query.needs_all_columns = slack == HUGE_VAL;
  if (query.needs_all_columns) {
    query.least_distance = placer_.least_distance(job_.queries, query.features);
    return;
  }
  // Before the slack: the norms beyond which nothing is kept, and within which everything is.
  const double outer = tree.length_at(query.reach()) / bounds_.low;
  const double inner = std::min(bounds_.safe, outer / stretch_);
  packet_.slacks[used_] = static_cast<U>(slack * (stretch_ + 1));
  packet_.limits[used_] = value_of(outer + slack);
  packet_.certain[used_] = inner > slack ? value_of(inner - slack) : -1;
  packet_.own_groups[used_] = query.own_group;
  lanes_[used_++] = {&query, 0};
}

template <class U>
void TreeSource<U>::offer(int lane, U value, int64_t position) {
  const Tree<U>& tree = tree_.value();
  Query& query = *lanes_[lane].query;
  const int64_t column = cloud_->columns.first + tree.row(position);
  bool is_exact = bounds_.gives_bits && value >= kLeastExact<U> && value < value_of(kHugeNorm<U>);
  if (bounds_.gives_bits && value == 0) {
    is_exact = true;
    for (int64_t axis = 0; axis < tree.dimensions; ++axis)
      is_exact = is_exact && tree.record(position)[axis] == coordinate(axis, lane);
  }
  if (is_exact)
    return query.offer(
        embedding_.kernel == Embedding::Kernel::kGivesRoot ? std::sqrt(value) : value, column);
  // One by one, a pair costs many times what it does in a tile.
  if (real_of(++lanes_[lane].candidates - (4 * query.k) - 64) * job_.prices.exact >
      real_of(tree.count) * job_.prices.tiled / 2) {
    query.needs_all_columns = true;
    packet_.limits[lane] = -1;
  } else {
    exact_->add(query, points_, column);
  }
}

// Offers one listed point to the lanes in its mask, and returns their count.
template <class U>
int64_t TreeSource<U>::offer_lanes(int64_t place) {
  int64_t offers = 0;
  for (uint32_t mask = packet_.masks[place]; mask != 0; mask &= mask - 1, ++offers) {
    const int lane = std::countr_zero(mask);
    offer(lane, packet_.values[(place * loops_.lanes) + lane], packet_.positions[place]);
  }
  return offers;
}

template <class U>
void TreeSource<U>::offer_listed(int64_t count) {
  int64_t offers = 0;
  for (int64_t place = 0; place < count; ++place) offers += offer_lanes(place);
  for (int lane = 0; lane < used_; ++lane) {
    if (lanes_[lane].query->has_enough()) packet_.limits[lane] = -1;
  }
  // Within a radius the offers cost nothing extra, since brute force would make them too.
  if (demand_.seeks_nearest)
    packet_.work += static_cast<int64_t>(real_of(20 * offers) / cycles_per_work());
}

// Most pairs are surely within the limit, and have exact values. Those go straight to the shelf.
template <class U>
void TreeSource<U>::keep_listed(int64_t count) {
  Deal<U>& deal = *deal_;
  deal.first_column = cloud_->columns.first;
  const int64_t doubts = loops_.set_aside(tree_.value(), packet_, count, kLeastExact<U>, deal);
  for (int64_t i = 0; i < doubts; ++i) offer_lanes(deal.places[i]);
  for (int lane = 0; lane < used_; ++lane) {
    Query& query = *lanes_[lane].query;
    const LaneWants wants{query.self, query.first_column, run_.operands.kept->distance_bytes() != 0,
                          embedding_.kernel == Embedding::Kernel::kGivesRoot};
    const int64_t taken = loops_.take_lane(packet_, lane, wants, deal);
    query.shelf->keep(query, taken, deal.own_columns.data(), deal.own_values.data());
  }
}

// Offers a lane's list and returns true, if that list holds every candidate.
template <class U>
bool TreeSource<U>::take_nearest(int lane) {
  const U limit = packet_.limits[lane];
  if (!(limit < value_of(bounds_.safe) &&
        packet_.values[(packet_.k * loops_.lanes) + lane] > limit))
    return false;
  for (int64_t at = lane; packet_.values[at] <= limit; at += loops_.lanes)
    offer(lane, packet_.values[at], packet_.positions[at]);
  return true;
}

// The norm to the far corner of the least subtree that holds the query's leaf and k points.
template <class U>
double TreeSource<U>::reach_of_subtree(int lane) const {
  const Tree<U>& tree = tree_.value();
  int64_t node = lanes_[lane].query->leaf;
  const int64_t needed = packet_.k + (demand_.mask != nullptr ? demand_.mask->hidden : 0);
  while (node > 0 && tree.positions(node).count < needed) node /= 2;
  if (node == 0 || demand_.groups.of_points != nullptr) return HUGE_VAL;
  double total = 0;
  for (int64_t axis = 0; axis < tree.dimensions; ++axis) {
    const double own = coordinate(axis, lane);
    const double gap =
        std::max(own - tree.box(node)[axis], tree.box(node)[tree.dimensions + axis] - own);
    total = embedding_.norm == Embedding::Norm::kLargest ? std::max(total, gap)
                                                         : total + (is_squared_ ? gap * gap : gap);
  }
  return is_squared_ ? std::sqrt(total) : total;
}

template <class U>
void TreeSource<U>::collect() {
  const Tree<U>& tree = tree_.value();
  packet_.most_copies = demand_.k == 0 || demand_.mask != nullptr ? tree.count : 1;
  for (int lane = 0; lane < used_; ++lane) {
    packet_.most_copies = std::max(packet_.most_copies, lanes_[lane].query->k + 1);
    U& limit = packet_.limits[lane];
    if (limit < value_of(bounds_.safe)) continue;
    const bool has_strays = tree.count < cloud_->columns.count;
    lanes_[lane].query->needs_all_columns = has_strays;
    limit = has_strays ? -1 : INFINITY;
  }
  packet_.context = this;
  packet_.hand_over = [](void* context, int64_t count) {
    TreeSource& self = *static_cast<TreeSource*>(context);
    self.job_.keeps_pairs() && self.bounds_.gives_bits ? self.keep_listed(count)
                                                       : self.offer_listed(count);
    note_work(0, 64 * count);
  };
  (demand_.only_counts ? loops_.count : loops_.within)(tree, packet_);
  for (int lane = 0; lane < used_; ++lane) lanes_[lane].query->counted += packet_.counts[lane];
}

template <class U>
void TreeSource<U>::walk_packet() {
  for (int lane = used_; lane < loops_.lanes; ++lane) {
    for (int64_t axis = 0; axis < embedding_.dimensions; ++axis)
      coordinate(axis, lane) = coordinate(axis, 0);
    packet_.limits[lane] = packet_.certain[lane] = -1;
    packet_.slacks[lane] = 0;
    packet_.own_groups[lane] = 0;
  }
  const bool seeks_k = demand_.seeks_nearest && packet_.k > 0;
  const bool lists = seeks_k && packet_.k <= kLongestList;
  if (lists) loops_.nearest(tree_.value(), packet_);
  if (packet_.work > packet_.most_work) return;
  bool is_done = lists;
  for (int lane = 0; seeks_k && lane < used_; ++lane) {
    U& limit = packet_.limits[lane];
    if (!lists)
      limit = std::min(limit, value_of((reach_of_subtree(lane) * stretch_) + packet_.slacks[lane]));
    else if (take_nearest(lane))
      limit = -1;
    else
      is_done = false;
  }
  if (!is_done) collect();
}

// A packet gives way to brute force once its walks have cost more than that would. Neighbouring
// packets fare alike, so each such failure in a row leaves twice as many untried.
template <class U>
void TreeSource<U>::search_packet() {
  if (used_ == 0) return;
  const std::span lanes(lanes_.data(), used_);
  const bool is_tried = skipping_ == 0;
  const double brute_cycles =
      used_ * job_.prices.brute_force(real_of(tree_.value().count),
                                      real_of(demand_.seeks_nearest ? packet_.k : 0));
  packet_.most_work =
      static_cast<int64_t>(brute_cycles / cycles_per_work()) + (64 * packet_.k) + 4096;
  if (is_tried) walk_packet();
  for (const Lane& lane : lanes)
    lane.query->needs_all_columns |= !is_tried || packet_.work > packet_.most_work;
  if (!is_tried)
    --skipping_;
  else if (std::ranges::all_of(lanes,
                               [](const Lane& lane) { return lane.query->needs_all_columns; }))
    skipping_ = std::exchange(next_skip_, std::min<int64_t>((2 * next_skip_) + 1, 63));
  else
    next_skip_ = 0;
  note_work(0, std::exchange(packet_.work, 0) * embedding_.dimensions * 8);
  used_ = 0;
}

// A count takes whole nodes, so it cannot leave out a row's own column. Instead the row's count
// starts at -1 if that column is within the limit.
template <class U>
void TreeSource<U>::take_off_selves(std::span<Query> queries) {
  for (Query& query : queries) {
    const int64_t self = std::exchange(query.self, -1);
    if (self >= cloud_->columns.first && self < cloud_->columns.end())
      exact_->add(query, points_, self);
  }
  exact_->flush();
  for (Query& query : queries) query.counted = -std::exchange(query.size, 0);
}

template <class U>
void TreeSource<U>::feed(QueryGroup& group, const Cloud& cloud, Range columns) {
  const std::span<Query> queries = group.queries();
  exact_ = &group.exact;
  open(cloud);
  if (job_.keeps_pairs()) skipping_ = next_skip_ = 0;  // A worker's earlier tasks vary.
  if (demand_.only_counts && job_.search.exclude_self) take_off_selves(queries);
  for (Query& query : queries) {
    if (used_ == loops_.lanes ||
        (used_ > 0 && (query.leaf ^ lanes_[0].query->leaf) >> kPacketLevels != 0))
      search_packet();
    add_lane(query);
  }
  search_packet();
  group.complete(cloud, columns);
}

template <class U>
double TreeSource<U>::cycles(const Cloud& cloud, double enough) {
  open(cloud);
  const Tree<U>& tree = tree_.value();
  const int64_t apart =
      std::max<int64_t>(tree.count / std::max<int64_t>(cloud.positions.count, 1), 1);
  const int64_t used = std::clamp<int64_t>((24 << kPacketLevels) / apart, 1, loops_.lanes);
  const int64_t walks = std::clamp<int64_t>(cloud.positions.count / 256, 4, 16);
  // A tree too small to try is taken to prune nothing.
  if (tree.count < 2 * walks * used * apart && tree.count < 256)
    return (real_of(tree.count) / loops_.lanes + 4) * cycles_per_work();
  Packet<U> packet = packet_;
  packet.k = demand_.seeks_nearest ? std::min(packet.k + 1, kLongestList) : 8;
  const double dimensions = real_of(tree.dimensions);
  // Where the norm only resembles the metric, there is a second walk, which has more to offer.
  const double per_work =
      cycles_per_work() * (stretch_ > 1.01 ? 2 * stretch_ : 1) / real_of(walks * used);
  const double offering = real_of(packet.k) * std::pow(stretch_, std::min(dimensions, 8.0)) *
                          (bounds_.gives_bits ? 30 : 100);
  const auto estimate = [&] { return (real_of(packet.work) * per_work) + offering; };
  for (int64_t walk = 0; walk < walks && estimate() <= enough; ++walk) {
    for (int64_t lane = 0; lane < loops_.lanes; ++lane) {
      const int64_t position =
          (((2 * walk) + 1) * tree.count / (2 * walks)) + (lane % used * apart);
      for (int64_t axis = 0; axis < tree.dimensions; ++axis)
        coordinate(axis, lane) = tree.record(position % tree.count)[axis];
      packet.limits[lane] = INFINITY;
      packet_.slacks[lane] = 0;
    }
    loops_.nearest(tree, packet);
  }
  return estimate();
}

template class TreeSource<float>;
template class TreeSource<double>;

}  // namespace lanefold::detail::cpu
