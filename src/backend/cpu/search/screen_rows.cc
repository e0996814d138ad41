// Rounds rows to bytes, and measures what that loses.
#include "backend/cpu/search/screen_source.h"

namespace lanefold::detail::cpu {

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
Coded ScreenRows<T>::code(const Row& row, int largest) {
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
  const Codes codes = codes_of(job, cloud, structures);
  Arena arena(crew.scratch);
  Placer(job, arena).find_centre(cloud, codes.centre);
  // Whatever the type of a later call, it takes the same centre away.
  for (double& value : std::span(codes.centre, job.embedding().dimensions))
    value = static_cast<T>(value);
  const bool is_inner = job.embedding().norm == Embedding::Norm::kInner;
  const Source points = points_of(job.search, cloud);
  crew.share<ScreenRows>(job, {cloud.columns.count, 16 * kPoints}, [&](auto& rows, Range piece) {
    rows.set_centre(codes.centre);
    for (int64_t point = piece.first; point < round_up(piece.end(), kPoints); ++point) {
      const std::byte* const row =
          points.at(cloud.columns.first + std::min(point, piece.end() - 1), 0).data;
      const Coded coded = rows.code(rows.read(job.points, row), 127);
      codes.put(point, rows.codes, coded, is_inner,
                !coded.is_in_range() && rows.least_distance(job.points, row) != 0);
      note_work(0, rows.dimensions);
    }
  });
}

template class ScreenRows<float>;
template class ScreenRows<double>;

}  // namespace lanefold::detail::cpu
