#include "backend/cpu/fold/skip_loops.h"

#include "core/cache.h"

namespace lanefold::detail::cpu {
namespace {

using graph::FoldCode;

SkipLoops make_skip_loops(const FoldCode& code, const FoldLoops& fold, DType computed,
                          const Machine& machine) {
  const int64_t size = size_of(computed);
  const auto loop = [&](const graph::Kernel& kernel, int64_t width,
                        std::initializer_list<PlaceRun> runs) {
    std::vector<LanePlace> places;
    for (const PlaceRun& run : runs) run.append_to(places);
    return lane_loop(kernel, places, width, computed, machine);
  };
  const auto slots = [&](int64_t count) { return PlaceRun{{1, 0}, count, fold.slot_bytes}; };

  SkipLoops loops{.bounds = graph::bounds_of(code, computed == DType::kFloat64),
                  .test_width = std::min(fold.width, kGroup),
                  .gaussian = graph::gaussian_form_of(code),
                  .target = machine.target};
  const int64_t values = code.column_values() - 1;
  const int64_t scores = loops.bounds.scores;
  const PlaceRun singles{
      {LanePlace::kSingles, 0}, (int64_t{2} * code.count(FoldCode::kRow)) + scores, size};
  loops.test_boxes =
      loop(loops.bounds.of_boxes, loops.test_width,
           {{{0, 0}, 2 * values, kGroup * size}, singles, {{1, 0}, 3, kGroup * size}});
  loops.test_columns = loop(loops.bounds.of_columns, loops.test_width,
                            {{{0, 0}, values, kGroup * size}, singles, {{1, 0}, 1, 0}});
  loops.raise_limits = loop(loops.bounds.raise_limits, fold.width,
                            {fold.parts[FoldCode::kRow],
                             fold.parts[FoldCode::kTotal],
                             slots(scores),
                             {{LanePlace::kSingles, 0}, 2, size},
                             slots(scores)});
  if (!loops.gaussian) return loops;
  const auto& [of_row, of_column] = loops.gaussian->of_side;
  loops.open_gaussian = {
      loop(of_row, fold.width,
           {fold.parts[FoldCode::kRow], slots(std::ssize(of_row.code.results))}),
      loop(of_column, fold.width,
           {{{0, 0}, values, fold.panel_pitch}, slots(std::ssize(of_column.code.results))})};
  loops.join_moments =
      loop(loops.gaussian->sums, fold.width,
           {fold.parts[FoldCode::kRow], slots(std::ssize(loops.gaussian->moments) + code.checked)});
  return loops;
}

}  // namespace

std::shared_ptr<const SkipLoops> skip_loops(const FoldCode& code, const FoldLoops& loops,
                                            DType computed, const Machine& machine) {
  const std::string choices = {static_cast<char>(machine.target),
                               static_cast<char>(machine.generates_code)};
  return cached<SkipLoops>("skip" + choices + code.key, [&] {
    return std::make_shared<SkipLoops>(make_skip_loops(code, loops, computed, machine));
  });
}

}  // namespace lanefold::detail::cpu
