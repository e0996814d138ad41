#include "backend/cpu/pair_list/cells.h"

#include "backend/cpu/codec.h"
#include "core/threads/run_context.h"

namespace lanefold::detail::cpu {
namespace {

using spatial::CellVector;
using spatial::PeriodicCloud;

PeriodicCloud cloud_at(std::string_view op, const PairList& list, const RunArgs& args,
                       int64_t number) {
  const TensorSpec& cell = list.inputs[PairList::kCell].value();
  const int64_t features = list.features();
  const bool is_box = cell.rank() == 1 || (cell.rank() == 2 && cell.shape[0] != features);
  const int axes = is_box ? 1 : 2;
  const std::byte* const entries =
      bytes_of(args.inputs[PairList::kCell]) + (number * broadcast_stride(cell, axes + 1));
  const auto name = [&] { return cell.rank() > axes ? join("cell[", number, "]") : "cell"; };
  const auto is_periodic = [&](int64_t axis) {
    const OptionalSpec& flags = list.inputs[PairList::kPeriodic];
    return !flags || read_at<uint8_t>(bytes_of(args.inputs[PairList::kPeriodic]) +
                                      (number * broadcast_stride(*flags, 2)) +
                                      (axis * broadcast_stride(*flags, 1))) != 0;
  };

  PeriodicCloud cloud{list.rows(), {}, {}};
  std::array<CellVector, spatial::kMostCellFeatures> vectors{};
  size_t count = 0;
  for (int axis = 0; axis < features; ++axis) {
    CellVector vector{};
    for (int i = 0; i < features; ++i) {
      if (is_box && i != axis) continue;
      vector[i] = read_at<double>(entries + (is_box ? 0 : axis * broadcast_stride(cell, 2)) +
                                  (i * broadcast_stride(cell, 1)));
      if (!std::isfinite(vector[i]))
        fail<ValueError>(op, name(), " must be finite, got ", vector[i]);
    }
    if (!is_periodic(axis)) continue;
    cloud.axes[count] = axis;
    vectors[count++] = vector;
  }
  const auto lattice = spatial::Lattice::of(std::span(vectors).first(count));
  if (!lattice)
    fail<ValueError>(op, name(), " has no volume: its periodic vectors must be independent");
  cloud.lattice = *lattice;
  if (const OptionalSpec& offsets = list.inputs[PairList::kOffsets]) {
    const int64_t stride = offsets->byte_strides[0];
    const std::byte* const start = bytes_of(args.inputs[PairList::kOffsets]) + (number * stride);
    cloud.points = read_at<int64_t>(start + stride) - read_at<int64_t>(start);
  }
  return cloud;
}

int64_t whole(double count) { return count < 0x1p62 ? static_cast<int64_t>(count) : INT64_MAX; }

}  // namespace

std::vector<double> read_points(const PairList& list, const RunArgs& args, CpuTarget target) {
  const TensorSpec& spec = list.points();
  const int64_t width = list.features();
  std::vector<double> points(spec.count());
  const Source from{bytes_of(args.inputs[PairList::kPoints]), spec.byte_strides[0],
                    spec.byte_strides[1]};
  const Codec codec = Codec::converting(spec.dtype, DType::kFloat64, target);
  const Range rows{0, width != 0 ? list.rows() : 0};
  for (const auto [first, count] : rows.pieces(1 + (4096 / (width + 1)))) {
    codec.load(from.at(first, 0), bytes_of(&points[first * width]), width * 8, count, width);
    note_work(0, count * width);
  }
  return points;
}

spatial::Images find_images(std::string_view op, const PairList& list, const RunArgs& args,
                            double reach, int64_t pair_bytes, const Backend& backend) {
  // For an image's own records, and its place in a tree.
  constexpr int64_t kImageBytes = 256;
  std::vector<double> points = read_points(list, args, backend.machine().target);
  const int64_t width = list.features();
  std::vector<PeriodicCloud> clouds;
  double images = 0;
  double pairs = 0;
  const double* point = points.data();
  for (int64_t number = 0; number < list.clouds(); ++number) {
    const PeriodicCloud& cloud = clouds.emplace_back(cloud_at(op, list, args, number));
    int64_t finite = 0;
    for (int64_t i = 0; i < cloud.points; ++i, point += width)
      finite += are_finite(point, width) ? 1 : 0;
    images += cloud.images_within(reach);
    if (cloud.lattice.count == width && finite != 0)
      pairs += std::max(cloud.least_pairs(finite, reach), 0.0);
    note_work(0, 1024 + cloud.points);
  }
  backend.require_room(whole(list.half ? pairs / 2 : pairs), pair_bytes, "at least");
  if (!(images < real_of(KeptPairs::kMostColumns) / 32 &&
        backend.has_room(whole(images) * kImageBytes)))
    fail<MemoryError>(op, "r reaches about ", whole(images),
                      " images of the points in this cell, which cannot fit");
  return {std::move(points), width, clouds, reach};
}

}  // namespace lanefold::detail::cpu
