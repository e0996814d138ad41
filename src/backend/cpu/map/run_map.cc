#include "backend/cpu/map/run_map.h"

#include <algorithm>

#include "backend/cpu/copy.h"
#include "core/memory/arena.h"

namespace lanefold::detail::cpu {
namespace {

bool works_in_place(const MapKernel& kernel, const MapArgs& args) {
  const auto* const inputs_end = args.data.begin() + kernel.inputs;
  return std::find_first_of(args.data.begin(), inputs_end, inputs_end,
                            args.data.begin() + kernel.operands) != inputs_end;
}

// Runs the columns from `first` on, too few for one step, through padded buffers: so a tail gets
// the very code that the body gets.
void run_narrow(const MapKernel& kernel, const Param* params, const MapArgs& args, int64_t first,
                Flagged& flagged) {
  constexpr int64_t kBufferBytes = 2048;
  alignas(kCacheLine) std::byte buffers[kMaxOperands][kBufferBytes];
  const int64_t width = args.length - first;
  const int widest = *std::max_element(kernel.element_bytes.begin(), kernel.element_bytes.end());
  const int64_t most_rows = args.rows == 1 || kernel.singles != 0
                                ? 1
                                : round_down(kBufferBytes / widest, kernel.step) / width;

  MapArgs padded{.data = {}, .pitch = {}, .rows = 1, .length = 0};
  for (int64_t row = 0; row < args.rows; row += most_rows) {
    const int64_t rows = std::min(most_rows, args.rows - row);
    const int64_t count = rows * width;
    padded.length = std::max<int64_t>(count, kernel.step);
    for (int i = 0; i < kernel.operands; ++i) padded.data[i] = buffers[i];
    for (int i = 0; i < kernel.inputs; ++i) {
      const int64_t size = kernel.element_bytes[i];
      copy_block(Source{args.data[i], args.pitch[i], kernel.stride(i)}.at(row, first),
                 {buffers[i], width * size, size}, rows, width, size);
      // Padding repeats a real element, so it raises no flag of its own.
      copy_strided(buffers[i], 0, buffers[i] + (count * size), size, padded.length - count, size);
    }
    Flagged here;
    kernel.loop(padded, params, here);
    if (here.any()) flagged.include({row, row + rows, first, args.length});
    for (int i = kernel.inputs; i < kernel.operands; ++i) {
      const int64_t size = kernel.element_bytes[i];
      copy_block({buffers[i], width * size, size},
                 Destination{args.data[i], args.pitch[i], size}.at(row, first), rows, width, size);
    }
  }
}

}  // namespace

Flagged run_map(const MapKernel& kernel, const Param* params, const MapArgs& args) {
  Flagged flagged;
  if (args.length < kernel.step) {
    if (args.length > 0) run_narrow(kernel, params, args, 0, flagged);
  } else if (const int64_t tail = args.length & (kernel.step - 1);
             tail != 0 && works_in_place(kernel, args)) {
    // The loop would redo some elements, and read its own results.
    MapArgs body = args;
    body.length -= tail;
    kernel.loop(body, params, flagged);
    run_narrow(kernel, params, args, body.length, flagged);
  } else {
    kernel.loop(args, params, flagged);
  }
  return flagged;
}

}  // namespace lanefold::detail::cpu
