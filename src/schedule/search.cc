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

Search::Pointers Search::pointers(const RunArgs& args) const {
  Pointers data{};
  for (size_t i = 0; i < args.inputs.size(); ++i) data[i] = bytes_of(args.inputs[i]);
  const size_t first = keeps == Keeps::kCounts ? kStarts : kDistances;
  for (size_t i = 0; i < args.outputs.size(); ++i) data[first + i] = bytes_of(args.outputs[i]);
  for (size_t i = 0; i < data.size(); ++i) data[i] = specs[i] ? data[i] : nullptr;
  return data;
}

std::array<bool, Search::kOperands> Search::tables() const {
  std::array<bool, kOperands> found{};
  for (const Operand operand : {kLengths1, kLengths2, kOffsets1, kOffsets2})
    found[operand] = has(operand);
  found[kStarts] = keeps == Keeps::kListed;
  return found;
}

void Search::check_tables(const Pointers& data) const {
  const auto table = [&](int operand, std::string_view name) {
    return Table{op, name, specs[operand].value(), data[operand]};
  };
  if (has(kLengths1)) table(kLengths1, "lengths1").check_lengths(shape.from_end(2), "x1");
  if (has(kLengths2)) table(kLengths2, "lengths2").check_lengths(shape.from_end(1), "x2");
  if (has(kOffsets1)) {
    table(kOffsets1, "offsets1").check_rising(shape.from_end(2), " rows of x1");
    table(kOffsets2, "offsets2").check_rising(shape.from_end(1), " rows of x2");
  }
  if (keeps == Keeps::kListed)
    table(kStarts, "starts").check_rising(spec(kIndices).count(), " pairs in total");
}

}  // namespace lanefold::detail
