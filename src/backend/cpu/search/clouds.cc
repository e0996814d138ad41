#include "backend/cpu/search/clouds.h"

#include "schedule/geometry.h"

namespace lanefold::detail::cpu {
namespace {

// How many axes each operand has after its batch axes. Compressed rows have no batch.
constexpr std::array<int, Search::kOperands> kCoreAxes = {2, 2, 0, 0, 1, 1, kMaxRank, 2, 2};

}  // namespace

CloudGeometry::CloudGeometry(const Search& search)
    : columns(search.shape.from_end(1)),
      point_stride(broadcast_stride(search.spec(Search::kPoints), 2)),
      feature_stride(broadcast_stride(search.spec(Search::kPoints), 1)) {
  const Dims& shape = search.shape;
  const bool is_packed = search.has(Search::kOffsets1);
  const Dims numbers = TensorSpec(DType::kUInt8, shape.without_last(1)).byte_strides;
  for (int back = shape.size(); back >= 2; --back) {
    SearchAxes::Offsets strides{};
    for (size_t i = 0; i < kCoreAxes.size(); ++i) {
      const bool follows = back > 2 || (kCoreAxes[i] == 2 && i != Search::kPoints);
      if (const OptionalSpec& spec = search.specs[i]; spec && follows)
        strides[i] = broadcast_stride(*spec, back - 2 + kCoreAxes[i]);
    }
    strides[kRowNumber] = numbers.from_end(back - 1);
    const bool shares_points =
        !is_packed && strides[Search::kPoints] == 0 && strides[Search::kLengths2] == 0;
    (back == 2 || shares_points ? rows : batch).push(shape.from_end(back), strides);
  }
  if (!is_packed) return;
  segments = search.spec(Search::kOffsets1).shape.from_end(1) - 1;
  offset_strides = {search.spec(Search::kOffsets1).byte_strides.from_end(1),
                    search.spec(Search::kOffsets2).byte_strides.from_end(1)};
}

Cloud CloudGeometry::cloud(const Search::Pointers& data, int64_t number) const {
  const int64_t entry = number / segments;
  const SearchAxes::Offsets offsets = batch.at(entry);
  std::array<Range, 2> ranges = {Range{0, rows.size()}, Range{0, columns}};
  if (data[Search::kLengths2] != nullptr)
    ranges[1].count = read_at<int64_t>(data[Search::kLengths2] + offsets[Search::kLengths2]);
  for (size_t side = 0; data[Search::kOffsets1] != nullptr && side < 2; ++side) {
    const size_t table = Search::kOffsets1 + side;
    const std::byte* const at =
        data[table] + offsets[table] + (number % segments * offset_strides[side]);
    ranges[side].first = read_at<int64_t>(at);
    ranges[side].count = read_at<int64_t>(at + offset_strides[side]) - ranges[side].first;
  }
  return {
      .number = number,
      .offsets = offsets,
      .positions = {(entry * rows.size()) + ranges[0].first, ranges[0].count},
      .columns = ranges[1],
      .points_before = (entry * columns) + ranges[1].first,
      .points = {data[Search::kPoints] + offsets[Search::kPoints], point_stride, feature_stride}};
}

Cloud CloudGeometry::cloud_at(const Search::Pointers& data, int64_t position) const {
  const int64_t first = position / rows.size() * segments;
  const auto is_before = [&](int64_t i) {
    return cloud(data, first + i).positions.end() <= position;
  };
  return cloud(data, first + count_while(segments - 1, is_before));
}

RowReader::RowReader(const Search& search, Search::Operand operand, CpuTarget target)
    : codec_(Codec::converting(search.spec(operand).dtype, search.dtype, target)),
      features_(search.features()),
      stride_(features_ > 1 ? search.spec(operand).byte_strides.from_end(1) : codec_.size()) {}

bool RowReader::are_same(const std::byte* a, const std::byte* b) const {
  for (int64_t i = 0; i < features_; ++i) {
    if (std::memcmp(a + (i * stride_), b + (i * stride_), codec_.size()) != 0) return false;
  }
  return true;
}

}  // namespace lanefold::detail::cpu
