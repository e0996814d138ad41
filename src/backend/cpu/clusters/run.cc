#include "backend/cpu/clusters/run.h"

#include "backend/cpu/clusters/point_set.h"

namespace lanefold::detail::cpu {
namespace {

template <class T>
int64_t first_not_finite(const ClusterRun& run, const ConstView& points) {
  const MatrixReader reader = run.reader_of(points);
  const int64_t features = run.features();
  std::atomic<int64_t> first = INT64_MAX;
  run.in_pieces(points.spec.shape[0], 4 + features, [&](Range rows) {
    std::vector<T> buffer(features);
    for (int64_t row = rows.first; row < rows.end(); ++row) {
      if (are_finite(reader.read(row, buffer.data()), features)) continue;
      for (int64_t seen = first; row < seen && !first.compare_exchange_weak(seen, row);) {
      }
    }
  });
  return first;
}

int64_t first_not_finite(const spatial::SparseRows& rows) {
  const auto found =
      std::ranges::find_if_not(rows.values, [](double value) { return std::isfinite(value); });
  if (found == rows.values.end()) return INT64_MAX;
  return std::ranges::upper_bound(rows.starts, found - rows.values.begin()) - rows.starts.begin() -
         1;
}

}  // namespace

std::byte* ClusterRun::output(size_t index, int64_t row, int64_t column) const {
  const Dims& strides = outputs[index].value().byte_strides;
  return bytes_of(args.outputs[index]) + (row != 0 ? row * strides[0] : 0) +
         (column != 0 ? column * strides[1] : 0);
}

void ClusterRun::store(const void* values, int64_t count, std::byte* to, int64_t stride) const {
  Codec(search.dtype, compute_dtype(search.dtype), backend.machine().target)
      .store(bytes_of(values), 0, {to, 0, stride}, 1, count);
}

std::vector<double> ClusterRun::weights(double least) const {
  if (!inputs.back()) return {};
  const ConstView given = input(inputs.size() - 1);
  std::vector<double> values(rows());
  for (int64_t i = 0; i < rows(); ++i) {
    values[i] = read_at<double>(bytes_of(given.data) + (i * given.spec.byte_strides[0]));
    if (!(std::isfinite(values[i]) && values[i] >= least))
      fail<ValueError>(search.op, "weights[", i, "] must be finite",
                       least == 0 ? " and 0 or more" : "", ", got ", values[i]);
  }
  return values;
}

MatrixReader ClusterRun::reader_of(const ConstView& points) const {
  Search reading = search;
  reading.specs[Search::kPoints] = points.spec;
  return {{reading, Search::kPoints, backend.machine().target},
          bytes_of(points.data),
          points.spec.byte_strides[0]};
}

void ClusterRun::require_finite(std::string_view name, const ConstView& points) const {
  const int64_t row = search.sparse[0]                  ? first_not_finite(*search.sparse[0])
                      : search.dtype == DType::kFloat64 ? first_not_finite<double>(*this, points)
                                                        : first_not_finite<float>(*this, points);
  if (row != INT64_MAX) fail<ValueError>(search.op, "row ", row, " of ", name, " is not finite");
}

Planned CpuBackend::cluster(const Clustering& clustering) const {
  const auto* const means = std::get_if<KmeansJob>(&clustering.job);
  const TensorSpec& columns = clustering.inputs[means != nullptr ? 1 : 0].value();
  // The plan of a like search describes the call, and refuses a method that cannot serve.
  const Planned first =
      search(usual_search(clustering.search, clustering.points(), columns), *clustering.steps);
  const int64_t passes = means != nullptr ? saturating_add(means->iterations, 1) : 2;
  return planned({first->summary(), 0, saturating_mul(first->pairs(), passes)},
                 [this, clustering](const RunArgs& args) {
                   const ClusterRun run{clustering, *this, args};
                   if (run.rows() == 0) return;
                   run.require_finite("x", run.input(0));
                   std::visit([&](const auto& job) { run_clustering(run, job); }, run.job);
                 });
}

}  // namespace lanefold::detail::cpu
