// The steps of sampling are the rows of a matrix of one column, so that slabs repeat their
// launches.
#include "backend/cuda/moves/compiled.h"
#include "backend/cuda/pairwise/launches.h"
#include "backend/cuda/search/scan.h"
#include "schedule/sampling.h"

namespace lanefold::detail::cuda {
namespace {

class SampleSteps {
 public:
  SampleSteps(const CudaBackend& backend, const Sampling& sampling, Slabs& slabs)
      : backend_(backend),
        sampling_(sampling),
        clouds_(sampling.clouds),
        args_(arguments(backend.machine().gpu.value())),
        points_(window_of(SampleClouds::kPoints)) {
    const auto keep = [&](DType dtype, const Dims& shape) {
      return slabs.keep(dtype, shape, Window::Role::kFixed);
    };
    const Dims& results = sampling.spec(SampleClouds::kIndices).shape;
    distances_ = keep(computed_, results);
    indices_ = keep(DType::kInt64, results);
    lists_ = keep(DType::kInt64, {clouds_.count(), sizeof(SampleCloud) / sizeof(int64_t)});
    keys_ = keep(computed_, {sampling.all_points()});
    bests_ = keep(computed_, {2, clouds_.count(), args_.splits, 2});
  }

  bool is_fused() const { return has_scan_kernels(sampling_.search); }
  bool is_one_launch() const { return is_fused() && args_.splits == 1; }

  void open(Script& script, const SearchSteps& steps) const {
    OpenSamples open{};
    open.rows = clouds_.count();
    open.clouds = clouds_;
    open.entries = indices_.spec.count();
    open.is_double = computed_ == DType::kFloat64;
    std::vector<Window> operands;
    operands.reserve(OpenSamples::kClouds + 1);
    for (int i = 0; i < SampleClouds::kDistances; ++i) operands.push_back(window_of(i));
    operands.insert(operands.end(), {distances_, indices_, lists_});
    script.add(backend_.step(
                   {"open_samples", slab_kernel<MoveKernel<OpenSamples>>, blocks_for(open)}, open),
               {}, operands);
    Window own;
    if (!is_fused()) {
      const Window rows = points_.with_axis(2);
      own = script.temporary(computed_, appended(rows.spec.shape.without_last(1), {1}));
      steps.distances(backend_, script, rows, rows, own);
    }
    launch(script, "farthest", lowering(), {-1, is_one_launch() ? clouds_.k + 1 : 1}, own);
  }

  void take_one(Script& script, const SearchSteps& steps) const {
    if (is_fused()) return launch(script, "farthest", lowering(), {0, 1});
    const Dims& shape = points_.spec.shape;
    const Window points = clouds_.is_packed ? points_.with_axis(2) : points_;
    const Dims batch = points.spec.shape.without_last(2);
    const Window samples =
        script.temporary(points.spec.dtype, appended(batch, {1, shape.from_end(1)}));
    const Window measured =
        script.temporary(computed_, appended(batch, {1, points.spec.shape.from_end(2)}));
    launch(script, "copy_sample", kernel_for<CopySampleKernel>(computed_), {0, 1}, samples);
    steps.distances(backend_, script, samples, points, measured);
    launch(script, "farthest", lowering(), {0, 1}, measured);
  }

  void close(Script& script, const SearchSteps& steps) const {
    steps.convert(script, distances_, window_of(SampleClouds::kDistances));
    steps.convert(script, indices_, window_of(SampleClouds::kIndices));
  }

 private:
  Window window_of(int operand) const {
    if (!sampling_.specs[operand]) return {};
    return {sampling_.spec(operand), Window::Role::kFixed,
            operand < SampleClouds::kDistances ? Window::Memory::kInput : Window::Memory::kOutput,
            sampling_.places[operand]};
  }

  const Kernel& lowering() const {
    return is_fused() ? sampling_.search.metric.fold->cuda->farthest
                      : kernel_for<LowerKeysKernel>(computed_);
  }

