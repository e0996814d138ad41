#include "schedule/search.h"

#include "core/message.h"
#include "core/threads/run_context.h"
#include "schedule/row_moves.h"

namespace lanefold::detail {
namespace {

struct Table {
  std::string_view op;
  std::string_view name;
  const TensorSpec& spec;
  const std::byte* data;

  // Calls `problem(value, place along the last axis)`, which is empty for a good entry.
  void check(auto problem) const {
    Axes<1> entries;
    for (int axis = 0; axis < spec.rank(); ++axis)
      entries.push(spec.shape[axis], {spec.byte_strides[axis]});
    const int64_t length = spec.rank() > 0 ? spec.shape.from_end(1) : 1;
    for (int64_t i = 0, place = 0; i < entries.size();
         ++i, place = place + 1 < length ? place + 1 : 0) {
      if (i % 4096 == 0) note_work(0, 4096);
      const auto value = read_at<int64_t>(data + entries.offset(i, 0));
      if (const std::string found = problem(value, place); !found.empty())
        fail<ValueError>(op, name, subscripts(i), " must be ", found, ", got ", value);
    }
  }

  std::string subscripts(int64_t entry) const {
    std::string text;
    for (int back = 1; back <= spec.rank(); entry /= spec.shape.from_end(back++))
      text.insert(0, join("[", entry % spec.shape.from_end(back), "]"));
    return text;
  }

  void check_lengths(int64_t rows, std::string_view of) const {
    check([&](int64_t value, int64_t) {
      return value >= 0 && value <= rows ? "" : join("from 0 to the ", rows, " rows of ", of);
    });
  }

  void check_rising(int64_t end, std::string_view what) const {
    int64_t last = 0;
    check([&](int64_t value, int64_t place) -> std::string {
      const int64_t before = std::exchange(last, value);
      if (place == 0 && value != 0) return "0";
      if (place + 1 == spec.shape.from_end(1) && value != end) return join("the ", end, what);
      if (place == 0 || (value >= before && value <= end)) return "";
      return join("from the entry before it, ", before, ", to the ", end, what);
    });
  }
};

}  // namespace

void Search::find_clouds() {
  // The axes that each operand has after its batch axes. The starts of compressed rows have no
  // batch.
  constexpr std::array<int, kOperands> kCoreAxes = {2, 2, 0, 0, 1, 1, kMaxRank, 2, 2};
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
  for (int i = 0; i < kOperands; ++i) data[i] = has(i) ? data[i] : nullptr;
  return data;
}

void Search::check_tables(const OperandPointers& data) const {
  const auto table = [&](int operand, std::string_view name) {
    return Table{op, name, spec(operand), data[operand]};
  };
  if (has(kLengths1)) table(kLengths1, "lengths1").check_lengths(shape.from_end(2), "x1");
  if (has(kLengths2)) table(kLengths2, "lengths2").check_lengths(shape.from_end(1), "x2");
  if (has(kOffsets1)) {
    table(kOffsets1, "offsets1").check_rising(shape.from_end(2), " rows of x1");
    table(kOffsets2, "offsets2").check_rising(shape.from_end(1), " rows of x2");
  }
  if (has(kStarts))
    table(kStarts, "starts").check_rising(spec(kResults).count(), " pairs in total");
}

}  // namespace lanefold::detail
