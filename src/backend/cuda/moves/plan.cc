#include "backend/cuda/backend.h"
#include "backend/cuda/moves/compiled.h"

namespace lanefold::detail::cuda {
namespace {

template <class RowMove>
Launch launch_of(const RowMove& move) {
  return {RowMove::kName, slab_kernel<MoveKernel<RowMove>>, blocks_for(move)};
}
Launch launch_of(const RunningTotals& /*move*/) {
  return {"running_totals", slab_kernel<RunningTotalsKernel>, 1};
}
Launch launch_of(const SelectNearest& move) {
  return {"select",
          move.is_double ? slab_kernel<SelectKernel<double>> : slab_kernel<SelectKernel<float>>,
          move.rows};
}

}  // namespace

Planned CudaBackend::add_to_points(const AddToPoints& move) const {
  using Phase = ScatterSums::Phase;
  require(slab_kernel<ScatterKernel>);
  const auto launches = [move](Arena& arena, auto launch) {
    const int64_t values = move.rows * move.features;
    ScatterSums args{move, Phase::kClear, nullptr, power_of_two_from(2 * move.rows), nullptr};
    args.leaders = arena.take<uint32_t>(args.slots);
    args.sums = arena.take<ScatterSums::Sum>(values);
    for (const std::string_view name :
         {"clear_sums", "measure_terms", "add_terms", "add_to_points"}) {
      launch(Launch{name, slab_kernel<ScatterKernel>, ceil_div(values, kThreads)}, args);
      args.phase = static_cast<Phase>(static_cast<int>(args.phase) + 1);
    }
  };
  return plan_launches({}, launches, operand_pointers<>);
}

Planned CudaBackend::constants(std::vector<std::byte> bytes) const {
  require(slab_kernel<MoveKernel<WriteWords>>);
  return planned({}, [bytes = std::move(bytes)](const RunArgs& args) {
    constexpr int64_t kWord = sizeof(uint32_t);
    for (int64_t done = 0, all = std::ssize(bytes) / kWord; done < all; done += WriteWords::kMost) {
      WriteWords piece{static_cast<uint32_t*>(args.outputs[0]) + done,
                       std::min(all - done, WriteWords::kMost)};
      std::memcpy(piece.words, &bytes[done * kWord], piece.count * kWord);
      Launch{"write_words", slab_kernel<MoveKernel<WriteWords>>, 1}(&piece, args.options.stream);
    }
  });
}

Planned CudaBackend::move(const Move& move) const {
  // A single pair cannot collide with another, and its row may be too long for the sums' scratch.
  if (const auto* const adding = std::get_if<AddToPoints>(&move);
      adding != nullptr && adding->rows > 1 && adding->features > 0)
    return add_to_points(*adding);
  return std::visit([&](const auto& chosen) { return step(launch_of(chosen), chosen); }, move);
}

}  // namespace lanefold::detail::cuda
