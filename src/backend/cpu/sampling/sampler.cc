#include "backend/cpu/sampling/sampler.h"

namespace lanefold::detail::cpu {
namespace {

using Way = SamplingJob::Way;

// A bucket is two leaves, so it is more than half full.
static_assert(kBucketPoints == 2 * kMostLeafPoints);

}  // namespace

template <class T>
Sampler<T>::Sampler(const SamplingJob& job, Arena& arena)
    : job_(job),
      loops_(bucket_loops<T>(
          job.way == Way::kLazy ? Embedding::Norm::kSum : job.search.embedding().norm,
          job.dimensions(), job.search.target)),
      exact_(job.search.exact, arena),
      row_buffer_(arena.take<T>(job.search.search.features())),
      point_(arena.take<T>(job.dimensions())),
      periods_(arena.take<T>(job.dimensions())) {
  if (job.way == Way::kTree) placer_.emplace(job.search, arena);
}

template <class T>
spatial::Footprint Sampler<T>::footprint(const SamplingJob& job) {
  constexpr int64_t kSize = sizeof(T);
  const int64_t entry = ((2 * job.dimensions()) + 4) * kSize;
  const int64_t point = (job.dimensions() + 2) * kSize;
  const int64_t stored = job.way == Way::kTree ? 2 : 1;
  const int levels = 2 + (ceil_log2(job.sampling.clouds.points) / 4);
  // Each cloud has up to two buckets more than its share, and each level a node more.
  return {(stored * point) + ceil_div(4 * entry, kBucketPoints) + 1,
          (2 * kBucketPoints * point) + (levels * kFanOut * entry) + (8 * kCacheLine)};
}

template <class T>
void Sampler<T>::lay_out(Arena& arena, int64_t count) {
  Buckets<T>& buckets = buckets_;
  const int64_t dimensions = buckets.dimensions = job_.dimensions();
  buckets.keys = arena.take<Key>(count * kBucketPoints);
  buckets.rows = arena.take<Key>(count * kBucketPoints);
  buckets.coordinates =
      bounds_.gives_bits ? arena.take<T>(count * kBucketPoints * dimensions) : nullptr;
  met_ = arena.take<int32_t>(count);
  std::fill_n(met_, count, 0);
  for (buckets.top = 0;; ++buckets.top, count = ceil_div(count, kFanOut)) {
    const int64_t room = round_up(count, kFanOut);
    auto& level = buckets.levels[buckets.top];
    level = {count, arena.take<Key>(room), arena.take<Key>(room), arena.take<T>(room),
             arena.take<T>(2 * dimensions * room)};
    std::fill(level.keys + count, level.keys + room, SampleKey<T>::kTaken);
    std::fill(level.rows + count, level.rows + room, -1);
    std::fill(level.reaches + count, level.reaches + room, -INFINITY);
    std::fill_n(level.boxes + (2 * dimensions * (room - kFanOut)), 2 * dimensions * kFanOut, 0);
    if (buckets.top > 0 && count == 1) return;
  }
}

// `point` is null if the row comes last.
template <class T>
void Sampler<T>::put(int64_t place, int64_t row, const T* point) {
  buckets_.keys[place] = row < 0 ? SampleKey<T>::kTaken
                                 : SampleKey<T>::initial(point != nullptr, row == cloud_->start);
  buckets_.rows[place] = static_cast<Key>(row);
  if (buckets_.coordinates == nullptr) return;
  const int64_t dimensions = buckets_.dimensions;
  T* const to = buckets_.coordinates + (round_down(place, kBucketPoints) * dimensions) +
                (place % kBucketPoints);
  for (int64_t axis = 0; axis < dimensions; ++axis)
    to[axis * kBucketPoints] = point != nullptr ? point[axis] : 0;
}

template <class T>
void Sampler<T>::pad(int64_t place) {
  for (; place % kBucketPoints != 0; ++place) put(place, -1, nullptr);
}

// Without a `box` the bucket's points may be anywhere.
template <class T>
void Sampler<T>::set_box(int64_t bucket, const T* box) {
  const int64_t corners = 2 * buckets_.dimensions;
  T* const to =
      buckets_.levels[0].boxes + (round_down(bucket, kFanOut) * corners) + (bucket % kFanOut);
  constexpr T kFar = std::numeric_limits<T>::max();
  for (int64_t i = 0; i < corners; ++i)
    to[i * kFanOut] = box != nullptr ? box[i] : i < buckets_.dimensions ? -kFar : kFar;
}

// Fills the first `count` buckets. `is_placed` is null if the tree holds every row.
template <class T>
void Sampler<T>::fill_from_tree(int64_t count, uint8_t* is_placed) {
  const PlacedTree<T>& tree = tree_.value();
  const int64_t features = job_.search.search.features();
  // A weight of 0 gives a finite point to a row that is not finite.
  const bool checks_rows = static_cast<bool>(job_.search.embedding().place);
  for (int64_t bucket = 0; bucket < count; ++bucket) {
    const Range positions = tree.positions(count + bucket);
    for (int64_t i = 0; i < positions.count; ++i) {
      const int64_t row = tree.row(positions.first + i);
      const bool counts =
          !checks_rows ||
          are_finite(job_.search.points.read(features_of(row), row_buffer_), features);
      put((bucket * kBucketPoints) + i, row, counts ? tree.record(positions.first + i) : nullptr);
      if (is_placed != nullptr) is_placed[row] = 1;
    }
    pad((bucket * kBucketPoints) + positions.count);
    set_box(bucket, tree.box(count + bucket));
    note_work(0, kBucketPoints * features);
  }
}

// The rows that no tree holds come after its own, in their order.
template <class T>
void Sampler<T>::fill() {
  Arena arena(cloud_->buckets);
  const int64_t placed = tree_ ? tree_->count : 0;
  const bool is_mixed = placed != 0 && placed < cloud_->count;
  auto* const is_placed = is_mixed ? arena.take<uint8_t>(cloud_->count) : nullptr;
  std::fill_n(is_placed, is_mixed ? cloud_->count : 0, 0);
  const int64_t in_tree = placed != 0 ? int64_t{1} << std::max(tree_.value().depth - 1, 0) : 0;
  lay_out(arena, in_tree + ceil_div(cloud_->count - placed, kBucketPoints));
  if (tree_) fill_from_tree(in_tree, is_placed);
  int64_t place = in_tree * kBucketPoints;
  const int64_t features = job_.search.search.features();
  for (int64_t row = 0; row < cloud_->count && placed < cloud_->count; ++row) {
    if (is_mixed && is_placed[row] != 0) continue;
    if (place % kBucketPoints == 0) {
      set_box(place / kBucketPoints, nullptr);
      note_work(0, kBucketPoints * features);
    }
    const T* const values = job_.search.points.read(features_of(row), row_buffer_);
    // Way::kLazy asks only of the rows that it would take.
    const bool counts = are_finite(values, features) && (!tree_ || has_own_distance(row));
    put(place++, row, counts ? values : nullptr);
  }
  pad(place);
}

template <class T>
void Sampler<T>::join_levels() {
  const int64_t corners = 2 * buckets_.dimensions;
  for (int level = 0; level <= buckets_.top; ++level) {
    const auto& own = buckets_.levels[level];
    for (int64_t entry = 0; entry < own.count; ++entry) {
      loops_.renew(buckets_, level, entry);
      for (int64_t i = 0; level > 0 && i < corners; ++i) {
        const auto& below = buckets_.levels[level - 1];
        const std::span parts(below.boxes + (((entry * corners) + i) * kFanOut),
                              std::min(kFanOut, below.count - (entry * kFanOut)));
        own.boxes[(round_down(entry, kFanOut) * corners) + (i * kFanOut) + (entry % kFanOut)] =
            i < buckets_.dimensions ? std::ranges::min(parts) : std::ranges::max(parts);
      }
    }
  }
}

template <class T>
std::byte* Sampler<T>::result_at(int output, int64_t place) const {
  const int64_t stride = job_.sampling.spec(output).byte_strides.from_end(1);
  return cloud_->results[output - SampleClouds::kDistances] +
         ((cloud_->first_place + place) * stride);
}

template <class T>
void Sampler<T>::measure(int64_t bucket, Range samples) {
  std::array<const std::byte*, kBucketPoints> columns{};
  std::array<Key*, kBucketPoints> keys{};
  size_t count = 0;
  for (int64_t i = bucket * kBucketPoints; i < (bucket + 1) * kBucketPoints; ++i) {
    if (buckets_.keys[i] <= SampleKey<T>::kLast) continue;
    keys[count] = &buckets_.keys[i];
    columns[count++] = features_of(buckets_.rows[i]);
  }
  const auto sample_at = [&](int64_t i) {
    const auto index = read_at<int64_t>(result_at(SampleClouds::kIndices, samples.first + i));
    return features_of(index - cloud_->first);
  };
  exact_.measure(samples.count, sample_at, {columns.data(), count},
                 [&](int64_t sample, Range some, const std::byte* found) {
                   const auto* const distances = reinterpret_cast<const T*>(found);
                   for (int64_t i = 0; i < some.count; ++i) {
                     Key& key = *keys[some.first + i];
                     key = SampleKey<T>::lowered(key, distances[i], samples.first + sample == 0);
                   }
                 });
}

// A row that has none, as a zero row under cosine, would as the start make every distance NaN.
template <class T>
bool Sampler<T>::has_own_distance(int64_t row) {
  if (job_.search.search.metric.formula == nullptr) return true;
  const std::byte* features = features_of(row);
  T own = 0;
  exact_.measure(
      1, [&](int64_t) { return features; }, {&features, 1},
      [&](int64_t, Range, const std::byte* found) { own = read_at<T>(found); });
  return !std::isnan(own);
}

template <class T>
void Sampler<T>::take_nearby() {
  const int64_t dimensions = buckets_.dimensions;
  const std::byte* const row = features_of(buckets_.best_row());
  double slack = is_spent_ ? HUGE_VAL : bounds_.slack;
  if (tree_ && !is_spent_)
    slack = tree_->locate_query(placer_.value(), bounds_, row, point_, 1);
  else if (!is_spent_)
    std::copy_n(job_.search.points.read(row, row_buffer_), dimensions, point_);
  if (slack == HUGE_VAL) std::fill_n(point_, dimensions, 0);
  loops_.take(buckets_, point_, static_cast<T>(slack));
}

template <class T>
void Sampler<T>::renew_above(int64_t bucket) const {
  for (int level = 0; level <= buckets_.top; ++level, bucket /= kFanOut)
    loops_.renew(buckets_, level, bucket);
}

// Keys only fall, so a best row whose bucket has met every sample is truly the best.
template <class T>
void Sampler<T>::catch_up() {
  while (buckets_.best_key() > SampleKey<T>::kLast) {
    const int64_t row = buckets_.best_row();
    const int64_t bucket = row / kBucketPoints;
    const int64_t met = std::exchange(met_[bucket], static_cast<int32_t>(taken_));
    if (met != taken_)
      measure(bucket, {met, taken_ - met});
    else if (has_own_distance(row))
      return;
    else
      buckets_.keys[row] = SampleKey<T>::kLast;
    renew_above(bucket);
  }
}

template <class T>
void Sampler<T>::write(int64_t place, T distance, int64_t index) const {
  write_at(result_at(SampleClouds::kIndices, place), index);
  std::byte* const to = result_at(SampleClouds::kDistances, place);
  if (size_of(job_.search.search.dtype) == 2)
    job_.search.result_codec.store(bytes_of(&distance), 0, {to, 0, 2}, 1, 1);
  else
    write_at(to, distance);
}

template <class T>
void Sampler<T>::sample(const SampledCloud& cloud) {
  cloud_ = &cloud;
  for (int64_t place = cloud.samples(); place < cloud.places; ++place) write(place, INFINITY, -1);
  if (cloud.samples() == 0) return;
  points_ = points_of(job_.search.search, cloud.among);
  // Without a tree every box is everywhere, so any bounds serve.
  bounds_ = {.safe = HUGE_VAL, .gives_bits = job_.way == Way::kScan};
  buckets_ = {};
  if (job_.way == Way::kTree) {
    tree_.emplace(job_.search, cloud.among, cloud.tree).load();
    bounds_ = tree_->bounds();
    const size_t periods = job_.search.embedding().periods.size();
    for (size_t axis = 0; axis < periods; ++axis) periods_[axis] = tree_->period(axis);
    buckets_.periods = periods != 0 ? periods_ : nullptr;
    bounds_.gives_bits = bounds_.gives_bits && periods == 0;
    if (!bounds_.gives_bits) {
      buckets_.length_at = [](const void* context, double distance) {
        return static_cast<const Sampler*>(context)->tree_.value().length_at(distance);
      };
    }
  }
  // The loops round a few more times on the way from a length to its square.
  buckets_.stretch = static_cast<T>((1 + (8 * std::numeric_limits<T>::epsilon())) / bounds_.low);
  buckets_.safe = static_cast<T>(bounds_.safe);
  if (bounds_.gives_bits) buckets_.kernel = job_.search.embedding().kernel;
  buckets_.context = this;
  buckets_.measure = [](void* context, int64_t bucket) {
    Sampler& self = *static_cast<Sampler*>(context);
    self.measure(bucket, {self.taken_ - 1, 1});
  };
  fill();
  join_levels();
  for (taken_ = 0; taken_ < cloud.samples();) {
    if (job_.way == Way::kLazy) catch_up();
    const int64_t row = buckets_.best_row();
    is_spent_ = buckets_.best_key() <= SampleKey<T>::kLast;
    write(taken_++, SampleKey<T>::distance(buckets_.best_key()), cloud.first + row);
    if (job_.way == Way::kLazy) {
      buckets_.keys[row] = SampleKey<T>::kTaken;
      renew_above(row / kBucketPoints);
    } else if (taken_ < cloud.samples()) {
      take_nearby();
    }
    note_work(cloud.count, 4096);
  }
}

template class Sampler<float>;
template class Sampler<double>;

}  // namespace lanefold::detail::cpu
