// Hands formulas that are made at run time to the schedules, in the form of compiled ones.
#include "backend/cpu/backend.h"
#include "backend/cpu/formulas/loops.h"
#include "backend/cpu/map/run_map.h"
#include "core/cache.h"

namespace lanefold::detail::cpu {
namespace {

template <class Kernel, class Generate, class Interpret>
std::shared_ptr<const Made<Kernel>> loop_for(const graph::Kernel& kernel, std::string key,
                                             DType computed, const Machine& machine,
                                             Generate generate, Interpret interpret) {
  key += {':', static_cast<char>(computed), static_cast<char>(machine.target),
          static_cast<char>(machine.generates_code)};
  return cached<Made<Kernel>>(key + graph::key_of(kernel.code), [&] {
    const Program program{graph::lower(kernel.code, computed == DType::kFloat64), kernel.inputs,
                          kernel.param_count, computed, machine.target};
    const auto generated = machine.generates_code ? generate(program) : std::nullopt;
    return std::make_shared<Made<Kernel>>(generated ? *generated : interpret(program));
  });
}

// The formula fills a small buffer, which the compiled reducer then folds.
struct MappedFold {
  static constexpr int64_t kBufferBytes = 8192;

  std::shared_ptr<const Made<MapKernel>> terms;
  ReduceKernel of_values;
  ReduceKernel kernel = of_values;

  static void run(const ReduceArgs& args, const Param* params, Context context) {
    const auto& self = *static_cast<const MappedFold*>(context);
    const MapKernel& map = self.terms->kernel;
    const int64_t step = self.kernel.step;
    const int64_t step_bytes = step * map.element_bytes[0];
    const auto is_dense = [&](const auto& pitches) {
      return std::all_of(pitches.begin(), pitches.begin() + map.inputs,
                         [&](int64_t pitch) { return pitch == step_bytes; });
    };
    // The formula runs along whichever of the two lies in one piece.
    const bool along_rows = is_dense(args.row_pitch);
    const int64_t room = kBufferBytes / step_bytes;
    const int64_t most_blocks =
        along_rows                   ? std::max<int64_t>(room / std::max<int64_t>(args.rows, 1), 1)
        : is_dense(args.block_pitch) ? std::min<int64_t>(args.blocks, room / 4)
                                     : 1;
    const int64_t most_rows = room / std::max<int64_t>(most_blocks, 1);

    alignas(kCacheLine) std::byte buffer[kBufferBytes];
    for (int64_t row = 0; row == 0 || row < args.rows; row += most_rows) {
      for (int64_t block = 0; block < args.blocks; block += most_blocks) {
        ReduceArgs fold = args;
        fold.rows = std::min(most_rows, args.rows - row);
        fold.blocks = std::min(most_blocks, args.blocks - block);
        fold.fresh = args.fresh && row == 0;
        fold.inputs[0] = buffer;
        fold.row_pitch[0] = along_rows ? step_bytes : fold.blocks * step_bytes;
        fold.block_pitch[0] = along_rows ? fold.rows * step_bytes : step_bytes;
        for (int i = 0; i < self.kernel.finish.inputs; ++i) fold.states[i] += block * step_bytes;

        MapArgs mapped{.data = {},
                       .pitch = along_rows ? args.block_pitch : args.row_pitch,
                       .rows = along_rows ? fold.blocks : fold.rows,
                       .length = (along_rows ? fold.rows : fold.blocks) * step};
        for (int i = 0; i < map.inputs; ++i)
          mapped.data[i] =
              args.inputs[i] + (row * args.row_pitch[i]) + (block * args.block_pitch[i]);
        mapped.data[map.inputs] = buffer;
        mapped.pitch[map.inputs] = mapped.length * map.element_bytes[0];
        if (fold.rows != 0) run_map(map, params, mapped);
        self.of_values.fold(fold, nullptr);
      }
    }
  }
};

}  // namespace

std::shared_ptr<const Made<MapKernel>> map_loop(const graph::Kernel& kernel, DType computed,
                                                const Machine& machine, uint32_t singles) {
  const auto generate = [singles](Program program) {
    program.singles = singles;
    return generate_map(program);
  };
  return loop_for<MapKernel>(kernel, "map" + std::to_string(singles), computed, machine, generate,
                             interpret_map);
}

std::shared_ptr<const Made<StripKernel>> strip_loop(const Contraction& contraction,
                                                    const Machine& machine) {
  return loop_for<StripKernel>(
      contraction.step, "strip" + contraction.form(), contraction.dtype, machine,
      [&](const Program& program) { return generate_strip(program, contraction); },
      [&](const Program& program) { return interpret_strip(program, contraction); });
}

MapVariant CpuBackend::map_variant(const graph::Kernel& kernel, DType dtype) const {
  const auto with_singles = [kernel, dtype, machine = machine_](uint32_t singles) {
    const auto made = map_loop(kernel, compute_dtype(dtype), machine, singles);
    MapVariant variant{operands_of(kernel, dtype),
                       [made](CpuTarget) -> const MapKernel& { return made->kernel; }, nullptr};
    variant.owner = made;
    variant.evaluator = made->evaluator;
    return variant;
  };
  MapVariant variant = with_singles(0);
  variant.with_singles = with_singles;
  return variant;
}

ReduceVariant CpuBackend::reduce_variant(const graph::Kernel& kernel, const Combiner& combiner,
                                         DType dtype) const {
  const auto made = std::make_shared<MappedFold>(MappedFold{
      map_loop(kernel, compute_dtype(dtype), machine_), combiner.of_values.cpu(machine_.target)});
  made->kernel.fold = {&MappedFold::run, made.get()};
  made->kernel.cost += made->terms->kernel.cost;
  ReduceVariant variant{operands_of(kernel, dtype),
                        [made](CpuTarget) -> const ReduceKernel& { return made->kernel; }, nullptr};
  variant.owner = made;
  variant.evaluator = made->terms->evaluator;
  return variant;
}

}  // namespace lanefold::detail::cpu
