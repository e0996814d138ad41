#include "backend/cpu/search/screen_rows.h"

namespace lanefold::detail::cpu {
namespace {

// Moves a centre to whole numbers from which each of the cloud's bytes differs by an int8.
void fit_to_bytes(const SearchJob& job, const Cloud& cloud, std::span<double> centre) {
  if (job.embedding().normalises) return void(std::ranges::fill(centre, 0));
  const int bias = job.search.spec(Search::kPoints).dtype == DType::kInt8 ? 128 : 0;
  const Source points = points_of(job.search, cloud);
  std::vector<uint8_t> least(centre.size(), 255);
  std::vector<uint8_t> most(centre.size(), 0);
  for (int64_t column = cloud.columns.first; column < cloud.columns.end(); ++column) {
    const auto* const row = reinterpret_cast<const uint8_t*>(points.at(column, 0).data);
    for (auto* const extremes : {&least, &most}) {
      std::ranges::transform(*extremes, std::span(row, centre.size()), extremes->begin(),
                             [bias, is_least = extremes == &least](uint8_t before, uint8_t byte) {
                               const auto value = static_cast<uint8_t>(byte + bias);
                               return is_least ? std::min(before, value) : std::max(before, value);
                             });
    }
    note_work(0, std::ssize(centre) / 4);
  }
  for (size_t i = 0; i < centre.size(); ++i)
    centre[i] = std::clamp<double>(centre[i], most[i] - bias - 127, least[i] - bias + 128);
}

}  // namespace

template <class T>
ScreenRows<T>::ScreenRows(const SearchJob& job, Arena& arena)
    : loops(screen_loops<T>(job.target)),
      dimensions(job.embedding().dimensions),
      rounding(real_of(dimensions + 16) * std::numeric_limits<T>::epsilon()),
      code_bias(job.code_form == CodeForm::kInRows && job.embedding().normalises &&
                        job.search.spec(Search::kPoints).dtype == DType::kUInt8
                    ? 128
                    : 0),
      codes(arena.take<int8_t>(round_up(dimensions, kMostLanes))),
      embedding_(job.embedding()),
      placer_(job, arena),
      point_(arena.take<T>(dimensions)),
      centre_(arena.take<T>(dimensions)),
      centred_(arena.take<float>(round_up(dimensions, kMostLanes))) {}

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
  slack_ = row.slack;
  if (embedding_.normalises) {
    const T squares = loops.products(row.values, row.values, dimensions)[1];
    factor = squares > 0x1p-80 && squares < INFINITY ? 1 / std::sqrt(squares) : NAN;
    slack_ += rounding;
  }
  widest_ = loops.centred(row.values, factor, centre_, dimensions, centred_);
  return with_step(widest_ / static_cast<float>(largest), largest);
}

template <class T>
Coded ScreenRows<T>::with_step(float step, int largest) const {
  const Rounded rounded = loops.round(centred_, dimensions, step, largest, codes);
  const double length = rounded.step * std::sqrt(real_of(rounded.squares));
  // The remainder was itself rounded: as it was summed, and in the subtractions before that.
  return {rounded, length,
          slack_ +
              (std::sqrt(double{rounded.remainder}) * (1 + (real_of(dimensions + 16) * 0x1p-23))) +
              (0x1p-21 * length) + 0x1p-40};
}

// With 15 levels, normal values lose least at a step of about 0.36 of their spread, although that
// clips the largest.
template <class T>
Coded ScreenRows<T>::code_coarsely(const Coded& fine) {
  const auto best = static_cast<float>(0.36 * fine.length / std::sqrt(real_of(dimensions)));
  Coded coded = with_step(std::min(widest_ / 7, std::max(widest_ / 10, best)), 7);
  coded.rounded.step /= 16;
  coded.rounded.sum *= 16;
  for (int64_t run = 0; 8 * run < dimensions; ++run) {
    const auto half = [&](int64_t at) {
      return read_at<uint32_t>(bytes_of(codes + (8 * run) + at)) & 0x0f0f0f0f;
    };
    write_at(bytes_of(codes + (4 * run)), half(0) | (half(4) << 4));
  }
  return coded;
}

template <class T>
Coded ScreenRows<T>::measure_bytes(const Row& row) {
  loops.centred(row.values, 1, centre_, dimensions, centred_);
  slack_ = 0;
  Coded coded = with_step(1, 128 + code_bias);
  if (!embedding_.normalises) return coded;
  coded.rounded.sum -= code_bias * static_cast<int32_t>(dimensions);
  coded.rounded.step = static_cast<float>(1 / coded.length);
  return {coded.rounded, 1, coded.length > 0 ? rounding : NAN};
}

template <class T>
void ScreenRows<T>::build(const SearchJob& job, const Cloud& cloud, std::byte* structures,
                          const Crew& crew) {
  constexpr int64_t kPoints = PanelEnd::kPoints;
  const Codes codes = codes_of(job, cloud, structures);
  Arena arena(crew.scratch);
  Placer(job, arena).find_centre(cloud, codes.centre);
  const std::span centre(codes.centre, job.embedding().dimensions);
  // Whatever the type of a later call, it takes the same centre away.
  for (double& value : centre) value = static_cast<T>(value);
  const bool is_in_rows = job.code_form == CodeForm::kInRows;
  if (is_in_rows) fit_to_bytes(job, cloud, centre);
  const bool is_inner = job.embedding().norm == Embedding::Norm::kInner;
  const Source points = points_of(job.search, cloud);
  crew.share<ScreenRows>(job, {cloud.columns.count, 16 * kPoints}, [&](auto& rows, Range piece) {
    rows.set_centre(codes.centre);
    for (int64_t point = piece.first; point < round_up(piece.end(), kPoints); ++point) {
      const std::byte* const row =
          points.at(cloud.columns.first + std::min(point, piece.end() - 1), 0).data;
      const Row values = rows.read(job.points, row);
      const Coded coded = is_in_rows ? rows.measure_bytes(values) : rows.code(values, 127);
      const bool is_unreachable = !coded.is_in_range() && rows.least_distance(job.points, row) != 0;
      codes.fine.put(point, rows.codes, coded, is_inner, is_unreachable);
      if (codes.coarse)
        codes.coarse->put(point, rows.codes, rows.code_coarsely(coded), is_inner, is_unreachable);
      note_work(0, rows.dimensions);
    }
  });
}

template class ScreenRows<float>;
template class ScreenRows<double>;

}  // namespace lanefold::detail::cpu
