// Rounds rows to bytes, and measures what that loses.
#include "backend/cpu/search/screen.h"

namespace lanefold::detail::cpu {

Footprint Codes::footprint(const SearchJob& job) {
  const int64_t dimensions = job.embedding().dimensions;
  const int64_t point = round_up(dimensions, 4) + (int64_t{sizeof(PanelEnd)} / PanelEnd::kPoints);
  return {point, (PanelEnd::kPoints * point) + (8 * dimensions) + kCacheLine};
}

Codes::Codes(const SearchJob& job, const Cloud& cloud, std::byte* structures)
    : runs(ceil_div(job.embedding().dimensions, int64_t{4})),
      panel_bytes((4 * runs * PanelEnd::kPoints) + int64_t{sizeof(PanelEnd)}) {
  Arena arena(structures + footprint(job).before(cloud));
  centre = arena.take<double>(job.embedding().dimensions);
  panels = arena.take<std::byte>(0);
}

template <class T>
ScreenRows<T>::ScreenRows(const SearchJob& job, Arena& arena)
    : loops(screen_loops<T>(job.target)),
      dimensions(job.embedding().dimensions),
      rounding(static_cast<double>(dimensions + 16) * std::numeric_limits<T>::epsilon()),
      codes(arena.take<int8_t>(round_up(dimensions, kMostLanes))),
      embedding_(job.embedding()),
      placer_(job, arena),
      point_(arena.take<T>(dimensions)),
      centre_(arena.take<T>(dimensions)),
      buffer_(arena.take<float>(round_up(dimensions, kMostLanes))) {}

template <class T>
typename ScreenRows<T>::Row ScreenRows<T>::read(const RowReader& reader, const std::byte* row) {
  if (!embedding_.place || embedding_.normalises) return {placer_.read<T>(reader, row), 0};
  const auto [point, slack] = placer_.place(reader, row);
  for (int64_t i = 0; i < dimensions; ++i) point_[i] = static_cast<T>(point[i]);
  const double length = std::sqrt(loops.products(point_, point_, dimensions)[1]);
  return {point_, slack + (2 * std::numeric_limits<T>::epsilon() * length)};
}

template <class T>
void ScreenRows<T>::set_centre(const double* centre) {
  for (int64_t i = 0; i < dimensions; ++i)
    centre_[i] = centre != nullptr ? static_cast<T>(centre[i]) : 0;
}

template <class T>
typename ScreenRows<T>::Coded ScreenRows<T>::code(const Row& row, int largest) {
  T factor = 1;
  double error = row.slack;
  if (embedding_.normalises) {
    const T squares = loops.products(row.values, row.values, dimensions)[1];
    factor = squares > 0x1p-80 && squares < INFINITY ? 1 / std::sqrt(squares) : NAN;
    error += rounding;
  }
  const Rounded rounded =
      loops.round(row.values, factor, centre_, dimensions, largest, buffer_, codes);
  const double length = rounded.step * std::sqrt(static_cast<double>(rounded.squares));
  // The remainder was itself rounded: as it was summed, and in the subtractions before that.
  error += (std::sqrt(double{rounded.remainder}) *
            (1 + (static_cast<double>(dimensions + 16) * 0x1p-23))) +
           (0x1p-21 * length) + 0x1p-40;
  return {rounded, length, error};
}

template <class T>
void ScreenRows<T>::build(const SearchJob& job, const Cloud& cloud, std::byte* structures,
                          const Crew& crew) {
  constexpr int64_t kPoints = PanelEnd::kPoints;
  const Codes codes(job, cloud, structures);
  Arena arena(crew.scratch);
  Placer(job, arena).find_centre(cloud, codes.centre);
  // Whatever the type of a later call, it takes the same centre away.
  for (double& value : std::span(codes.centre, job.embedding().dimensions))
    value = static_cast<T>(value);
  const bool is_inner = job.embedding().norm == Embedding::Norm::kInner;
  crew.share<ScreenRows>(
      job, cloud.columns.count, 16 * kPoints, [&](ScreenRows& rows, Range piece) {
        rows.set_centre(codes.centre);
        for (int64_t point = piece.first; point < round_up(piece.end(), kPoints); ++point) {
          const int64_t column = cloud.columns.first + std::min(point, piece.end() - 1);
          const auto [rounded, length, error] =
              rows.code(rows.read(job.points, cloud.points.at(column, 0).data), 127);
          std::byte* const panel = codes.panel(point / kPoints);
          const int64_t lane = point % kPoints;
          for (int64_t run = 0; run < codes.runs; ++run)
            std::memcpy(panel + (4 * ((run * kPoints) + lane)), rows.codes + (4 * run), 4);
          auto& end = *reinterpret_cast<PanelEnd*>(panel + (4 * codes.runs * kPoints));
          end.sums[lane] = rounded.sum;
          end.steps[lane] = rounded.step;
          end.remainders[lane] = static_cast<float>(error < 0x1p50 ? error * (1 + kSpare) : NAN);
          end.bases[lane] = static_cast<float>(is_inner ? (length + error) * (1 + kSpare)
                                                        : (length * length * (1 - kSpare)) -
                                                              (error * error * (1 + (4 * kSpare))));
          if (!(error < 0x1p50) &&
              rows.least_distance(job.points, cloud.points.at(column, 0).data) != 0) {
            end.steps[lane] = end.remainders[lane] = 0;
            end.bases[lane] = is_inner ? -INFINITY : INFINITY;
          }
          note_work(0, rows.dimensions);
        }
      });
}

template class ScreenRows<float>;
template class ScreenRows<double>;

}  // namespace lanefold::detail::cpu