  FarthestArgs arguments(const Gpu& gpu) const {
    const TensorSpec& points = sampling_.spec(SampleClouds::kPoints);
    PairGeometry geometry;
    geometry.dtype = points.dtype;
    const auto stride = [&](int back) { return broadcast_stride(points, back); };
    for (int back = points.rank(); back > 2; --back)
      geometry.batch.push(points.shape.from_end(back), {stride(back), stride(back)});
    geometry.rows.push(clouds_.points, {stride(2), 0});
    geometry.columns.push(clouds_.points, {0, stride(2)});
    geometry.features.push(points.shape.from_end(1), {stride(1), stride(1)});
    auto args = args_for<FarthestArgs>(geometry, computed_, sampling_.search.metric);
    args.cloud_count = clouds_.count();
    args.places = clouds_.places;
    args.is_packed = clouds_.is_packed;
    args.holds_floats = kFloats.contains(points.dtype);
    args.element_bytes = static_cast<int>(size_of(points.dtype));
    // A launch for each step takes as long as one block does for this many values.
    constexpr int64_t kLaunchValues = 40000;
    const int64_t usual = sampling_.all_points() / clouds_.count();
    const int64_t wanted = std::min(usual / (int64_t{4} * kThreads),
                                    int64_t{4} * gpu.multiprocessors / clouds_.count());
    args.splits = usual * points.shape.from_end(1) > kLaunchValues
                      ? static_cast<int>(std::max<int64_t>(wanted, 1))
                      : 1;
    return args;
  }

  // `steps` count from the slab's row. `other` is where a sample is copied to, or its distances.
  void launch(Script& script, std::string_view name, const Kernel& kernel, Range steps,
              const Window& other = {}) const {
    backend_.require(kernel);
    const Launch launch{name, kernel, args_.cloud_count * args_.splits};
    const auto run = [launch, steps, given = args_](const RunArgs& at) {
      FarthestArgs args = given;
      args.data[kRowData] = args.data[kColumnData] = bytes_of(at.inputs[0]);
      args.data[kPairData] = args.data[kRowGradient] = bytes_of(at.outputs[0]);
      args.clouds = static_cast<const SampleCloud*>(at.inputs[1]);
      args.keys = at.outputs[1];
      args.bests = at.outputs[2];
      args.distances = at.outputs[3];
      args.indices = static_cast<int64_t*>(at.outputs[4]);
      args.first_step = at.first_row + steps.first;
      args.end_step = at.first_row + steps.end();
      launch(&args, at.options.stream);
    };
    script.add(planned({{{}, {}, 1, {launch.summary()}}}, run), {points_, lists_},
               {other, keys_, bests_, distances_, indices_});
  }

  const CudaBackend& backend_;
  const Sampling& sampling_;
  const SampleClouds& clouds_;
  DType computed_ = compute_dtype(sampling_.search.dtype);
  FarthestArgs args_;
  Window points_;
  Window distances_;
  Window indices_;
  Window lists_;
  Window keys_;
  Window bests_;
};

}  // namespace

Planned CudaBackend::sample(const Sampling& sampling, const SearchSteps& steps) const {
  require_method(sampling.search.method);
  const auto slabs = std::make_shared<Slabs>(sampling.search.metric.name,
                                             Dims{std::max<int64_t>(sampling.clouds.k, 1), 1});
  if (sampling.clouds.count() != 0) {
    const SampleSteps sampler(*this, sampling, *slabs);
    slabs->once([&](Script& script) { sampler.open(script, steps); });
    if (!sampler.is_one_launch())
      slabs->each({1, 1}, [&](Script& script) { sampler.take_one(script, steps); });
    slabs->once([&](Script& script) { sampler.close(script, steps); });
  }
  PlanSummary summary = slabs->summary();
  summary.method = "brute";
  return planned({std::move(summary), slabs->workspace_bytes(), sampling.pairs()},
                 [this, sampling, slabs](const RunArgs& args) {
                   sampling.check_tables(*this, args);
                   slabs->run(args);
                 });
}

}  // namespace lanefold::detail::cuda
