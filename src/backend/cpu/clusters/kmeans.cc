// Lloyd's iteration. A centre's points are summed in float64, in pieces that follow from the labels
// alone, so the threads change no bit.
#include <numeric>

#include "backend/cpu/clusters/assignment.h"

namespace lanefold::detail::cpu {
namespace {

template <class T>
class Lloyd {
 public:
  explicit Lloyd(const ClusterRun& run)
      : run_(run),
        count_(run.input(1).spec.shape[0]),
        features_(run.features()),
        weights_(run.weights(0)),
        points_(run.reader_of(run.input(0))),
        stored_(run.search.dtype, {count_, features_}),
        values_(count_ * features_),
        assignment_(run, count_),
        members_(run.rows(), -1),
        moves_(count_) {
    const MatrixReader given = run.reader_of(run.input(1));
    std::vector<T> buffer(features_);
    for (int64_t centre = 0; centre < count_; ++centre)
      place(centre, given.read(centre, buffer.data()));
  }

  void run(const KmeansJob& job) {
    const double enough = job.tolerance > 0 ? job.tolerance * mean_variance() : 0;
    assignment_.update(stored_, values_.data(), {});
    int64_t steps = 0;
    while (steps < job.iterations) {
      ++steps;
      const double squares = move_centres();
      if (std::ranges::count(moves_, 0.0) == count_) break;
      assignment_.update(stored_, values_.data(), moves_);
      if (job.tolerance > 0 && squares <= enough) break;
    }
    const std::vector<double> squares = squared_distances();
    double inertia = 0;
    double lost = 0;
    for (int64_t row = 0; row < run_.rows(); ++row) {
      if (weight_of(row) != 0) add_compensated(inertia, lost, weight_of(row) * squares[row]);
      write_at(run_.output(1, row), int64_t{assignment_.labels[row]});
    }
    for (int64_t centre = 0; centre < count_ && features_ != 0; ++centre)
      run_.store(values_of(centre), features_, run_.output(0, centre),
                 run_.outputs[0].value().byte_strides[1]);
    write_at(run_.output(2), std::isfinite(inertia) ? inertia + lost : inertia);
    write_at(run_.output(3), steps);
  }

 private:
  /// Some of one centre's points, as places in their sorted list.
  struct Piece {
    int32_t centre;
    Range places;
  };

  double weight_of(int64_t row) const { return weights_.empty() ? 1 : weights_[row]; }
  T* values_of(int64_t centre) { return values_.data() + (centre * features_); }

  // Rounds to the call's dtype, so that labels are those of the centres that are returned.
  void place(int64_t centre, const T* values) {
    if (features_ == 0) return;
    run_.store(values, features_, stored_reader_.address_of(centre), size_of(run_.search.dtype));
    const T* const rounded = stored_reader_.read(centre, values_of(centre));
    if (rounded != values_of(centre)) std::copy_n(rounded, features_, values_of(centre));
  }

  // Several sums at once fill the vector units.
  double squares_between(const T* a, const T* b) const {
    constexpr int64_t kSums = 8;
    std::array<double, kSums> sums{};
    const auto add = [&](int64_t sum, int64_t i) {
      sums[sum] += (double{a[i]} - b[i]) * (double{a[i]} - b[i]);
    };
    int64_t i = 0;
    for (; i + kSums <= features_; i += kSums) {
      for (int64_t j = 0; j < kSums; ++j) add(j, i + j);
    }
    for (; i < features_; ++i) add(0, i);
    return std::accumulate(sums.begin(), sums.end(), 0.0);
  }

  // From each point to its own centre, or to `other`.
  std::vector<double> squared_distances(const T* other = nullptr) {
    std::vector<double> squares(run_.rows());
    run_.in_pieces(run_.rows(), 8 + features_, [&](Range rows) {
      std::vector<T> buffer(features_);
      for (int64_t row = rows.first; row < rows.end(); ++row)
        squares[row] =
            squares_between(points_.read(row, buffer.data()),
                            other != nullptr ? other : values_of(assignment_.labels[row]));
    });
    return squares;
  }

