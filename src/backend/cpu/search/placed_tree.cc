#include "backend/cpu/search/placed_tree.h"

#include "core/radix_sort.h"

namespace lanefold::detail::cpu {
namespace {

constexpr int64_t kRowsInTask = 4096;

template <class U>
constexpr double kEpsilon = std::numeric_limits<U>::epsilon();

}  // namespace

template <class U>
PlacedTree<U>::PlacedTree(const SearchJob& job, const Cloud& cloud, std::byte* structures)
    : Tree<U>(cloud.share(structures, Tree<U>::footprint(job.embedding().dimensions)),
              job.embedding().dimensions, cloud.columns.count),
      job_(job),
      cloud_(cloud) {}

template <class U>
double PlacedTree<U>::locate(Placer& placer, const RowReader& reader, const std::byte* row, U* to,
                             int64_t stride) const {
  if (is_exact() && !job_.embedding().place) {
    const U* const values = placer.read<U>(reader, row);
    for (int64_t i = 0; i < this->dimensions; ++i) to[i * stride] = values[i];
    return 0;
  }
  const auto [point, slack] = placer.place(reader, row);
  for (int64_t i = 0; i < this->dimensions; ++i)
    to[i * stride] = static_cast<U>((point[i] * this->frame->scale) - this->centre[i]);
  return slack;
}

template <class U>
TreeBounds PlacedTree<U>::bounds() const {
  const Embedding& embedding = job_.embedding();
  const double scale = this->frame->scale;
  const double axes = real_of(this->dimensions);
  const bool gives_bits = is_exact() && embedding.kernel != Embedding::Kernel::kOther;
  // The kernel's own sums differ from its distances only by the root, unless they are tiny.
  const double rounding = 1 + ((gives_bits ? 2 : axes + 16) * kEpsilon<U>);
  const double low = (gives_bits ? 1 : embedding.low) / rounding;
  const double high = (gives_bits ? 1 : embedding.high) * rounding;
  double slack = (scale * (embedding.slack + this->frame->slack)) +
                 (length_at(least_trusted(job_)) / low) + (axes * kTinyNorm<U>);
  if (gives_bits) slack += (embedding.high - 1) * std::sqrt(kLeastExact<U>);
  for (int64_t axis = 0; embedding.place && axis < this->dimensions; ++axis)
    slack += 2 * kEpsilon<double> * std::abs(this->centre[axis]);
  return {low, high, slack, std::min(kHugeNorm<U>, scale * (longest_trusted(job_) / high / 4)),
          gives_bits};
}

template <class U>
double PlacedTree<U>::locate_query(Placer& placer, const TreeBounds& bounds, const std::byte* row,
                                   U* to, int64_t stride) const {
  double slack = this->frame->scale * locate(placer, job_.queries, row, to, stride);
  double size = 0;
  for (int64_t axis = 0; axis < this->dimensions; ++axis) size += std::abs(to[axis * stride]);
  // Only a query in the outer half of a period is near a point across its ends. Any other such pair
  // is so far apart that a relative error covers it.
  for (size_t axis = 0; axis < job_.embedding().periods.size(); ++axis) {
    if (std::abs(to[axis * stride] + this->centre[axis]) > period(axis) / 5)
      slack += 8 * kEpsilon<U> * period(axis);
  }
  slack = 1.01 * (slack + bounds.slack + (is_exact() ? 0 : 4 * kEpsilon<U> * size));
  return size < kHugeNorm<U> && slack < bounds.safe && this->count != 0 ? slack : HUGE_VAL;
}

// Squares of the points' differences must neither overflow nor underflow.
template <class U>
void PlacedTree<U>::choose_frame(Placer placer) {
  const double spread = placer.find_centre(cloud_, this->centre);
  const int exponent = spread > 0 ? std::clamp(std::ilogb(spread), -1000, 1000) : 0;
  const bool is_moderate = std::abs(exponent) <= (sizeof(U) == 4 ? 24 : 200);
  const Embedding& embedding = job_.embedding();
  const bool keeps_rows = (!embedding.place || embedding.kernel != Embedding::Kernel::kOther) &&
                          (sizeof(U) == 8) == job_.is_double();
  const double scale = is_moderate ? 1 : std::ldexp(1.0, -exponent);
  *this->frame = {scale, 0, keeps_rows && is_moderate, 0};
  for (double& middle : std::span(this->centre, this->dimensions))
    middle = keeps_rows || !std::isfinite(middle * scale) ? 0 : middle * scale;
}

template <class U>
void PlacedTree<U>::build(std::byte* spare, const Crew& crew) {
  Arena arena(crew.scratch);
  choose_frame({job_, arena});
  const int64_t width = this->dimensions + 1;
  const int64_t rows = cloud_.columns.count;
  const Source points = points_of(job_.search, cloud_);
  const auto features_of = [&](int64_t row) {
    return points.at(cloud_.columns.first + row, 0).data;
  };
  const auto record_of = [&](int64_t row) { return reinterpret_cast<U*>(spare) + (row * width); };
  const bool is_direct = is_exact() && !job_.embedding().place && job_.points.is_direct(points);
  std::atomic<bool> has_strays = false;
  std::atomic<double> slack = 0;
  crew.share<Placer>(job_, {rows, kRowsInTask}, [&](Placer& placer, Range piece) {
    double most = 0;
    // Stays 0 unless a coordinate is not finite.
    U probe = 0;
    for (int64_t row = piece.first; row < piece.end(); ++row) {
      U* const record = record_of(row);
      const auto* values = reinterpret_cast<const U*>(features_of(row));
      if (!is_direct) {
        most = std::max(most, locate(placer, job_.points, features_of(row), record, 1));
        values = record;
      }
      U sum = 0;
      for (int64_t i = 0; i < width - 1; ++i) sum += (record[i] = values[i]) * 0;
      probe += sum;
      record[width - 1] = std::bit_cast<U>(static_cast<typename Tree<U>::Word>(row));
    }
    if (probe != 0) has_strays = true;
    for (double seen = slack; seen < most && !slack.compare_exchange_weak(seen, most);) {
    }
    note_work(0, piece.count * width);
  });
  int64_t kept = has_strays ? 0 : rows;
  for (int64_t row = kept; row < rows; ++row) {
    if (are_finite(record_of(row), this->dimensions))
      std::memmove(record_of(kept++), record_of(row), width * sizeof(U));
  }
  this->frame->slack = slack;
  this->frame->count = kept;
  const auto are_same = [&](int64_t a, int64_t b) {
    return job_.points.are_same(features_of(a), features_of(b));
  };
  this->split(record_of(0), crew.workers, rank_loop<U>(job_.target), std::cref(are_same));
}

// The order only makes a search quicker, so it is enough to compare where the two ends lie.
template <class U>
bool PlacedTree<U>::holds_the_queries() const {
  const auto is_query = [&](int64_t row) {
    const int64_t query = cloud_.positions.first - cloud_.rows_before + row;
    return cloud_.operand(Search::kQueries) + job_.search.query_offset(query) ==
           points_of(job_.search, cloud_).at(cloud_.columns.first + row, 0).data;
  };
  return this->count != 0 && this->count == cloud_.positions.count &&
         this->count == cloud_.columns.count && is_query(0) && is_query(this->count - 1);
}

template <class U>
void PlacedTree<U>::order_queries(uint64_t* order, const Crew& crew) {
  constexpr int64_t kTogether = Tree<U>::kTogether;
  this->load();
  const auto [first, total] = cloud_.positions;
  // A search for the nearest gains more from descending, which brings equal queries together.
  if (!job_.search.demand().seeks_nearest && holds_the_queries()) {
    const int64_t leaves = int64_t{1} << this->depth;
    for_each_piece(crew.workers, {leaves, kRowsInTask / kMostLeafPoints}, [&](Range piece) {
      for (int64_t leaf = leaves + piece.first; leaf < leaves + piece.end(); ++leaf) {
        const Range own = this->positions(leaf);
        for (int64_t at = own.first; at < own.end(); ++at)
          order[first + at] = (static_cast<uint64_t>(leaf) << kRowBits) + first -
                              cloud_.rows_before + this->row(at);
      }
      note_work(0, kRowsInTask);
    });
    return;
  }
  const std::byte* const queries = cloud_.operand(Search::kQueries);
  crew.share<Placer>(job_, {total, kRowsInTask}, [&](Placer& placer, Range piece) {
    U* const points = placer.template spare<U>();
    for (const Range some : piece.pieces(kTogether)) {
      const int64_t row = first + some.first - cloud_.rows_before;
      for (int64_t i = 0; i < some.count; ++i) {
        locate(placer, job_.queries, queries + job_.search.query_offset(row + i), points + i,
               kTogether);
      }
      // Idle places descend too, by whatever they hold.
      const std::array leaves = this->find_leaves(points);
      for (int64_t i = 0; i < some.count; ++i)
        order[first + some.first + i] = (static_cast<uint64_t>(leaves[i]) << kRowBits) + row + i;
      note_work(0, kTogether * this->dimensions);
    }
  });
  radix_sort(std::span(order + first, total), order + first + job_.clouds().positions(),
             this->depth, [](uint64_t place) { return place >> kRowBits; });
}

template class PlacedTree<float>;
template class PlacedTree<double>;

}  // namespace lanefold::detail::cpu
