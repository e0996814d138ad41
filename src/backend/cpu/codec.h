#pragma once

#include "backend/cpu/copy.h"
#include "backend/cpu/map/run_map.h"
#include "core/memory/arena.h"

namespace lanefold::detail::cpu {

/// Multiplies by any power of two, rounding once. It does no arithmetic on a subnormal operand, so
/// the exponent is negative only for operands that are not.
class Scaler {
 public:
  Scaler() = default;
  Scaler(DType computed, CpuTarget target);

  void operator()(int exponent, Tile<std::byte> from, Tile<std::byte> to, int64_t rows,
                  int64_t columns) const;

 private:
  const MapKernel* kernel_ = nullptr;
};

/// Moves blocks between a tensor, in its own dtype and strides, and dense rows of the compute type.
/// This is why kernels exist for compute types only.
class Codec {
 public:
  Codec() = default;
  /// An element is `count` neighbouring values.
  Codec(DType stored, DType computed, CpuTarget target, int count = 1);

  /// For an input that is converted to `dtype`, a float, and then computed as that is.
  static Codec converting(DType stored, DType dtype, CpuTarget target);

  /// From now on, loads multiply by 2 to this power.
  void scale_loads(const Scaler& scaler, int exponent) {
    scaler_ = scaler;
    exponent_ = exponent;
  }

  int64_t size() const { return size_; }
  int64_t computed_size() const { return computed_size_; }
  bool converts() const { return widen_ != nullptr || exponent_ != 0; }
  bool is_dense(const std::byte* data, int64_t row_stride, int64_t column_stride) const {
    return column_stride == size_ &&
           ((reinterpret_cast<uintptr_t>(data) | row_stride) & (alignment_ - 1)) == 0;
  }
  /// Whether a kernel may work on this memory as it is.
  bool is_direct(const std::byte* data, int64_t row_stride, int64_t column_stride) const {
    return !converts() && is_dense(data, row_stride, column_stride);
  }
  void load(const Source& from, std::byte* to, int64_t to_pitch, int64_t rows,
            int64_t columns) const;
  void store(const std::byte* from, int64_t from_pitch, const Destination& to, int64_t rows,
             int64_t columns) const;

 private:
  void load_stored(const Source& from, std::byte* to, int64_t to_pitch, int64_t rows,
                   int64_t columns) const;
  void convert(const MapKernel& kernel, const std::byte* from, int64_t from_pitch, std::byte* to,
               int64_t to_pitch, int64_t rows, int64_t columns) const;

  int64_t size_ = 0;
  int64_t computed_size_ = 0;
  int64_t alignment_ = 1;
  const MapKernel* widen_ = nullptr;
  const MapKernel* narrow_ = nullptr;
  /// Rounds converted values to a 16-bit dtype.
  const MapKernel* round_ = nullptr;
  Scaler scaler_;
  int exponent_ = 0;
  /// For 2, 3 or 4 rows that are interleaved in memory.
  std::array<const MapKernel*, 3> unzip_{};
};

/// Has no branch, so that it vectorises.
template <class T>
bool are_finite(const T* values, int64_t count) {
  // Only an exponent of all ones carries into the sign bit.
  constexpr auto kExponent = std::bit_cast<Bits<T>>(std::numeric_limits<T>::infinity());
  constexpr auto kOne = std::bit_cast<Bits<T>>(std::numeric_limits<T>::min());
  Bits<T> carries = 0;
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i)
    carries |= (std::bit_cast<Bits<T>>(values[i]) & kExponent) + kOne;
  return !std::signbit(std::bit_cast<T>(carries));
}

/// The lanes in one vector of `computed`, which is float32 or float64.
int lanes_of(DType computed, CpuTarget target);
TransposeLoop transpose_for(DType computed, CpuTarget target);
ScanLoop scan_for(DType computed, CpuTarget target);

}  // namespace lanefold::detail::cpu
