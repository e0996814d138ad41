#include "backend/cpu/fold/tree/survey.h"

#include "backend/cpu/fold/tree/sieve.h"

namespace lanefold::detail::cpu {
namespace {

using graph::FoldCode;
using graph::kColumnSide;
using graph::kRowSide;

// The middle of some values, and the width of most of them. What is not finite is left out.
template <class T>
std::pair<double, double> middle_and_spread(const T* values, int64_t count) {
  std::array<T, kSumBlock> finite{};
  const auto end = std::copy_if(values, values + count, finite.begin(),
                                [](T value) { return std::isfinite(value); });
  const int64_t kept = end - finite.begin();
  if (kept == 0) return {0, 0};
  std::sort(finite.begin(), end);
  const double most = double{finite[kept - 1 - (kept / 8)]} - finite[kept / 8];
  return {finite[kept / 2], most > 0 ? most / 0.75 : double{finite[kept - 1]} - finite[0]};
}

// Both are the first value if none is finite.
template <class T>
std::array<T, 2> finite_ends(const T* values, int64_t count) {
  std::array<T, 2> ends{INFINITY, -INFINITY};
  for (const T value : std::span(values, count)) {
    if (std::isfinite(value)) ends = {std::min(ends[0], value), std::max(ends[1], value)};
  }
  return ends[0] <= ends[1] ? ends : std::array{values[0], values[0]};
}

template <class T>
class Surveyor {
 public:
  Surveyor(const FoldJob& job, Arena& arena)
      : job_(job),
        bounds_(job.skipping->bounds),
        sieve_(job, arena),
        group_(arena.take<T>(2 * (sieve_.column_values + 1) * kGroup)),
        axes_(arena.take<Measured>(std::ssize(bounds_.axes[0]) + std::ssize(bounds_.axes[1]))) {}

  Survey survey(const Cloud& cloud) {
    const Range rows = job_.rows_of(cloud);
    columns_ = cloud.columns;
    sampled_ = std::min(columns_.count, std::clamp<int64_t>(columns_.count / 64, kSumBlock, 16384));
    sieve_.chunk.open_cloud(cloud);
    sampled_rows_ = std::min(rows.count, sieve_.width);
    sieve_.open_rows(sample(rows, sampled_rows_, {0, sampled_rows_}, 0.75));
    std::fill_n(sieve_.chunk.part(FoldCode::kSelf), sieve_.width, -1);
    for_each_block([&](int64_t count) {
      std::fill_n(sieve_.chunk.places(), count, 0);
      sieve_.fold(count, true);
    });
    sieve_.raise_limits(sampled_, 0);

    Survey found{};
    open_block(0);
    for (const graph::Side side : {kRowSide, kColumnSide}) found.frames[side] = frame_of(side);
    int64_t kept = 0;
    for_each_block([&](int64_t count) { kept += count_kept(count); });
    found.kept_by_row = real_of(kept) / real_of(sampled_ * std::min(sampled_rows_, kTestedRows));
    // If rows lie as the columns do, a chunk adds its own width to a row's reach along each axis.
    const double axes = std::max(static_cast<double>(found.frames[kRowSide].count), 1.0);
    const double own = 0.85 * std::pow(real_of(sieve_.width) / real_of(rows.count), 1 / axes);
    found.kept_by_chunk =
        std::min(std::pow(std::pow(found.kept_by_row, 1 / axes) + own, axes), 1.0);
    return found;
  }

 private:
  static constexpr int64_t kTestedRows = 8;
  struct Measured {
    Survey::Axis axis;
    /// The width of most points along it.
    double spread;
  };

  // Some of `total` points that are spread evenly, as any block of them is. The sides differ in
  // `phase`, since a row's own column would hide what the others give.
  Points sample(Range all, int64_t total, Range some, double phase) {
    for (int64_t i = 0; i < some.count; ++i) {
      const double place = phase + (real_of(some.first + i) * 0.6180339887498949);
      const auto number = static_cast<int64_t>((place - std::floor(place)) * real_of(all.count));
      chosen_[i] = static_cast<int32_t>(all.first + (total == all.count ? some.first + i : number));
    }
    return {{0, some.count}, chosen_.data()};
  }

  int64_t open_block(int64_t first) {
    const Range block = Range{0, sampled_}.piece(first, kSumBlock);
    sieve_.chunk.open_columns(sample(columns_, sampled_, block, 0.1));
    return block.count;
  }

  void for_each_block(auto visit) {
    for (int64_t first = 0; first < sampled_; first += kSumBlock) visit(open_block(first));
  }

