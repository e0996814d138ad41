#include "backend/cuda/backend.h"
#include "backend/cuda/moves/compiled.h"

namespace lanefold::detail::cuda {
namespace {

const SlabKernels& kernels = compiled_slab_kernels;

Launch launch_of(const TriangleMove& move) {
  return {"triangle", kernels.triangle, blocks_for(move)};
}
Launch launch_of(const GatherPoints& move) {
  return {"gather_points", kernels.gather, blocks_for(move)};
}
Launch launch_of(const PackBits& move) {
  return {"pack_bits", kernels.pack_bits, blocks_for(move)};
}
Launch launch_of(const FindOwners& move) {
  return {"find_owners", kernels.find_owners, blocks_for(move)};
}
Launch launch_of(const FillDiagonal& move) {
  return {"fill_diagonal", kernels.fill_diagonal, blocks_for(move)};
}
Launch launch_of(const AddToPoints& move) {
  return {"add_to_point", kernels.add_to_point, blocks_for(move)};
}
Launch launch_of(const RunningTotals& /*move*/) {
  return {"running_totals", kernels.running_totals, 1};
}
Launch launch_of(const SelectNearest& move) {
  return {"select", move.is_double ? kernels.select_double : kernels.select_float, move.rows};
}

}  // namespace

Planned CudaBackend::add_to_points(const AddToPoints& move) const {
  using Phase = ScatterSums::Phase;
  require(kernels.scatter_sums);
  const auto launches = [move](Arena& arena, auto launch) {
    const int64_t values = move.rows * move.features;
    ScatterSums args{move, Phase::kClear, nullptr, power_of_two_from(2 * move.rows), nullptr};
    args.leaders = arena.take<uint32_t>(args.slots);
    args.sums = arena.take<ScatterSums::Sum>(values);
    for (const std::string_view name :
         {"clear_sums", "measure_terms", "add_terms", "add_to_points"}) {
      launch(Launch{name, kernels.scatter_sums, ceil_div(values, kThreads)}, args);
      args.phase = static_cast<Phase>(static_cast<int>(args.phase) + 1);
    }
  };
  return plan_aimed_launches({}, launches, [](auto& args, const RunArgs& run) { args.aim(run); });
}

Planned CudaBackend::constants(std::vector<std::byte> bytes) const {
  require(kernels.write_words);
  return planned({}, [bytes = std::move(bytes)](const RunArgs& args) {
    constexpr int64_t kWord = sizeof(uint32_t);
    for (int64_t done = 0, all = std::ssize(bytes) / kWord; done < all; done += WriteWords::kMost) {
      WriteWords piece{static_cast<uint32_t*>(args.outputs[0]) + done,
                       std::min(all - done, WriteWords::kMost)};
      std::memcpy(piece.words, &bytes[done * kWord], piece.count * kWord);
      Launch{"write_words", kernels.write_words, 1}(&piece, args.options.stream);
    }
  });
}

Planned CudaBackend::move(const Move& move) const {
  // A lone pair meets no other, and its row may be too long for the sums' scratch.
  if (const auto* const adding = std::get_if<AddToPoints>(&move);
      adding != nullptr && adding->rows > 1 && adding->features > 0)
    return add_to_points(*adding);
  return std::visit([&](const auto& chosen) { return step(launch_of(chosen), chosen); }, move);
}

}  // namespace lanefold::detail::cuda
