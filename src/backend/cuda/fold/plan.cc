#include "backend/cuda/backend.h"
#include "backend/cuda/formulas/source.h"
#include "core/cache.h"
#include "core/message.h"

namespace lanefold::detail::cuda {
namespace {

using graph::FoldCode;

// The columns of a block, whose values must fit in shared memory.
int64_t tile_for(const FoldCode& code, DType computed) {
  constexpr int64_t kSharedBytes = 48 << 10;
  return std::min(kSumBlock,
                  power_of_two_within(kSharedBytes / size_of(computed) / code.column_values()));
}

// The Codes that lanefold/detail/cuda/pair_reduction_kernel.h describes.
std::string source_of(const FoldCode& code, DType computed) {
  constexpr std::string_view kParts[] = {"kRawRow",     "kRow",   "kSelf",   "kBlock",  "kTotal",
                                         "kLaterTotal", "kState", "kResult", "kColumn", "kParts"};
  std::string text =
      join("struct Codes {\nstatic constexpr int kTile = ", tile_for(code, computed),
           ", kChecked = ", code.checked, ", kGivesIndex = ", code.gives_index ? 1 : 0);
  for (size_t part = 0; part < code.starts.size(); ++part)
    text += join(", ", kParts[part], " = ", code.starts[part]);
  text += ";\n";
  const auto define = [&](std::string_view name, const graph::Kernel& kernel) {
    text += define_code(name, kernel, computed);
  };
  define("OpenColumn", code.open_column);
  define("OpenRow", code.open_row);
  define("Quick", code.quick);
  define("Careful", code.careful);
  define("Absorb", code.absorb);
  define("Merge", code.merge);
  define("Finish", code.finish);
  define("FirstState", graph::kernel_giving(code.first_state));
  define("FirstTotal", graph::kernel_giving(code.first_total));
  return file_of(text + "};\n", "PairReductionKernel<Codes>");
}

// Splits the columns into so many blocks that the last few leave the card idle only briefly, while
// the splits' results, of `bytes` each, stay small.
void split_columns(FoldArgs& args, int64_t bytes, const Gpu& gpu) {
  constexpr int64_t kPartialBytes = int64_t{32} << 20;
  constexpr int64_t kShortestSplit = 1024;
  args.row_tiles = divisor_of(ceil_div(args.rows, kThreads));
  const int64_t wanted =
      ceil_div(int64_t{32} * gpu.multiprocessors, args.batch.size * args.row_tiles.value);
  const int64_t splits = std::clamp<int64_t>(kPartialBytes / bytes, 1, wanted);
  args.split_columns = round_up(std::max(ceil_div(args.columns, splits), kShortestSplit), kThreads);
  args.splits = divisor_of(std::max<int64_t>(ceil_div(args.columns, args.split_columns), 1));
}

FoldArgs arguments_of(const PairFold& fold) {
  FoldArgs args{};
  for (size_t i = 0; i < fold.arrays.size(); ++i) {
    const auto& [stored, width, point_stride, feature_stride] = fold.arrays[i];
    args.arrays[i] = {stored, static_cast<int>(width), point_stride, feature_stride};
  }
  std::ranges::copy(fold.ends, args.ends);
  args.dtype = fold.dtype;
  std::ranges::copy(fold.numbers, args.numbers);
  args.number_count = static_cast<int>(fold.numbers.size());
  args.batch = add_group(args.space, {}, fold.clouds.batch);
  args.rows = fold.clouds.rows;
  args.columns = fold.clouds.columns;
  args.exclude_self = fold.exclude_self;
  return args;
}

}  // namespace

Planned CudaBackend::fold(const PairFold& fold) const {
  if (is_real_) gpu::require_compiler(op_);
  const FoldCode& code = *fold.code;
  const DType computed = compute_dtype(fold.dtype);
  const auto owner = cached<LazyKernel>(join("cuda", device_.index) + code.key, [&] {
    return std::make_shared<LazyKernel>(source_of(code, computed));
  });
  const int64_t tile = tile_for(code, computed);
  const auto shared_bytes = static_cast<int>(tile * code.column_values() * size_of(computed));

  FoldArgs args = arguments_of(fold);
  const int64_t split_bytes =
      saturating_mul(args.batch.size * fold.clouds.rows,
                     int64_t{code.count(FoldCode::kTotal)} * size_of(computed));
  split_columns(args, split_bytes, gpu_);
  const auto launches = [=](Arena& arena, auto launch) {
    const int64_t splits = args.splits.value;
    FoldArgs given = args;
    given.partials = arena.take<std::byte>(splits > 1 ? splits * split_bytes : 0);
    const int64_t tiles = args.batch.size * args.row_tiles.value;
    launch(Launch{"fold", owner->kernel(shared_bytes), tiles * splits}, given);
    given.merges = true;
    if (splits > 1) launch(Launch{"merge_splits", owner->kernel(shared_bytes), tiles}, given);
  };
  PlanSummary summary{.kernel = "fold",
                      .tiles = {{"columns", tile}, {"splits", args.splits.value}},
                      .evaluator = "nvrtc"};
  return plan_launches({std::move(summary), 0, fold.pairs()}, launches, operand_pointers<>);
}

}  // namespace lanefold::detail::cuda
