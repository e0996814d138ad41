// Each sample follows from the last, so threads take whole clouds. They share only the building of
// a large cloud's tree.
#include "backend/cpu/backend.h"
#include "backend/cpu/sampling/sampler.h"
#include "backend/cpu/search/choice.h"

namespace lanefold::detail::cpu {
namespace {

SamplingJob::Way way_for(const Sampling& sampling) {
  using enum SamplingJob::Way;
  const Search& search = sampling.search;
  if (search.method == SearchMethod::kTree) require_method(search);
  if (!search.embedding || search.features() == 0) return kLazy;
  if (search.method == SearchMethod::kTree) return kTree;
  const Embedding& embedding = *search.embedding;
  // A scan reads the whole cloud for each sample, so long rows must fit a core's cache.
  const bool is_light =
      embedding.dimensions <= 32 || sampling.clouds.points <= (1 << 19) / embedding.dimensions;
  const bool scans = embedding.kernel != Embedding::Kernel::kOther && !embedding.place && is_light;
  // Building a tree costs about as much as scanning the cloud for this many samples.
  const int64_t repaying_samples = scans ? 48 : 8;
  const bool repays = sampling.clouds.k >= repaying_samples && sampling.clouds.points > 256 &&
                      embedding.dimensions <= 8 && embedding.slack < HUGE_VAL &&
                      embedding.norm != Embedding::Norm::kInner;
  return search.method == SearchMethod::kAuto && repays ? kTree : scans ? kScan : kLazy;
}

template <class T>
class SamplingRun {
 public:
  SamplingRun(const SamplingJob& job, Arena& arena, const OperandPointers& data = {})
      : job_(job),
        clouds_(job.sampling.clouds),
        data_(data),
        buckets_(Sampler<T>::footprint(job)),
        reuses_(!clouds_.is_packed && clouds_.count() >= int64_t{2} * job.search.workers) {
    points_[Search::kPoints] = data[SampleClouds::kPoints];
    if (job.way == SamplingJob::Way::kTree) trees_ = Tree<T>::footprint(job.dimensions());
    const int64_t held = reuses_ ? job.search.workers : clouds_.count();
    const int64_t points = clouds_.points * (clouds_.is_packed ? 1 : held);
    tree_memory_ = arena.take<std::byte>(trees_.bytes(points, held));
    bucket_memory_ = arena.take<std::byte>(buckets_.bytes(points, held));
    const int64_t scratch = bytes_taken_by<Sampler<T>>(job);
    crew_ = {job.search.workers, arena.take<std::byte>(scratch * job.search.workers), scratch};
  }

  void run() const {
    const auto is_large = [&](const SampledCloud& cloud) {
      return !reuses_ && cloud.count > job_.sampling.all_points() / crew_.workers;
    };
    for (int64_t number = 0; number < clouds_.count() && !reuses_; ++number) {
      if (const SampledCloud cloud = cloud_at(number, 0); is_large(cloud)) build(cloud, crew_);
    }
    run_tasks(crew_.workers, clouds_.count(), [&](int worker, TaskQueue& queue) {
      const Crew alone = crew_.only(worker);
      for (int64_t number = 0; queue.take(number);) {
        const SampledCloud cloud = cloud_at(number, worker);
        if (!is_large(cloud)) {
          const RunContext::Inner inner;
          build(cloud, alone);
        }
        Arena arena(alone.scratch);
        Sampler<T>(job_, arena).sample(cloud);
      }
    });
  }

 private:
  SampledCloud cloud_at(int64_t number, int worker) const {
    const SampleCloud cloud = clouds_.at(data_.data(), number);
    const auto offsets = clouds_.axes.at(number);
    const int64_t slot = reuses_ ? worker : number;
    const int64_t before = clouds_.is_packed ? cloud.first : slot * clouds_.points;
    Cloud among{slot, {0, 0}, {cloud.first, cloud.count}, 0, before, &points_, {}};
    among.offsets[Search::kPoints] = offsets[SampleClouds::kPoints];
    const auto result = [&](int operand) { return data_[operand] + offsets[operand]; };
    return {cloud,
            among,
            tree_memory_,
            among.share(bucket_memory_, buckets_),
            {result(SampleClouds::kDistances), result(SampleClouds::kIndices)}};
  }

  void build(const SampledCloud& cloud, const Crew& crew) const {
    if (job_.way == SamplingJob::Way::kTree && cloud.samples() != 0)
      PlacedTree<T>(job_.search, cloud.among, cloud.tree).build(cloud.buckets, crew);
  }

  const SamplingJob& job_;
  const SampleClouds& clouds_;
  OperandPointers data_;
  /// As the search has them.
  OperandPointers points_{};
  spatial::Footprint trees_;
  spatial::Footprint buckets_;
  /// Whether each worker has memory for one cloud, which then stays in its caches.
  bool reuses_;
  std::byte* tree_memory_;
  std::byte* bucket_memory_;
  Crew crew_{};
};

template <class T>
Planned plan_sampling(SamplingJob job, const Backend& backend) {
  const Search& search = job.sampling.search;
  Outline outline{{.kernel = std::string(search.metric.name),
                   .tiles = {{"bucket", kBucketPoints}},
                   .threads = job.search.workers,
                   .evaluator = job.search.exact.summary.evaluator,
                   .method = job.way == SamplingJob::Way::kTree ? "tree" : "brute"},
                  bytes_taken_by<SamplingRun<T>>(job),
                  job.sampling.pairs()};
  return planned(std::move(outline), [job = std::move(job), &backend](const RunArgs& args) {
    job.sampling.check_tables(backend, args);
    Arena arena(args.workspace);
    SamplingRun<T>(job, arena, job.sampling.pointers(args)).run();
  });
}

}  // namespace

Planned CpuBackend::sample(const Sampling& sampling, const SearchSteps& steps) const {
  const Search& search = sampling.search;
  const SamplingJob::Way way = way_for(sampling);
  // Outside Way::kLazy the exact kernels take one sample at a time.
  Search blocks = search;
  if (way != SamplingJob::Way::kLazy) blocks.clouds.rows = 1;
  blocks.shape = {blocks.clouds.rows, std::min(kBucketPoints, sampling.clouds.points)};
  SearchJob job{.search = search,
                .target = machine_.target,
                .workers = workers_for(30 * real_of(sampling.all_points()), machine_),
                .exact = {blocks, steps, false, machine_}};
  const auto plan = search.dtype == DType::kFloat64 ? plan_sampling<double> : plan_sampling<float>;
  return plan({sampling, std::move(job), way}, *this);
}

}  // namespace lanefold::detail::cpu