  // The least gap along a pair of axes alone at which no pair matters, as a power of two.
  double reach_of(size_t axis, double middle, double spread) {
    const int64_t count = std::min(sampled_, kSumBlock);
    for (int64_t k = 0; k < sieve_.column_values; ++k) {
      const std::array ends = finite_ends(sieve_.chunk.column_value(k), count);
      for (int end = 0; end < 2; ++end)
        std::fill_n(group_ + (((2 * k) + end) * kGroup), kGroup, ends[end]);
    }
    const auto gap = [&](int64_t i) {
      return std::ldexp(1.0, std::ilogb(spread) + 4 - static_cast<int>(kGroup - i));
    };
    T* const own = group_ + (2 * kGroup * bounds_.axes[kColumnSide][axis]);
    for (int64_t i = 0; i < kGroup; ++i) own[i] = own[kGroup + i] = static_cast<T>(middle + gap(i));
    // One row's limits, since the least of all would be those of an outlier.
    std::array<int, kTestedRows> firsts{};
    const int64_t rows = std::min(sampled_rows_, kTestedRows);
    for (int64_t lane = 0; lane < rows; ++lane) {
      for (int64_t k = 0; k < sieve_.row_values; ++k) {
        const T* const values = sieve_.chunk.part(FoldCode::kRow) + (k * sieve_.width);
        std::ranges::copy(finite_ends(values, sampled_rows_), sieve_.box + (2 * k));
      }
      sieve_.take_limits_of(lane);
      std::fill_n(sieve_.box + (2 * bounds_.axes[kRowSide][axis]), 2, static_cast<T>(middle));
      firsts[lane] = std::countr_one(sieve_.wanted_boxes(group_));
    }
    std::nth_element(firsts.begin(), firsts.begin() + (rows / 2), firsts.begin() + rows);
    return firsts[rows / 2] == kGroup ? HUGE_VAL : gap(firsts[rows / 2]);
  }

  // The rows' frame comes first, and paired axes of the columns copy its scales.
  Survey::Frame frame_of(graph::Side side) {
    const std::vector<int>& values = bounds_.axes[side];
    const std::span axes(axes_ + (side == kRowSide ? 0 : bounds_.axes[0].size()), values.size());
    for (size_t i = 0; i < values.size(); ++i) {
      const auto measure = [&](graph::Side of) {
        const int value = bounds_.axes[of][i];
        return of == kRowSide
                   ? middle_and_spread(sieve_.chunk.part(FoldCode::kRow) + (value * sieve_.width),
                                       sampled_rows_)
                   : middle_and_spread(sieve_.chunk.column_value(value),
                                       std::min(sampled_, kGroup));
      };
      if (bounds_.are_paired && side == kColumnSide) {
        axes[i] = axes_[i];
        axes[i].axis.value = values[i];
        continue;
      }
      auto [middle, spread] = measure(side);
      if (bounds_.are_paired) spread = std::max(spread, measure(kColumnSide).second);
      const bool varies = spread > 1e-300 && spread < 1e300;
      const double reach = varies && bounds_.are_paired ? reach_of(i, middle, spread) : HUGE_VAL;
      axes[i] = {{values[i], middle, 1 / reach}, varies ? spread : 0};
    }
    return chosen_of(axes);
  }

  // An axis along which nothing fades has the scale 0.
  static Survey::Frame chosen_of(std::span<const Measured> axes) {
    double most_reaches = 0;
    double widest = 0;
    for (const auto& [axis, spread] : axes) {
      most_reaches = std::max(most_reaches, spread * axis.scale);
      widest = std::max(widest, spread);
    }
    Survey::Frame frame{};
    for (auto [axis, spread] : axes) {
      const bool counts =
          most_reaches > 0 ? spread * axis.scale >= std::min(most_reaches / 4, 1.0) : spread > 0;
      if (most_reaches == 0) axis.scale = 1 / widest;
      if (counts && frame.count < Survey::kMostAxes) frame.axes[frame.count++] = axis;
    }
    return frame;
  }

  int64_t count_kept(int64_t count) {
    int64_t kept = 0;
    for (int64_t first = 0; first < count; first += kGroup) {
      for (int64_t k = 0; k < sieve_.column_values; ++k)
        std::copy_n(sieve_.chunk.column_value(k) + first, kGroup, group_ + (k * kGroup));
      const uint32_t present = ~0U >> std::max<int64_t>(first + kGroup - count, 0);
      for (int64_t lane = 0; lane < std::min(sampled_rows_, kTestedRows); ++lane) {
        sieve_.aim_at(lane);
        sieve_.take_limits_of(lane);
        kept += std::popcount(sieve_.wanted_columns(group_) & present);
      }
    }
    return kept;
  }

  const FoldJob& job_;
  const graph::FoldBounds& bounds_;
  Sieve<T> sieve_;
  T* group_;
  /// Those of the rows, and then those of the columns.
  Measured* axes_;
  Range columns_{0, 0};
  int64_t sampled_ = 0;
  int64_t sampled_rows_ = 0;
  std::array<int32_t, kSumBlock> chosen_{};
};

}  // namespace

template <class T>
Survey survey_of(const FoldJob& job, const Cloud& cloud, std::byte* scratch) {
  Arena arena(scratch);
  return Surveyor<T>(job, arena).survey(cloud);
}

template <class T>
int64_t survey_bytes(const FoldJob& job) {
  return bytes_taken_by<Surveyor<T>>(job);
}

template Survey survey_of<float>(const FoldJob&, const Cloud&, std::byte*);
template Survey survey_of<double>(const FoldJob&, const Cloud&, std::byte*);
template int64_t survey_bytes<float>(const FoldJob&);
template int64_t survey_bytes<double>(const FoldJob&);

}  // namespace lanefold::detail::cpu
