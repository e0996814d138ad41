// One run of a clustering: its operands, and the plain work on their rows.
#pragma once

#include "backend/cpu/backend.h"
#include "backend/cpu/search/job.h"
#include "schedule/clustering.h"

namespace lanefold::detail::cpu {

/// A RowReader for the rows of one matrix, by their numbers.
struct MatrixReader {
  RowReader reader;
  std::byte* data;
  int64_t row_stride;

  std::byte* address_of(int64_t row) const { return data + (row * row_stride); }
  auto* read(int64_t row, auto* buffer) const { return reader.read(address_of(row), buffer); }
};

struct ClusterRun : Clustering {
  const CpuBackend& backend;
  const RunArgs& args;

  ConstView input(size_t index) const { return {args.inputs[index], inputs[index].value()}; }
  std::byte* output(size_t index, int64_t row = 0, int64_t column = 0) const;
  /// Stores values of the compute type in the call's dtype.
  void store(const void* values, int64_t count, std::byte* to, int64_t stride) const;
  /// Empty if the call has none. Throws ValueError for one that is not finite, or is below `least`.
  std::vector<double> weights(double least) const;
  /// Throws ValueError, with the first row that is not.
  void require_finite(std::string_view name, const ConstView& points) const;
  MatrixReader reader_of(const ConstView& points) const;

  /// Calls `work(piece)` on pieces of [0, count) that do not depend on the threads.
  void in_pieces(int64_t count, int64_t cycles_each, auto work) const {
    const Pieces pieces(count, std::max<int64_t>((1 << 17) / cycles_each, 1));
    const int workers = workers_for(real_of(count) * real_of(cycles_each), backend.machine());
    for_each_piece(workers, pieces, [&](Range piece) {
      work(piece);
      note_work(0, piece.count * cycles_each);
    });
  }
  /// The same, with `work(number)` for each number.
  void for_each(int64_t count, int64_t cycles_each, auto work) const {
    in_pieces(count, cycles_each, [&](Range piece) {
      for (int64_t number = piece.first; number < piece.end(); ++number) work(number);
    });
  }
};

/// The places in [0, count) for which `is_wanted(place)` holds.
std::vector<int32_t> places_where(int64_t count, auto is_wanted) {
  std::vector<int32_t> places;
  for (int32_t place = 0; place < count; ++place) {
    if (is_wanted(place)) places.push_back(place);
  }
  return places;
}

void run_clustering(const ClusterRun& run, const SpanningTreeJob& job);
void run_clustering(const ClusterRun& run, const DbscanJob& job);
void run_clustering(const ClusterRun& run, const KmeansJob& job);

}  // namespace lanefold::detail::cpu
