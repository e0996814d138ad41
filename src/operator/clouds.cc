#include "operator/clouds.h"

#include "operator/built_in.h"

namespace lanefold::detail {

std::vector<InputSchema> with_clouds(std::vector<InputSchema> inputs) {
  for (const char* const name : {"lengths1", "lengths2"})
    inputs.push_back(typed(name, DType::kInt64, "", true));
  for (const char* const name : {"offsets1", "offsets2"})
    inputs.push_back(typed(name, DType::kInt64, "B", true));
  return inputs;
}

size_t first_table(const Call& call) {
  const std::vector<InputSchema>& inputs = call.schema->inputs;
  return std::ranges::find(inputs, "lengths1", &InputSchema::name) - inputs.begin();
}

void check_clouds(const Call& call, const Dims& batch) {
  using enum CloudTables::Table;
  const size_t first = first_table(call);
  const auto has = [&](size_t table) { return call.inputs[first + table].has_value(); };
  for (size_t i = 0; i < kCount; ++i) {
    if (!has(i)) continue;
    const Dims& shape = call.input(first + i).shape;
    const std::string& name = call.schema->inputs[first + i].name;
    const int core = i >= kOffsets1 ? 1 : 0;
    if (core == 1 && (shape.empty() || shape.from_end(1) == 0))
      fail<ValueError>(call.name, name,
                       " needs one row number more than there are clouds, got shape ", shape);
    if (broadcast_shapes(batch, shape.without_last(core)) != batch) {
      fail<ValueError>(call.name, name, " must have the batch's shape ", batch,
                       core == 1 ? " and one more axis" : "", ", got ", shape);
    }
  }
  if (has(kOffsets1) != has(kOffsets2))
    fail<ValueError>(call.name, "offsets are needed for both x1 and x2, or for neither");
  if (!has(kOffsets1)) return;
  if (has(kLengths1) || has(kLengths2))
    fail<ValueError>(
        call.name,
        "clouds come either padded, with lengths, or packed, with offsets, and it got both");
  const Dims& of_rows = call.input(first + kOffsets1).shape;
  const Dims& of_columns = call.input(first + kOffsets2).shape;
  if (of_rows.from_end(1) != of_columns.from_end(1))
    fail<ValueError>(call.name, "offsets1 and offsets2 must list as many clouds, got shapes ",
                     of_rows, " and ", of_columns);
}

}  // namespace lanefold::detail
