#include "schedule/slabs.h"

namespace lanefold::detail {
namespace {

Window dense_window(Arena& arena, DType dtype, const Dims& shape, Window::Role role) {
  Window window{TensorSpec(dtype, shape), role, Window::Memory::kWorkspace, arena.used()};
  arena.take<std::byte>(saturating_mul(window.spec.count(), size_of(dtype)));
  return window;
}

// The matrix's axis, counted from its end, that a window's axis follows. 0 is none.
int followed_axis(Window::Role role, int back) {
  if (role == Window::Role::kFixed) return 0;
  if (back > 2 || role == Window::Role::kPairs) return back;
  if (back == 1) return 0;
  return role == Window::Role::kRowPoints ? 2 : 1;
}

}  // namespace

Positions positions_of(const Dims& extents, int axes, const Window& first, const Window& second) {
  Positions merged;
  for (int axis = 0; axis < axes; ++axis)
    merged.push(extents[axis], {first.steps[axis], second.steps[axis]});
  return merged;
}

Window Window::with_axis(int back) const {
  if (!is_present()) return *this;
  const auto inserted = [back](const Dims& dims, int64_t value) {
    return appended(appended(dims.without_last(back - 1), {value}), std::span(dims).last(back - 1));
  };
  Window result = *this;
  result.spec.shape = inserted(spec.shape, 1);
  result.spec.byte_strides = inserted(spec.byte_strides, 0);
  return result;
}

Window Window::reshaped(const Dims& shape) const {
  Window result = *this;
  result.spec = TensorSpec(spec.dtype, shape);
  return result;
}

Window Window::transposed() const {
  Window result = *this;
  for (Dims* dims : {&result.spec.shape, &result.spec.byte_strides})
    std::swap((*dims)[spec.rank() - 1], (*dims)[spec.rank() - 2]);
  return result;
}

Window Constants::add(DType dtype, std::vector<std::byte> bytes, const Writer& writer) {
  Window window{TensorSpec(dtype, {1, std::ssize(bytes) / size_of(dtype)}), Window::Role::kFixed,
                Window::Memory::kConstants, arena_.used()};
  if (const auto known = std::ranges::find(entries_, bytes, &Entry::bytes);
      known != entries_.end()) {
    window.place = known->place;
  } else if (!bytes.empty()) {
    arena_.take<std::byte>(std::ssize(bytes));
    Planned writing = writer(bytes);
    entries_.push_back({std::move(bytes), window.place, std::move(writing)});
  }
  return window;
}

void Constants::write(std::byte* to, const RunOptions& options) const {
  for (const Entry& entry : entries_)
    entry.writing->run({{}, {to + entry.place}, nullptr, options});
}

Window Script::part(const Window& whole) const {
  Window window = whole;
  for (int axis = 0; axis < extents_.size(); ++axis) window.steps.push_back(0);
  for (int back = 1; back <= whole.spec.rank(); ++back) {
    const int followed = followed_axis(whole.role, back);
    if (followed == 0 || whole.spec.shape.from_end(back) == 1) continue;
    window.spec.shape[whole.spec.rank() - back] = extents_.from_end(followed);
    // An empty tensor has no data to move in.
    if (whole.spec.count() != 0)
      window.steps[extents_.size() - followed] = whole.spec.byte_strides.from_end(back);
  }
  return window;
}

Window Script::temporary(DType dtype, const Dims& shape) {
  Window window = dense_window(arena_, dtype, shape, Window::Role::kFixed);
  temporaries_end_ = std::max(temporaries_end_, arena_.used());
  return window;
}

void Script::add(Planned executable, std::vector<Window> inputs, std::vector<Window> outputs) {
  scratch_bytes_ = std::max(scratch_bytes_, executable->workspace_bytes());
  sweeps_.back().pairs += executable->pairs();
  include(summary_, executable->summary());
  sweeps_.back().steps.push_back({std::move(executable), std::move(inputs), std::move(outputs)});
}

void Script::Step::run(const RunArgs& args, const Dims& origin, std::byte* scratch,
                       std::byte* constants) const {
  const auto data_of = [&](const Window& window) -> std::byte* {
    using enum Window::Memory;
    if (!window.is_present()) return nullptr;
    std::byte* data = window.memory == kWorkspace   ? args.workspace + window.place
                      : window.memory == kConstants ? constants + window.place
                      : window.memory == kInput     ? bytes_of(args.inputs[window.place])
                                                    : bytes_of(args.outputs[window.place]);
    for (int axis = 0; axis < window.steps.size(); ++axis)
      data += origin[axis] * window.steps[axis];
    return data + window.offset;
  };
  std::array<const void*, kMaxStepOperands> from{};
  std::array<void*, kMaxStepOperands> to{};
  for (size_t i = 0; i < inputs.size(); ++i) from[i] = data_of(inputs[i]);
  for (size_t i = 0; i < outputs.size(); ++i) to[i] = data_of(outputs[i]);
  executable->run({std::span(from.data(), inputs.size()), std::span(to.data(), outputs.size()),
                   scratch, args.options, origin.from_end(2), origin.from_end(1)});
}

Window Slabs::keep(DType dtype, const Dims& shape, Window::Role role) {
  return dense_window(kept_, dtype, shape, role);
}

void Slabs::each(const Dims& slab, const Writer& write, bool above_diagonal) {
  std::vector<Dims> sizes = {slab};
  for (int axis = 0; axis < slab.size(); ++axis) {
    if (slab[axis] == shape_[axis] || shape_[axis] % slab[axis] == 0) continue;
    for (size_t i = sizes.size(); i-- > 0;) {
      Dims smaller = sizes[i];
      smaller[axis] = shape_[axis] % slab[axis];
      sizes.push_back(smaller);
    }
  }
  Pass& pass = (guard_ ? rare_passes_ : passes_).emplace_back(Pass{slab, above_diagonal, {}});
  for (const Dims& extents : sizes) {
    Script& script = pass.scripts.emplace_back(extents, kept_, constants_);
    write(script);
    temporaries_end_ = std::max({temporaries_end_, script.temporaries_end_, kept_.used()});
    scratch_bytes_ = std::max(scratch_bytes_, script.scratch_bytes_);
  }
}

void Slabs::rarely(Guard guard, const Window& probe) {
  guard_ = std::move(guard);
  probe_ = probe;
}

const Script& Slabs::script_at(const Pass& pass, const Dims& origin) const {
  Dims extents = pass.slab;
  for (int axis = 0; axis < shape_.size(); ++axis)
    extents[axis] = std::min(extents[axis], shape_[axis] - origin[axis]);
  return *std::ranges::find(pass.scripts, extents, &Script::extents);
}

// `visit` gets the origin of the first slab in each block of rows.
template <class Visit>
void Slabs::for_each_row_block(const Pass& pass, Visit visit) const {
  const int last = shape_.size() - 1;
  Dims origin;
  for (int axis = 0; axis <= last; ++axis) origin.push_back(0);
  for (int moved = 0; moved >= 0;) {
    const int64_t first_column = origin[last - 1] + 1;
    if (pass.above_diagonal) origin[last] = round_down(first_column, pass.slab[last]);
    if (!pass.above_diagonal || first_column < shape_[last]) visit(origin);
    for (moved = last - 1; moved >= 0; origin[moved--] = 0) {
      origin[moved] += pass.slab[moved];
      if (origin[moved] < shape_[moved]) break;
    }
  }
}

void Slabs::sweep_rows(const Pass& pass, const Dims& first, const RunArgs& args,
                       const Wanted& is_wanted) const {
  const int last = shape_.size() - 1;
  for (size_t sweep = 0; sweep < pass.scripts[0].sweeps_.size(); ++sweep) {
    // Only steps notice a request to stop, so an empty sweep over a vast row could not be ended.
    const auto is_idle = [&](const Script& one) { return one.sweeps_[sweep].steps.empty(); };
    if (std::ranges::all_of(pass.scripts, is_idle)) continue;
    Dims origin = first;
    do {
      const Script& script = script_at(pass, origin);
      const Script::Steps& work = script.sweeps_[sweep];
      const bool is_once = work.kind == Script::Sweep::kOnce;
      if (!is_wanted || is_once || pass.slab == shape_ || is_wanted(origin, script.extents())) {
        for (const auto& step : work.steps)
          step.run(args, origin, args.workspace + temporaries_end_,
                   args.workspace - constants_.bytes());
      }
      if (is_once) break;
      origin[last] += pass.slab[last];
    } while (origin[last] < shape_[last]);
  }
}

int64_t Slabs::pairs_in_row_block(const Pass& pass, Dims origin) const {
  const int last = shape_.size() - 1;
  const int64_t width = std::max<int64_t>(pass.slab[last], 1);
  const int64_t whole_slabs = (shape_[last] - origin[last]) / width;
  int64_t total = 0;
  for (const Script::Steps& sweep : script_at(pass, origin).sweeps_)
    total += sweep.pairs * (sweep.kind == Script::Sweep::kOnce ? 1 : whole_slabs);
  origin[last] += whole_slabs * width;
  if (origin[last] == shape_[last]) return total;
  for (const Script::Steps& sweep : script_at(pass, origin).sweeps_)
    total += sweep.kind == Script::Sweep::kOnce ? 0 : sweep.pairs;
  return total;
}

// There may be billions of slabs and Ctrl-C is not heard here, so they are counted by their sizes.
int64_t Slabs::pairs() const {
  const int last = shape_.size() - 1;
  int64_t total = 0;
  for (const Pass& pass : passes_) {
    if (pass.above_diagonal) {  // Each row has a result in memory, so they are few enough to visit.
      for_each_row_block(pass,
                         [&](const Dims& origin) { total += pairs_in_row_block(pass, origin); });
      continue;
    }
    for (const Script& script : pass.scripts) {
      if (script.extents()[last] != pass.slab[last]) continue;
      // One block of this size stands for all.
      Dims origin = shape_;
      origin[last] = 0;
      int64_t blocks = 1;
      for (int axis = 0; axis < last; ++axis) {
        const int64_t extent = script.extents()[axis];
        origin[axis] -= extent;
        if (extent == pass.slab[axis] && extent != 0) blocks *= shape_[axis] / extent;
      }
      total += blocks * pairs_in_row_block(pass, origin);
    }
  }
  return total;
}

PlanSummary Slabs::summary() const {
  PlanSummary summary{.kernel = name_, .tiles = {}};
  for (const Pass& pass : passes_) {
    include(summary, pass.scripts[0].summary_);
    if (summary.tiles.empty()) summary.tiles = pass.scripts[0].summary_.tiles;
    if (summary.tiles.empty() || pass.slab != shape_)
      summary.tiles = {{"slab_rows", pass.slab.from_end(2)},
                       {"slab_columns", pass.slab.from_end(1)}};
  }
  return summary;
}

void Slabs::run(const RunArgs& args, const Wanted& is_wanted) const {
  constants_.write(args.workspace, args.options);
  RunArgs past_constants = args;
  past_constants.workspace += constants_.bytes();
  const auto run_passes = [&](const std::vector<Pass>& passes) {
    for (const Pass& pass : passes) {
      for_each_row_block(
          pass, [&](const Dims& origin) { sweep_rows(pass, origin, past_constants, is_wanted); });
    }
  };
  run_passes(passes_);
  const auto run_rare = [&] { run_passes(rare_passes_); };
  if (guard_) guard_(past_constants.workspace + probe_.place, std::ref(run_rare));
}

Dims choose_slab(const Dims& shape, const SlabLimits& limits) {
  const auto piece = [](int64_t total, int64_t most) {
    constexpr int64_t kTile = 64;
    const int64_t limit = std::max<int64_t>(most >= kTile ? round_down(most, kTile) : most, 1);
    return std::min(total, even_piece(total, limit, limit >= kTile ? kTile : 1));
  };
  const int64_t widest = std::max(limits.columns, limits.pairs / shape.from_end(2));
  const int64_t columns =
      piece(shape.from_end(1), std::min({widest, limits.pairs, limits.points / 2}));
  const int64_t rows =
      piece(shape.from_end(2), std::min(limits.pairs / columns, limits.points - columns));
  Dims slab = shape;
  slab[shape.size() - 1] = columns;
  slab[shape.size() - 2] = rows;
  int64_t room = std::min(limits.pairs / (rows * columns), limits.points / (rows + columns));
  for (int axis = shape.size() - 3; axis >= 0; --axis) {
    slab[axis] = std::clamp<int64_t>(room, 1, shape[axis]);
    room /= shape[axis];
  }
  return slab;
}

}  // namespace lanefold::detail
