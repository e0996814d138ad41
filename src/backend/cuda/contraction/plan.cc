#include "backend/cuda/backend.h"
#include "backend/cuda/formulas/source.h"
#include "core/message.h"

namespace lanefold::detail::cuda {
namespace {

struct Layout {
  /// A thread's results along each side. With 1 there are no tiles.
  int square = 1;
  int panel_depth = 8;
  int64_t split_depth = kSumBlock;

  /// The levels of a split's tree wait on the stack, which the driver reserves for every thread
  /// that the card can hold. So a large square gets few.
  int usual_levels() const { return square == 1 ? 53 : square == 8 ? 3 : 6; }
  int levels() const { return std::max(usual_levels(), ceil_log2(split_depth / kSumBlock)); }
  int64_t side() const { return square > 1 ? kTileThreads * square : 1; }
  int64_t splits(const Contraction& form) const {
    return std::max<int64_t>(ceil_div(form.depth, split_depth), 1);
  }
  int64_t threads(const Contraction& form) const {
    return form.batch.size() * ceil_div(form.rows, side()) * ceil_div(form.columns, side()) *
           splits(form) * (square > 1 ? kThreads : 1);
  }
  int64_t partial_bytes(const Contraction& form) const {
    const int64_t results = form.batch.size() * form.rows * form.columns * form.sums();
    return splits(form) > 1 ? saturating_mul(results * size_of(form.dtype), splits(form)) : 0;
  }
  int shared_bytes(const Contraction& form) const {
    const int64_t panels = std::max(form.inputs() - form.count(Contraction::kCell), 1);
    const int64_t values = panels * panel_depth * (side() + kPanelPadding);
    return square > 1 ? static_cast<int>(values * size_of(form.dtype)) : 0;
  }
};

// The deepest panels that fit, and the longest splits that still give `threads`.
std::optional<Layout> layout_with(int square, const Contraction& form, int64_t threads) {
  constexpr int kSharedBytes = 48 << 10;
  constexpr int64_t kPartialBytes = int64_t{32} << 20;
  Layout layout{square, square > 1 ? 32 : 8};
  while (layout.panel_depth > 8 && layout.shared_bytes(form) > kSharedBytes)
    layout.panel_depth /= 2;
  const auto needs_longer = [&] {
    return layout.partial_bytes(form) > kPartialBytes ||
           layout.splits(form) > int64_t{1} << kMostSplitLevels;
  };
  const auto can_grow = [&] {
    constexpr int64_t kStackBytes = 1024;
    const int64_t level_bytes = int64_t{square} * square * form.sums() * size_of(form.dtype);
    if (layout.split_depth < kSumBlock << layout.usual_levels())
      return needs_longer() || layout.threads(form) >= 2 * threads;
    return needs_longer() && (layout.levels() + 1) * level_bytes <= kStackBytes;
  };
  while (layout.split_depth < form.depth && can_grow()) layout.split_depth *= 2;
  if (needs_longer() || layout.shared_bytes(form) > kSharedBytes) return std::nullopt;
  return layout;
}

// The largest square that fits the registers and the shape, and leaves enough threads.
Layout choose_layout(const Contraction& form, const Gpu& gpu) {
  const int64_t words =
      int64_t{size_of(form.dtype)} / 4 * (form.sums() + form.count(Contraction::kCell));
  const int64_t cost =
      std::ssize(graph::lower(form.step.code, form.dtype == DType::kFloat64).instructions);
  const int largest = cost <= 8 && words == 1 ? 8 : cost <= 64 && words <= 4 ? 4 : 2;
  const int64_t resident = busy_threads(gpu) / 4;
  for (int square = largest; square > 1 && words <= 16; square /= 2) {
    const std::optional<Layout> layout = layout_with(square, form, resident * 3 / 4);
    if (layout && 2 * std::min(form.rows, form.columns) > layout->side() &&
        (square == 2 || 2 * layout->threads(form) >= resident))
      return *layout;
  }
  return layout_with(1, form, resident).value();
}

uint32_t inputs_with(const Contraction& form, Contraction::Role role) {
  uint32_t mask = 0;
  for (int i = 0; i < form.inputs(); ++i) mask |= form.roles[i] == role ? 1U << i : 0;
  return mask;
}

std::string initial_and_merge(const Contraction& form) {
  graph::Graph graph;
  std::vector<Id> inputs;
  std::vector<Id> merged;
  inputs.reserve(size_t{2} * form.sums());
  merged.reserve(form.sums());
  for (int i = 0; i < 2 * form.sums(); ++i)
    inputs.push_back(graph.input(graph::kX1 + i, graph::kRows));
  for (int i = 0; i < form.sums(); ++i)
    merged.push_back(
        graph.apply(graph::merge_of(form.reductions[i]), {inputs[i], inputs[form.sums() + i]}));
  const auto initial = graph::mapped(form.reductions, graph::initial_of);
  return define_code("Initial", graph::kernel_giving(initial), form.dtype) +
         define_code("Merge", graph::extract(graph, inputs, merged, {}), form.dtype);
}

ContractionArgs arguments_of(const Contraction& form) {
  ContractionArgs args{};
  std::ranges::copy(form.step.params, args.params);
  for (int i = 0; i < kMaxStepOperands; ++i) {
    const auto& [row, column, depth] = form.strides[i];
    std::ranges::copy(std::array{row, column, depth}, args.strides[i]);
  }
  args.batch_rank = form.batch.rank();
  for (int axis = 0; axis < form.batch.rank(); ++axis) {
    args.batch_extents[axis] = form.batch.extent(axis);
    std::ranges::copy(form.batch.strides(axis), args.batch_strides[axis]);
  }
  args.rows = form.rows;
  args.columns = form.columns;
  args.depth = form.depth;
  args.batches = divisor_of(form.batch.size());
  return args;
}

ContractionArgs in_units(ContractionArgs args, int64_t side, int64_t splits) {
  args.row_units = divisor_of(ceil_div(args.rows, side));
  args.column_units = divisor_of(ceil_div(args.columns, side));
  args.units = splits * args.batches.value * args.row_units.value * args.column_units.value;
  return args;
}

}  // namespace

Planned CudaBackend::contract(const Contraction& contraction) const {
  const Layout layout = choose_layout(contraction, gpu_);
  graph::Kernel step = contraction.step;
  step.inputs += contraction.sums();
  const std::string body = join("ContractionKernel<Initial, Formula, Merge, ",
                                inputs_with(contraction, Contraction::kRow), ", ",
                                inputs_with(contraction, Contraction::kColumn),
                                contraction.is_masked ? ", true, " : ", false, ", layout.square,
                                ", ", layout.panel_depth, ", ", layout.levels(), ">");
  const auto owner = lazy_kernel(step, contraction.dtype, body, initial_and_merge(contraction));
  ContractionArgs args = arguments_of(contraction);
  args.split_depth = layout.split_depth;
  args.splits = layout.splits(contraction);
  const Launch terms{"contraction", owner->kernel(layout.shared_bytes(contraction)),
                     ceil_div(layout.threads(contraction), kThreads)};
  const auto launches = [args = in_units(args, layout.side(), args.splits), terms, owner,
                         bytes = layout.partial_bytes(contraction)](Arena& arena, auto launch) {
    ContractionArgs given = args;
    given.partials = arena.take<std::byte>(bytes);
    launch(terms, given);
    if (args.splits == 1) return;
    given = in_units(given, 1, 1);
    given.merges = true;
    launch(Launch{"merge_splits", terms.kernel, ceil_div(given.units, kThreads)}, given);
  };
  return plan_launches({{"contraction", {}, 1, {}, "nvrtc"}}, launches,
                       operand_pointers<kMaxStepOperands>);
}

}  // namespace lanefold::detail::cuda
