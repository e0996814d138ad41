// Each point's nearest centre, as `knn` gives it, through the steps of k-means.
//
// A point keeps bounds on its true distances: from above to its own centre, and from below to a few
// rivals and to all the rest. A centre's move loosens them by its length. Quick sums tighten those
// that no longer decide. A point that is then in doubt only because of the centres that moved most
// is screened against those, and only the others are searched for among all. If the centres are
// few, quick sums to all of them come before that search, which then has only the near ties.
#pragma once

#include "backend/cpu/clusters/run.h"

namespace lanefold::detail::cpu {

template <class T>
class Assignment {
 public:
  Assignment(const ClusterRun& run, int64_t centres);

  /// `stored` are the centres in the call's dtype, and `values` the same as dense rows of T.
  /// `moves` bound how far each has gone since the last call, and are empty in the first.
  void update(const ConstView& stored, const T* values, std::span<const double> moves);

  std::vector<int32_t> labels;

 private:
  struct Rival {
    double low;
    int32_t centre;
  };
  struct Bounds {
    double high;
    double rest;
  };
  enum class Doubt : uint8_t { kNone, kMovers, kAll };

  bool screens() const {
    return !scans() && centres_ >= 128 && features_ > 16 &&
           features_ <= spatial::kMostCodedFeatures;
  }
  bool scans() const { return scan_cycles_ < 700; }
  void keep(Query& query);
  double low_of(double distance) const;
  bool is_listed(int64_t point, int32_t centre) const;
  Doubt loosen(int64_t point);
  Doubt settle(int64_t point, T* buffer);
  void scan_centres(Range points, std::vector<Doubt>& doubts);
  void screen_movers(const ConstView& stored, std::vector<Doubt>& doubts);
  T squares_to(const T* point, int32_t centre) const;
  Bounds bounds_of(T squares) const;

  const ClusterRun& run_;
  MatrixReader points_;
  ScreenLoops<T> loops_;
  int64_t centres_;
  int64_t features_;
  /// For one point to meet all centres.
  int64_t scan_cycles_;
  int64_t width_;
  /// How many of the centres that moved most are measured one by one, and how many are screened.
  int64_t measured_;
  int64_t screened_;
  /// The relative and the absolute error of a distance, with room for that of `knn` itself.
  double error_;
  double slack_;
  std::vector<Bounds> bounds_;
  /// [point][width]
  std::vector<Rival> rivals_;

  // The rest describes the current step.
  const T* values_ = nullptr;
  std::span<const double> moves_;
  /// From the longest move to the shortest.
  std::vector<int32_t> movers_;
};

}  // namespace lanefold::detail::cpu