  double mean_variance() {
    std::vector<int32_t> all(run_.rows());
    std::iota(all.begin(), all.end(), 0);
    std::vector<T> mean(features_);
    find_means(all, {{0, {0, run_.rows()}}}, false, [&](int32_t /*centre*/, const T* found) {
      std::copy_n(found, features_, mean.data());
    });
    const std::vector<double> squares = squared_distances(mean.data());
    return std::accumulate(squares.begin(), squares.end(), 0.0) /
           (real_of(run_.rows()) * real_of(std::max<int64_t>(features_, 1)));
  }

  // Four rows at a time, so that a sum need not wait for the last row's.
  void add_up(int32_t first, std::span<const int32_t> rows, bool is_weighted, T* buffers,
              double* __restrict sums) const {
    constexpr size_t kAhead = 8;
    const int64_t fetched = std::min<int64_t>(features_ * sizeof(T), 8 * kCacheLine);
    const T* const origin = points_.read(first, buffers + (4 * features_));
    for (size_t at = 0; at < rows.size(); at += 4) {
      std::array<const T*, 4> points = {origin, origin, origin, origin};
      std::array<double, 4> weights{};
      for (size_t i = 0; i < 4 && at + i < rows.size(); ++i) {
        const std::byte* const ahead =
            points_.address_of(rows[std::min(at + i + kAhead, rows.size() - 1)]);
        for (int64_t line = 0; line < fetched; line += kCacheLine) __builtin_prefetch(ahead + line);
        points[i] = points_.read(rows[at + i], buffers + (i * features_));
        weights[i] = is_weighted ? weight_of(rows[at + i]) : 1;
      }
      for (int64_t k = 0; k < features_; ++k) {
        const auto term = [&](size_t i) { return weights[i] * (double{points[i][k]} - origin[k]); };
        sums[k] += (term(0) + term(1)) + (term(2) + term(3));
      }
      sums[features_] += (weights[0] + weights[1]) + (weights[2] + weights[3]);
    }
  }

  // Sums are taken from a centre's first point, so that equal points are their own mean.
  void find_means(const std::vector<int32_t>& sorted, const std::vector<Piece>& wholes,
                  bool is_weighted, auto take) const {
    constexpr int64_t kPiece = 1024;
    std::vector<std::pair<int32_t, Range>> pieces;
    for (const auto& [centre, places] : wholes) {
      for (const Range some : places.pieces(kPiece))
        pieces.emplace_back(sorted[places.first], some);
    }
    // Each piece's sums end with its weight.
    const int64_t width = features_ + 1;
    std::vector<double> sums(pieces.size() * width);
    const int64_t cycles = std::ssize(sorted) / (std::ssize(pieces) + 1) * (8 + features_);
    run_.in_pieces(std::ssize(pieces), 1 + cycles, [&](Range some) {
      std::vector<T> buffers(5 * features_);
      for (int64_t piece = some.first; piece < some.end(); ++piece) {
        const auto& [first, places] = pieces[piece];
        add_up(first, std::span(sorted).subspan(places.first, places.count), is_weighted,
               buffers.data(), &sums[piece * width]);
      }
    });
    std::vector<T> mean(features_);
    for (double* next = sums.data(); const auto& [centre, places] : wholes) {
      double* const total = std::exchange(next, next + width);
      for (int64_t done = kPiece; done < places.count; done += kPiece, next += width)
        std::transform(total, total + width, next, total, std::plus());
      const T* const origin = points_.read(sorted[places.first], mean.data());
      for (int64_t i = 0; i < features_; ++i) {
        mean[i] = static_cast<T>(origin[i] + (total[i] / total[features_]));
        if (!std::isfinite(mean[i]))
          fail<ValueError>(run_.search.op, "the points are so large that their sums overflow");
      }
      take(centre, mean.data());
    }
  }

