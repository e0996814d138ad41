#include "backend/cpu/fold/grid/points.h"

#include <numbers>

namespace lanefold::detail::cpu {

template <class T>
GridPoints<T>::Tools::Tools(const FoldJob& job, Arena& arena) : chunk(job, arena), slots(nullptr) {
  const graph::GaussianForm& form = job.skipping->gaussian.value();
  const int64_t joined = std::ssize(form.moments) + job.fold.code->checked;
  slots = arena.take<T>(std::max<int64_t>((2 * form.dimensions) + form.fields, joined) *
                        job.loops->width);
}

template <class T>
GridPoints<T>::GridPoints(const FoldJob& job, Arena& arena)
    : form(job.skipping->gaussian.value()),
      fields(arena.take<Field>(form.fields)),
      job_(job),
      pitches_{round_up(job.fold.clouds.rows, kSumBlock),
               round_up(job.fold.clouds.columns, kSumBlock)},
      values_{arena.take<T>(form.dimensions * pitches_[0]),
              arena.take<T>((form.dimensions + form.fields) * pitches_[1])} {}

// Fills the slots, for as many points as a chunk has lanes.
template <class T>
void GridPoints<T>::open_block(const Tools& tools, graph::Side side, int64_t first) const {
  const Points points = ranges[side].part(first, job_.loops->width);
  const Made<LaneKernel>& loop = job_.skipping->open_gaussian[side];
  if (side == graph::kRowSide) {
    tools.chunk.open_rows(points);
    return tools.chunk.call(loop, tools.slots);
  }
  tools.chunk.open_columns(points);
  loop.kernel({bytes_of(tools.chunk.column_value(0)), bytes_of(tools.slots), nullptr}, 1);
}

template <class T>
bool GridPoints<T>::open(const Cloud& cloud, const Points& rows, const Crew& crew) {
  ranges = {rows, {cloud.columns}};
  const int64_t width = job_.loops->width;
  const int dimensions = form.dimensions;
  std::atomic<bool> is_unfit = false;
  std::array<double, 3> rates = {1, 1, 1};
  for (const graph::Side side : {graph::kRowSide, graph::kColumnSide}) {
    std::array<T, 3> parts{};
    crew.only(0).run<Tools>(job_, 1, [&](Tools& tools, int64_t /*task*/) {
      tools.chunk.open_cloud(cloud);
      open_block(tools, side, 0);
      for (int k = 0; k < dimensions; ++k)
        rates[k] *= parts[k] = tools.slots[(dimensions + k) * width];
    });
    // The factors of a derivative hold further powers of a rate's part.
    const double least_part = !form.has_powers() ? std::numeric_limits<T>::min()
                              : sizeof(T) == 4   ? 0x1p-40
                                                 : 0x1p-300;
    for (int k = 0; k < dimensions; ++k) is_unfit = is_unfit || !(std::abs(parts[k]) >= least_part);
    crew.share<Tools>(job_, {ranges[side].count, 4096}, [&](Tools& tools, Range piece) {
      tools.chunk.open_cloud(cloud);
      int differs = 0;
      for (int64_t first = piece.first; first < piece.end(); first += width) {
        open_block(tools, side, first);
        for (int k = 0; k < dimensions; ++k) {
          std::copy_n(tools.slots + (k * width), width, array(side, k) + first);
          for (const T part : std::span(tools.slots + ((dimensions + k) * width), width))
            differs |= static_cast<int>(part != parts[k]);
        }
        for (int k = 0; side == graph::kColumnSide && k < form.fields; ++k)
          std::copy_n(tools.slots + (((2 * dimensions) + k) * width), width, field(k) + first);
      }
      if (differs != 0) is_unfit = true;
      note_work(0, piece.count * (dimensions + form.fields));
    });
  }
  for_each_task(crew.workers, (2 * dimensions) + form.fields, [&](int64_t task) { measure(task); });
  bool serves = !is_unfit;
  for (int k = 0; k < dimensions; ++k) {
    lengthscales[k] = std::sqrt(-0.5 * std::numbers::log2e / rates[k]);
    serves = serves && lengthscales[k] > 1e-150 && lengthscales[k] < 1e150;
  }
  for (const Field& one : std::span(fields, form.fields))
    serves = serves && std::isfinite(one.mass) &&
             (one.mass == 0 || !form.has_powers() ||
              std::max(-one.extent.low, one.extent.high) > 0x1p24 * std::numeric_limits<T>::min());
  return serves && are_strays_masked();
}

// The tasks are the fields, and then the features of each side.
template <class T>
void GridPoints<T>::measure(int64_t task) {
  const auto extent_of = [&](graph::Side side, const T* values) {
    std::array<T, 2> ends{};
    fixed_loops<T>(job_.skipping->target)
        .enclose(values, round_up(ranges[side].count, job_.loops->width), 1, ends.data(), 1);
    note_work(0, ranges[side].count);
    return Extent{ends[0], ends[1]};
  };
  if (task >= form.fields) {
    const auto side = static_cast<graph::Side>((task - form.fields) / form.dimensions);
    const auto feature = static_cast<int>((task - form.fields) % form.dimensions);
    extents[side][feature] = extent_of(side, coordinates(side, feature));
    return;
  }
  const T* const values = field(static_cast<int>(task));
  // The repeats of the last value in the padding only raise a bound.
  std::array<double, 2> masses{};
  for (int64_t i = 0; i < ranges[1].count; i += 2) {
    masses[0] += std::abs(values[i]);
    masses[1] += std::abs(values[i + 1]);
  }
  fields[task] = {extent_of(graph::kColumnSide, values), masses[0] + masses[1]};
}

template <class T>
bool GridPoints<T>::are_strays_masked() const {
  for (int k = 0; k < form.dimensions; ++k) {
    const T* const own = coordinates(graph::kColumnSide, k);
    for (int64_t i = 0; !extents[1][k].is_finite() && i < ranges[1].count; ++i) {
      for (int number = 0; !std::isfinite(own[i]) && number < form.fields; ++number) {
        if (field(number)[i] != 0) return false;
      }
    }
  }
  return true;
}

template class GridPoints<float>;
template class GridPoints<double>;

}  // namespace lanefold::detail::cpu
