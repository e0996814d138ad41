#include "backend/cpu/pairwise/job.h"

#include <cmath>

#include "core/threads/run_context.h"

namespace lanefold::detail::cpu {
namespace {

constexpr int64_t kMostLiftedFeatures = int64_t{1} << 28;

template <class T>
class TinyScan {
 public:
  TinyScan(const DistanceJob& job, const PairPointers& data) : job_(job), data_(data) {}

  /// The largest magnitude of both inputs, or 0 if they are not all tiny.
  T largest() {
    const int64_t features = job_.geometry.features.size();
    for (const PairOperand operand : {kRowData, kColumnData}) {
      if (!take(data_, operand, {0, 1}, Range{0, features}.piece(0, 16))) return 0;
    }
    // Zeros are common, and not worth a pass over all the points.
    if (largest_ == 0) return 0;
    for (int64_t batch = 0; batch < job_.geometry.batch.size(); ++batch) {
      const PairPointers data = moved_along(job_.geometry.batch, data_, batch);
      if (!take_all(data, kRowData) || !take_all(data, kColumnData)) return 0;
    }
    return largest_;
  }

 private:
  // From here down, a sum of squares is too small to be trusted even with kMostLiftedFeatures.
  static constexpr T kTiny = static_cast<T>(sizeof(T) == 4 ? 0x1p-56 : 0x1p-490);
  static constexpr int64_t kPiece = 1024;

  bool take_all(const PairPointers& data, PairOperand operand) {
    const Range rows{0, job_.points_of(operand).size()};
    const Range features{0, job_.geometry.features.size()};
    const int64_t height = std::max<int64_t>(kPiece / features.count, 1);
    for (const Range strip : rows.pieces(height)) {
      for (const Range some : features.pieces(kPiece)) {
        note_work(0, kPiece);
        if (!take(data, operand, strip, some)) return false;
      }
    }
    return true;
  }

  bool take(const PairPointers& data, PairOperand operand, Range rows, Range features) {
    T values[kPiece];
    job_.input<T>(data, operand).load(rows, features, {values, features.count});
    // As integers, magnitudes keep their order and NaN is the largest.
    auto largest = std::bit_cast<SignedBits<T>>(largest_);
    for (int64_t i = 0; i < rows.count * features.count; ++i)
      largest = std::max(largest, std::bit_cast<SignedBits<T>>(std::abs(values[i])));
    largest_ = std::bit_cast<T>(largest);
    return largest_ < kTiny;
  }

  const DistanceJob& job_;
  const PairPointers& data_;
  T largest_ = 0;
};

}  // namespace

std::optional<DistanceJob> with_lifted_points(const DistanceJob& job, const PairPointers& data) {
  const int64_t features = job.geometry.features.size();
  if (features == 0 || features > kMostLiftedFeatures) return std::nullopt;
  const double largest = job.is_double() ? TinyScan<double>(job, data).largest()
                                         : TinyScan<float>(job, data).largest();
  if (largest == 0) return std::nullopt;
  DistanceJob lifted = job;
  lifted.lift = -std::ilogb(largest);
  for (const PairOperand operand : {kRowData, kColumnData})
    lifted.codecs[operand].scale_loads(job.scaler, lifted.lift);
  return lifted;
}

}  // namespace lanefold::detail::cpu
