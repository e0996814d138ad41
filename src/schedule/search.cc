#include "schedule/search.h"

namespace lanefold::detail {
void Search::find_clouds() {
  // The axes that each operand has after its batch axes. The starts of compressed rows have no
  // batch.
  constexpr std::array<int, kOperands> kCoreAxes = {2, 2, 0, 0, 1, 1, kMaxRank, 2, 2, 2};
  const Dims numbers = TensorSpec(DType::kUInt8, shape.without_last(1)).byte_strides;
  for (int back = shape.size(); back >= 2; --back) {
    OperandOffsets strides{};
    for (int i = 0; i < kOperands; ++i) {
      const bool follows = back > 2 || (kCoreAxes[i] == 2 && i != kPoints);
      if (has(i) && follows) strides[i] = broadcast_stride(spec(i), back - 2 + kCoreAxes[i]);
    }
    strides[kRowNumber] = numbers.from_end(back - 1);
    const bool shares_points = !has(kOffsets1) && strides[kPoints] == 0 && strides[kLengths2] == 0;
    (back == 2 || shares_points ? rows : clouds.batch).push(shape.from_end(back), strides);
  }
  clouds.rows = rows.size();
  clouds.columns = shape.from_end(1);
  if (has(kLengths2)) clouds.lengths = kLengths2;
  if (!has(kOffsets1)) return;
  clouds.offsets = kOffsets1;
  clouds.offset_strides = {last_stride(kOffsets1), last_stride(kOffsets2)};
  clouds.packed = spec(kOffsets1).shape.from_end(1) - 1;
}

OperandPointers Search::pointers(const RunArgs& args) const {
  OperandPointers data{};
  std::ranges::transform(args.inputs, data.begin(), bytes_of);
  std::ranges::transform(args.outputs, data.begin() + kResults, bytes_of);
  data[kRadii] = data[input_of(kRadii)];
  for (int i = 0; i < kOperands; ++i) data[i] = has(i) ? data[i] : nullptr;
  return data;
}

CloudTables Search::tables() const {
  return {shape, {specs[kLengths1], specs[kLengths2], specs[kOffsets1], specs[kOffsets2]}};
}

void Search::check_tables(const OperandPointers& data) const {
  if (has(kLengths1) || has(kLengths2) || has(kOffsets1))
    tables().check(op, {data[kLengths1], data[kLengths2], data[kOffsets1], data[kOffsets2]});
  for (const Operand operand : {kStarts, kRadii}) {
    if (has(operand)) check_table(operand, data[operand]);
  }
}

void Search::check_table(Operand operand, const std::byte* data) const {
  if (operand == kStarts) {
    const int64_t pairs = spec(kResults).count();
    return TableEntries{op, "starts", spec(kStarts), data}.check_rising(pairs, "pairs in total");
  }
  TensorSpec radii = spec(kRadii);
  radii.shape = radii.shape.without_last(1);
  TableEntries{op, "r", radii, data}.check_radii(metric.is_never_negative);
}

}  // namespace lanefold::detail
