#include "schedule/sampling.h"

#include "core/threads/run_context.h"
#include "schedule/backend.h"

namespace lanefold::detail {

void Sampling::find_clouds() {
  using enum SampleClouds::Operand;
  constexpr std::array<int, kOperands> kCoreAxes = {2, 0, 0, 0, 0, 1, 1};
  const Dims& shape = spec(kPoints).shape;
  clouds.is_packed = specs[kOffsets].has_value();
  clouds.points = shape.from_end(2);
  clouds.places = spec(kIndices).shape.from_end(1);
  const Dims batch = clouds.is_packed ? Dims{spec(kOffsets).count() - 1} : shape.without_last(2);
  for (int back = batch.size(); back > 0; --back) {
    Axes<kOperands>::Offsets strides{};
    for (int i = 0; i < kOperands; ++i)
      strides[i] = specs[i] ? broadcast_stride(spec(i), back + kCoreAxes[i]) : 0;
    clouds.axes.push(batch.from_end(back) + (clouds.is_packed ? 1 : 0), strides);
  }
}

OperandPointers Sampling::pointers(const RunArgs& args) const {
  OperandPointers data{};
  for (int i = 0; i < SampleClouds::kOperands; ++i) {
    if (!specs[i]) continue;
    data[i] =
        bytes_of(i < SampleClouds::kDistances ? args.inputs[places[i]] : args.outputs[places[i]]);
  }
  return data;
}

void Sampling::check_tables(const Backend& backend, const RunArgs& args) const {
  using enum SampleClouds::Operand;
  const std::string& op = search.op;
  const OperandPointers given = pointers(args);
  std::array<const std::byte*, kOperands> data{};
  std::array<std::vector<std::byte>, kOperands> copies;
  for (const auto table : {kLengths, kOffsets, kSampleOffsets, kStarts}) {
    if (!specs[table] || spec(table).count() == 0) continue;
    data[table] = backend.on_host(spec(table), given[table], args.options, copies[table]);
    if (data[table] == nullptr) return;
  }
  const auto entries = [&](SampleClouds::Operand table, std::string_view name) {
    return TableEntries{op, name, spec(table), data[table]};
  };
  if (specs[kLengths]) entries(kLengths, "lengths").check_lengths(clouds.points, "x");
  if (specs[kOffsets]) entries(kOffsets, "offsets").check_rising(clouds.points, "rows of x");
  if (specs[kSampleOffsets])
    entries(kSampleOffsets, "sample_offsets").check_rising(clouds.places, "samples in total");
  for (int64_t number = 0; number < clouds.count(); ++number) {
    const SampleCloud cloud = clouds.at(data.data(), number);
    const auto where = [&] { return clouds.count() > 1 ? join("cloud ", number) : "x"; };
    if (cloud.places > clouds.k)
      fail<ValueError>(op, "k must be at least the ", cloud.places, " samples of ", where(),
                       ", got ", clouds.k);
    if (clouds.is_packed && cloud.places > cloud.count)
      fail<ValueError>(op, "k must be from 0 to the ", cloud.count, " rows of ", where(), ", got ",
                       cloud.places);
    if (cloud.samples() > 0 && (cloud.start < 0 || cloud.start >= cloud.count)) {
      fail<ValueError>(op, "start must be one of the ", cloud.count, " rows of ", where(), ", got ",
                       specs[kStarts]
                           ? read_at<int64_t>(data[kStarts] + clouds.axes.offset(number, kStarts))
                           : clouds.start);
    }
    if (number % 4096 == 0) note_work(0, 65536);
  }
}

}  // namespace lanefold::detail
