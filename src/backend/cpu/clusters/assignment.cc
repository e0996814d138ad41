#include "backend/cpu/clusters/assignment.h"

#include <numeric>

#include "backend/cpu/clusters/point_set.h"

namespace lanefold::detail::cpu {

template <class T>
class Assignment<T>::Keeper : public ListConsumer {
 public:
  Keeper(Assignment& owner, Demand wanted) : ListConsumer(wanted), owner_(owner) {}

  void close(std::span<Query> queries, const HostOperands& /*operands*/) const override {
    for (Query& query : queries) owner_.keep(query);
  }

 private:
  Assignment& owner_;
};

template <class T>
Assignment<T>::Assignment(const ClusterRun& run, int64_t centres)
    : labels(run.rows()),
      run_(run),
      reader_(run.reader_of(run.points())),
      loops_(screen_loops<T>(run.backend.machine().target)),
      centres_(centres),
      // With many features a few centres are often almost equally near.
      width_(run.features() > 16 ? std::clamp<int64_t>(centres / 32, 0, 4) : 0),
      error_((real_of(run.features() + 16) * std::numeric_limits<T>::epsilon()) +
             (4 * promised_error(run.search.dtype))),
      slack_(std::sqrt(real_of(run.features()) * std::numeric_limits<T>::min())),
      bounds_(run.rows()),
      rivals_(run.rows() * width_) {}

template <class T>
void Assignment<T>::keep(Query& query) {
  query.sort();
  const auto low_of = [&](int64_t rank) {
    const double distance = query.entries[std::min(rank, query.size - 1)].distance();
    return (std::min<double>(distance, std::numeric_limits<T>::max()) * (1 - error_)) - slack_;
  };
  labels[query.row] = static_cast<int32_t>(query.entries[0].column);
  bounds_[query.row] = {(query.entries[0].distance() * (1 + error_)) + slack_,
                        centres_ == 1     ? HUGE_VAL
                        : query.size == 1 ? 0
                                          : low_of(width_ + 1)};
  for (int64_t i = 0; i < width_; ++i) {
    const Neighbour& rival = query.entries[std::min(i + 1, query.size - 1)];
    rivals_[(query.row * width_) + i] = {low_of(i + 1), static_cast<int32_t>(rival.column)};
  }
}

// Here `rest` is the bound from below.
template <class T>
auto Assignment<T>::measure(const T* point, int32_t centre) const -> Bounds {
  const int64_t features = run_.features();
  const T squares = loops_.differences(point, values_ + (centre * features), features);
  const double distance = std::sqrt(double{squares});
  return {(distance * (1 + error_)) + slack_,
          distance < HUGE_VAL ? (distance * (1 - error_)) - slack_ : 0};
}

// Whether the point's label is sure.
template <class T>
bool Assignment<T>::settle(int64_t point, T* buffer) {
  int32_t& label = labels[point];
  auto& [high, rest] = bounds_[point];
  const std::span<Rival> rivals = std::span(rivals_).subspan(point * width_, width_);
  high += moves_[label];
  double nearest_rival = rest - moves_[movers_[0]];
  for (Rival& rival : rivals)
    nearest_rival = std::min(nearest_rival, rival.low -= moves_[rival.centre]);
  if (nearest_rival > high) {
    rest -= moves_[movers_[0]];
    return true;
  }
  // Measuring the centres that moved most spares the bound on the rest, unless they are many.
  const int64_t most_movers = std::min(centres_ - 1, 4 + (centres_ / 24));
  if (!(rest > moves_[movers_[most_movers]])) return false;
  const T* const values =
      reader_.read(bytes_of(run_.args.inputs[0]) + (point * run_.points().byte_strides[0]), buffer);
  Bounds own = measure(values, label);
  for (Rival& rival : rivals) {
    if (rival.low > own.high) continue;
    Bounds other = measure(values, rival.centre);
    if (other.high < own.high) {
      std::swap(other, own);
      std::swap(rival.centre, label);
    }
    rival.low = other.rest;
  }
  high = own.high;
  const double room = rest - high;
  if (!(room > moves_[movers_[most_movers]])) return false;
  double lowest = HUGE_VAL;
  int64_t measured = 0;
  for (; measured < most_movers && moves_[movers_[measured]] > room / 4; ++measured) {
    const int32_t centre = movers_[measured];
    if (centre != label && std::ranges::count(rivals, centre, &Rival::centre) == 0)
      lowest = std::min(lowest, measure(values, centre).rest);
  }
  rest = std::min(rest - moves_[movers_[measured]], lowest);
  return rest > high &&
         std::ranges::all_of(rivals, [&](const Rival& rival) { return rival.low > own.high; });
}

template <class T>
void Assignment<T>::update(const ConstView& stored, const T* values,
                           std::span<const double> moves) {
  values_ = values;
  moves_ = moves;
  std::vector<int32_t> doubts;
  // Rounding long integers would break the bounds.
  const bool has_bounds = !moves.empty() && !run_.search.keeps_integers;
  if (has_bounds) {
    movers_.resize(centres_);
    std::iota(movers_.begin(), movers_.end(), 0);
    std::ranges::sort(movers_, std::greater(), [&](int32_t centre) { return moves[centre]; });
    std::vector<uint8_t> is_sure(run_.rows());
    run_.in_pieces(run_.rows(), 16 + run_.features(), [&](Range points) {
      std::vector<T> buffer(run_.features());
      for (int64_t point = points.first; point < points.end(); ++point)
        is_sure[point] = settle(point, buffer.data()) ? 1 : 0;
    });
    for (int32_t point = 0; point < run_.rows(); ++point) {
      if (is_sure[point] == 0) doubts.push_back(point);
    }
  }
  const int64_t count = has_bounds ? std::ssize(doubts) : run_.rows();
  note_work((run_.rows() - count) * centres_, 0);
  if (count == 0) return;
  // The first move is mostly too long for any bound to outlast it.
  const int64_t k = moves.empty() ? 1 : std::min(width_ + 2, centres_);
  PointSet(run_, run_.input(0), stored)
      .search(count, Keeper(*this, {.k = k,
                                    .seeks_nearest = true,
                                    .rows = count < run_.rows() ? doubts.data() : nullptr}));
}

template class Assignment<float>;
template class Assignment<double>;

}  // namespace lanefold::detail::cpu