  // Each empty centre takes one of the points that are farthest from their own.
  void fill_empty(std::vector<int32_t>& members, std::vector<int64_t>& sizes) {
    const auto empty = std::ranges::count(sizes, 0);
    if (empty == 0) return;
    const std::vector<double> squares = squared_distances();
    std::vector<int32_t> far = places_where(
        run_.rows(), [&](int32_t row) { return members[row] >= 0 && squares[row] > 0; });
    const auto end = far.begin() + std::min(empty, std::ssize(far));
    std::ranges::partial_sort(far, end, {},
                              [&](int32_t row) { return std::pair(-squares[row], row); });
    const std::vector<int64_t> before = sizes;
    auto next = far.begin();
    for (int32_t centre = 0; centre < count_ && next != end; ++centre) {
      if (before[centre] != 0) continue;
      --sizes[std::exchange(members[*next++], centre)];
      ++sizes[centre];
    }
  }

  // Returns the sum of the squared moves.
  double move_centres() {
    std::vector<int32_t> members = assignment_.labels;
    std::vector<int64_t> sizes(count_);
    for (int64_t row = 0; row < run_.rows(); ++row) {
      if (weight_of(row) > 0)
        ++sizes[members[row]];
      else
        members[row] = -1;
    }
    fill_empty(members, sizes);
    std::vector<uint8_t> has_changed(count_);
    for (int64_t row = 0; row < run_.rows(); ++row) {
      if (members[row] == members_[row]) continue;
      has_changed[members[row]] = 1;
      if (members_[row] >= 0) has_changed[members_[row]] = 1;
    }
    members_ = std::move(members);
    std::vector<Piece> wholes;
    std::vector<int64_t> next(count_);
    int64_t total = 0;
    for (int32_t centre = 0; centre < count_; ++centre) {
      if (has_changed[centre] == 0 || sizes[centre] == 0) continue;
      wholes.push_back({centre, {next[centre] = total, sizes[centre]}});
      total += sizes[centre];
    }
    std::vector<int32_t> sorted(total);
    for (int32_t row = 0; row < run_.rows(); ++row) {
      if (members_[row] >= 0 && has_changed[members_[row]] != 0)
        sorted[next[members_[row]]++] = row;
    }
    std::ranges::fill(moves_, 0);
    double all_squares = 0;
    std::vector<T> before(features_);
    find_means(sorted, wholes, true, [&](int32_t centre, const T* mean) {
      std::copy_n(values_of(centre), features_, before.data());
      place(centre, mean);
      if (std::equal(before.begin(), before.end(), values_of(centre))) return;
      const double squares = squares_between(before.data(), values_of(centre));
      // The margins cover the rounding of this sum, its underflow, and that of the bounds.
      moves_[centre] = (std::sqrt(squares) * (1 + 0x1p-30)) + 0x1p-500;
      all_squares += squares;
    });
    return all_squares;
  }

  const ClusterRun& run_;
  int64_t count_;
  int64_t features_;
  std::vector<double> weights_;
  MatrixReader points_;
  /// The centres in the call's dtype, and the same values in the compute type.
  Tensor stored_;
  MatrixReader stored_reader_ = run_.reader_of(stored_);
  std::vector<T> values_;
  Assignment<T> assignment_;
  /// The centre whose mean each point is part of, or -1.
  std::vector<int32_t> members_;
  std::vector<double> moves_;
};

}  // namespace

void run_clustering(const ClusterRun& run, const KmeansJob& job) {
  run.require_finite("centres", run.input(1));
  if (run.search.dtype == DType::kFloat64)
    Lloyd<double>(run).run(job);
  else
    Lloyd<float>(run).run(job);
}

}  // namespace lanefold::detail::cpu
