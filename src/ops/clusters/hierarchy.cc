// A level is 1 over a distance. The hierarchy is built from the highest level down, so a cluster
// comes after those into which it splits, and the last one holds all points.
#include "ops/clusters/hierarchy.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/components.h"
#include "core/message.h"

namespace lanefold::detail {
namespace {

constexpr int32_t kNoCluster = -1;

struct Cluster {
  /// The level at which it splits or fades, and that at which it parts from its parent.
  double death;
  double birth = 0;
  int32_t parent = kNoCluster;
  int64_t size = 0;
  /// The part of that size that goes on in its children.
  int64_t in_children = 0;
  /// The sum of the levels at which its points leave it.
  double levels = 0;
};

class Hierarchy {
 public:
  Hierarchy(int64_t points, int64_t least_size)
      : point_clusters(points, kNoCluster),
        point_levels(points),
        least_size_(least_size),
        components_(points),
        sets_(points) {
    for (int32_t i = 0; i < points; ++i) sets_[i].next = i;
  }

  /// Adds all the edges of one level.
  void join(std::span<const int64_t> ends, double level) {
    parts_.clear();
    for (const int64_t end : ends) {
      const int32_t root = components_.root_of(static_cast<int32_t>(end));
      parts_.emplace_back(root, root);
    }
    for (size_t i = 0; i < parts_.size(); i += 2)
      components_.join(parts_[i].second, parts_[i + 1].second);
    for (auto& [whole, part] : parts_) whole = components_.root_of(part);
    std::ranges::sort(parts_);
    parts_.erase(std::ranges::unique(parts_).begin(), parts_.end());
    for (auto first = parts_.begin(); first != parts_.end();) {
      const auto end = std::find_if(first, parts_.end(),
                                    [&](const Part& part) { return part.first != first->first; });
      merge({first, end}, level);
      first = end;
    }
  }

  std::vector<Cluster> clusters;
  /// The cluster that each point leaves as noise, and the level at which it does.
  std::vector<int32_t> point_clusters;
  std::vector<double> point_levels;

 private:
  /// The roots of a set after a level's joins and before them.
  using Part = std::pair<int32_t, int32_t>;
  /// By point. The size and the cluster are those of a root's set. The points of a set that is
  /// too small to be a cluster form a ring.
  struct Set {
    int32_t size = 1;
    int32_t cluster = kNoCluster;
    int32_t next = 0;
  };

  void merge(std::span<const Part> parts, double level) {
    Set& whole = sets_[parts[0].first];
    int32_t size = 0;
    int64_t children = 0;
    int32_t number = kNoCluster;
    for (const auto& [unused, part] : parts) {
      size += sets_[part].size;
      children += sets_[part].cluster != kNoCluster ? 1 : 0;
      number = std::max(number, sets_[part].cluster);
    }
    whole.size = size;
    if (size < least_size_) {
      for (const auto& [unused, part] : parts.subspan(1)) std::swap(whole.next, sets_[part].next);
      return;
    }
    if (children != 1) {
      number = static_cast<int32_t>(clusters.size());
      clusters.push_back({level});
    }
    for (const auto& [unused, part] : parts) adopt(part, number, level);
    Cluster& cluster = clusters[number];
    cluster.levels += level * static_cast<double>(size - std::exchange(cluster.size, size));
    whole.cluster = number;
  }

  void adopt(int32_t part, int32_t number, double level) {
    const int32_t own = sets_[part].cluster;
    if (own != kNoCluster && own != number) {
      clusters[own].parent = number;
      clusters[own].birth = level;
      clusters[number].in_children += clusters[own].size;
    }
    for (int32_t point = part; own == kNoCluster && point_clusters[point] == kNoCluster;
         point = sets_[point].next) {
      point_clusters[point] = number;
      point_levels[point] = level;
    }
  }

