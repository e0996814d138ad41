#include "schedule/pairs.h"

#include "schedule/row_moves.h"

namespace lanefold::detail {

Cloud Clouds::at(const OperandPointers& data, int64_t number) const {
  const int64_t entry = number / packed;
  Cloud cloud{number,          {0, rows}, {0, columns},   entry * rows,
              entry * columns, &data,     batch.at(entry)};
  if (lengths) cloud.columns.count = read_at<int64_t>(cloud.operand(*lengths));
  for (size_t side = 0; offsets && side < 2; ++side) {
    const int64_t stride = offset_strides[side];
    const std::byte* const start = cloud.operand(*offsets + side) + (number % packed * stride);
    const auto first = read_at<int64_t>(start);
    (side == 0 ? cloud.positions : cloud.columns) = {first,
                                                     read_at<int64_t>(start + stride) - first};
  }
  cloud.positions.first += cloud.rows_before;
  cloud.columns_before += cloud.columns.first;
  return cloud;
}

Cloud Clouds::holding(const OperandPointers& data, int64_t position) const {
  const int64_t first = position / rows * packed;
  const auto is_before = [&](int64_t i) { return at(data, first + i).positions.end() <= position; };
  return at(data, first + count_while(packed - 1, is_before));
}

}  // namespace lanefold::detail
