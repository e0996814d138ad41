#include "squareform.h"

#include "backend/cpu/backend.h"
#include "backend/cpu/copy.h"
#include "core/threads/tasks.h"
#include "interpreter_lock.h"
#include "operands.h"

namespace lanefold::python {
namespace {

using detail::Destination;
using detail::Range;

// Both forms of the same distances.
struct Forms {
  Forms(nb::handle matrix_bytes, nb::handle condensed_bytes)
      : Forms(view_of(matrix_bytes, "squareform", "X", false),
              view_of(condensed_bytes, "squareform", "X", false)) {}
  Forms(const View& square, const View& pairs)
      : points(square.spec.shape[0]),
        size(square.spec.shape[2]),
        matrix{detail::bytes_of(square.data), square.spec.byte_strides[0],
               square.spec.byte_strides[1]},
        condensed(detail::bytes_of(pairs.data)),
        stride(pairs.spec.byte_strides[0]) {}

  std::byte* pair_at(int64_t row, int64_t column) const {
    return condensed + ((detail::condensed_row(row, points) + column) * stride);
  }

  // Calls `visit(rows)` for bands of rows, whose part of a column fills whole cache lines.
  void each_band(auto visit) const {
    const Unlocked unlocked;
    const double cycles = detail::real_of(points) * detail::real_of(points * size) / 16;
    detail::for_each_piece(detail::cpu::workers_for(cycles, this_machine()), {points, 32}, visit);
  }

  int64_t points;
  int64_t size;
  Destination matrix;
  std::byte* condensed;
  int64_t stride;
};

nb::object new_bytes(const Dims& shape) {
  return new_array({DType::kUInt8, shape}, "squareform", "the result");
}

nb::object matrix_of(nb::handle condensed, int64_t points, int64_t size) {
  const nb::object matrix = new_bytes({points, points, size});
  const Forms forms(matrix, condensed);
  const auto mirror = [&](Range rows, int64_t first_column, int64_t end) {
    const auto [above, pitch, step] = forms.matrix.at(rows.first, first_column);
    if (first_column == end) return;
    detail::copy_block({above, pitch, step},
                       {forms.matrix.at(first_column, rows.first).data, step, pitch}, rows.count,
                       end - first_column, size);
  };
  forms.each_band([&](Range rows) {
    for (int64_t row = rows.first; row < rows.end(); ++row) {
      std::byte* const diagonal = forms.matrix.at(row, row).data;
      std::memset(diagonal, 0, size);
      detail::copy_strided(forms.pair_at(row, row + 1), forms.stride, diagonal + size, size,
                           points - row - 1, size);
      mirror({row, 1}, row + 1, rows.end());
    }
    mirror(rows, rows.end(), points);
  });
  return matrix;
}

nb::object condensed_of(nb::handle matrix, int64_t points, int64_t size) {
  const nb::object condensed = new_bytes({points * (points - 1) / 2, size});
  const Forms forms(matrix, condensed);
  const int64_t stride = forms.matrix.column_stride;
  // Unless rows are dense, a few columns go at a time, whose cache lines then serve the whole band.
  const int64_t width = stride == size ? points : 128;
  forms.each_band([&](Range rows) {
    for (const Range columns : Range{rows.first, points - rows.first}.pieces(width)) {
      for (int64_t row = rows.first; row < std::min(rows.end(), columns.end() - 1); ++row) {
        const int64_t first = std::max(columns.first, row + 1);
        detail::copy_strided(forms.matrix.at(row, first).data, stride, forms.pair_at(row, first),
                             size, columns.end() - first, size);
      }
    }
  });
  return condensed;
}

}  // namespace

void define_squareform(nb::module_& module) {
  module.def("matrix_of", matrix_of);
  module.def("condensed_of", condensed_of);
}

}  // namespace lanefold::python
