#pragma once

#include "lanefold/detail/cpu/kernel.h"

namespace lanefold::detail::cpu {

/// Runs a map kernel on rows of any length. An output may be exactly one of the inputs.
Flagged run_map(const MapKernel& kernel, const Param* params, const MapArgs& args);

/// Rows of T, `pitch` elements apart.
template <class T>
struct Tile {
  T* data;
  int64_t pitch;

  T* row(int64_t index) const { return data + (index * pitch); }
  Tile at(int64_t row_index, int64_t column) const { return {row(row_index) + column, pitch}; }
  std::byte* bytes() const {
    return reinterpret_cast<std::byte*>(const_cast<std::remove_const_t<T>*>(data));
  }
  int64_t byte_pitch() const { return pitch * static_cast<int64_t>(sizeof(T)); }
  Tile<std::byte> as_bytes() const { return {bytes(), byte_pitch()}; }
};

/// The tiles are the inputs and then the outputs.
template <class... T>
Flagged run_map(const MapKernel& kernel, const Param* params, int64_t rows, int64_t length,
                const Tile<T>&... tiles) {
  MapArgs args;  // NOLINT(*-member-init): filling the unused operands shows on small tiles.
  args.rows = rows;
  args.length = length;
  size_t operand = 0;
  ((args.data[operand] = tiles.bytes(), args.pitch[operand++] = tiles.byte_pitch()), ...);
  return run_map(kernel, params, args);
}

}  // namespace lanefold::detail::cpu