  int64_t least_size_;
  Components components_;
  std::vector<Set> sets_;
  std::vector<Part> parts_;
};

// Marks the candidates. Of a candidate and one inside it, the outer one counts.
std::vector<bool> candidates_in(const std::vector<Cluster>& clusters,
                                const ClusterSelection& selection) {
  std::vector<bool> is_candidate(clusters.size());
  // Children add up in any order, so the sums are wide enough for that to matter only in a tie.
  std::vector<long double> of_children(clusters.size());
  for (size_t i = 0; i < clusters.size(); ++i) {
    const Cluster& cluster = clusters[i];
    const bool is_root = cluster.parent == kNoCluster;
    const double stability = cluster.levels - (cluster.birth * static_cast<double>(cluster.size));
    const bool is_stable = !(static_cast<double>(of_children[i]) > stability) &&
                           (is_root ? cluster.in_children : cluster.size) <= selection.most_size;
    is_candidate[i] = selection.takes_leaves ? cluster.in_children == 0 && !is_root
                                             : is_stable && (!is_root || selection.allows_single);
    if (!is_root) of_children[cluster.parent] += is_stable ? stability : of_children[i];
  }
  for (size_t i = 0; i + 1 < clusters.size(); ++i) {
    const auto parent = static_cast<size_t>(clusters[i].parent);
    if (is_candidate[i] && 1 / clusters[i].birth < selection.epsilon &&
        (parent + 1 < clusters.size() || selection.allows_single))
      is_candidate[parent] = true;
  }
  return is_candidate;
}

}  // namespace

void select_clusters(std::span<const double> distances, std::span<const int64_t> edges,
                     const ClusterSelection& selection, std::span<int64_t> labels,
                     std::span<double> probabilities) {
  const int64_t points = std::ssize(labels);
  const auto is_point = [&](int64_t end) { return end >= 0 && end < points; };
  if (std::ssize(distances) != points - 1 || edges.size() != 2 * distances.size() ||
      probabilities.size() != labels.size() || points > INT32_MAX || selection.least_size < 2 ||
      !std::ranges::all_of(edges, is_point))
    fail<ValueError>("HDBSCAN", "the edges must be a tree over its ", points, " points");
  Hierarchy hierarchy(points, selection.least_size);
  for (size_t first = 0, end = 1; first < distances.size(); first = end++) {
    while (end < distances.size() && distances[end] == distances[first]) ++end;
    hierarchy.join(edges.subspan(2 * first, 2 * (end - first)),
                   distances[first] > 0 ? 1 / distances[first] : HUGE_VAL);
  }
  const std::vector<Cluster>& clusters = hierarchy.clusters;
  const std::vector<bool> is_candidate = candidates_in(clusters, selection);
  std::vector<int32_t> selected(clusters.size());
  for (auto i = static_cast<int32_t>(clusters.size()) - 1; i >= 0; --i) {
    const int32_t above =
        clusters[i].parent != kNoCluster ? selected[clusters[i].parent] : kNoCluster;
    selected[i] = above == kNoCluster && is_candidate[i] ? i : above;
  }
  std::vector<int64_t> numbers(clusters.size(), -1);
  for (int64_t point = 0, count = 0; point < points; ++point) {
    const int32_t own = hierarchy.point_clusters[point];
    const int32_t number = own != kNoCluster ? selected[own] : kNoCluster;
    const double level = hierarchy.point_levels[point];
    labels[point] = -1;
    probabilities[point] = 0;
    if (number == kNoCluster) continue;
    const Cluster& cluster = clusters[number];
    // A single cluster would hold every point, so it keeps only those that stay to its end.
    if (cluster.parent == kNoCluster &&
        level < (selection.epsilon != 0 ? 1 / selection.epsilon : cluster.death))
      continue;
    if (numbers[number] < 0) numbers[number] = count++;
    labels[point] = numbers[number];
    probabilities[point] = level >= cluster.death ? 1 : level / cluster.death;
  }
}

}  // namespace lanefold::detail
