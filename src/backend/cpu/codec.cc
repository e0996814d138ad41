#include "backend/cpu/codec.h"

#include <cmath>

#include "lanefold/detail/cpu/dispatch.h"

namespace lanefold::detail::cpu {
namespace {

template <class To>
struct Convert {
  constexpr auto operator()(auto x) const { return expr::cast<To>(x); }
};

template <class To, class From>
const MapKernel* converter(CpuTarget target) {
  return &map_kernel<TraceProgram<Convert<To>, List<From>>>(target);
}

template <class To>
struct Truth {
  constexpr auto operator()(auto byte) const { return convert<To>(quick_min(byte, 1)); }
};

template <class To, class... From>
const MapKernel* converter_from(DType stored, CpuTarget target, List<From...> /*types*/) {
  if (stored == DType::kBool) return &map_kernel<TraceProgram<Truth<To>, List<uint8_t>>>(target);
  const MapKernel* found = nullptr;
  ((found = stored == kDTypeOf<From> ? converter<To, From>(target) : found), ...);
  return found;
}

template <class Half>
struct RoundTo {
  constexpr auto operator()(auto x) const { return convert<float>(convert<Half>(x)); }
};

// x * first * second, with no slow arithmetic on a subnormal x. Its bits are put under the exponent
// of a normal number, and subtracting that number then leaves x * first.
struct Scale {
  constexpr auto operator()(auto x, auto first, auto second) const {
    using T = TypeOf<decltype(x)>;
    const auto subnormal = abs(x) < kSmallestNormal<T>;
    const auto base = quick_max(first, 1) * kSmallestNormal<T>;
    const auto raised = flip_sign(expr::bit_cast<T>(bits(abs(x)) | bits(base)) - base, x);
    return where(subnormal, raised, where(subnormal, 0, x) * first) * second;
  }
};

struct Unzip {
  template <class T, class... Part>
  constexpr auto operator()(expr::Node<op::Group, T, Part...> /*group*/) const {
    return expr::outputs(Part{}...);
  }
};

template <class T>
std::array<const MapKernel*, 3> unzippers(CpuTarget target) {
  return {&map_kernel<TraceProgram<Unzip, List<Several<T, 2>>>>(target),
          &map_kernel<TraceProgram<Unzip, List<Several<T, 3>>>>(target),
          &map_kernel<TraceProgram<Unzip, List<Several<T, 4>>>>(target)};
}

constexpr int64_t kStagedElements = 1024;
constexpr int64_t kLargestConvertedElement = 8;

// Cuts a block into pieces that fit the staging buffer.
template <class Visit>
void for_each_staged(int64_t rows, int64_t columns, Visit visit) {
  const int64_t width = std::min(columns, kStagedElements / std::min<int64_t>(rows, 16));
  const int64_t height = kStagedElements / width;
  for (int64_t row = 0; row < rows; row += height) {
    for (int64_t column = 0; column < columns; column += width) {
      visit(row, column, std::min(height, rows - row), std::min(width, columns - column));
    }
  }
}

}  // namespace

Scaler::Scaler(DType computed, CpuTarget target)
    : kernel_(computed == DType::kFloat64
                  ? &map_kernel<TraceProgram<Scale, List<double>, List<double, double>>>(target)
                  : &map_kernel<TraceProgram<Scale, List<float>, List<float, float>>>(target)) {}

void Scaler::operator()(int exponent, Tile<std::byte> from, Tile<std::byte> to, int64_t rows,
                        int64_t columns) const {
  // The power may be out of range itself. Only the second of its two factors rounds.
  const int64_t size = kernel_->element_bytes[0];
  const int most = size == sizeof(float) ? 100 : 1000;
  const int large = std::clamp(exponent, -most, most);
  const int first = exponent > 0 ? large : exponent - large;
  const Param factors[] = {{std::ldexp(1.0, first)}, {std::ldexp(1.0, exponent - first)}};
  const bool dense = from.pitch == columns * size && to.pitch == from.pitch;
  run_map(*kernel_, factors, dense ? 1 : rows, dense ? rows * columns : columns, from, to);
}

Codec Codec::converting(DType stored, DType dtype, CpuTarget target) {
  using Reals = List<int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
                     Float16, BFloat16, float>;
  const DType computed = compute_dtype(dtype);
  if (stored == computed || (computed == DType::kFloat32 && kFloats.contains(stored)))
    return {stored, computed, target};
  Codec codec;
  codec.size_ = codec.alignment_ = size_of(stored);
  codec.computed_size_ = size_of(computed);
  codec.widen_ = computed == DType::kFloat64 ? converter_from<double>(stored, target, Reals{})
                                             : converter_from<float>(stored, target, Reals{});
  if (dtype == DType::kFloat16)
    codec.round_ = &map_kernel<TraceProgram<RoundTo<Float16>, List<float>>>(target);
  if (dtype == DType::kBFloat16)
    codec.round_ = &map_kernel<TraceProgram<RoundTo<BFloat16>, List<float>>>(target);
  return codec;
}

Codec::Codec(DType stored, DType computed, CpuTarget target, int count)
    : size_(int64_t{size_of(stored)} * count),
      computed_size_(int64_t{size_of(computed)} * count),
      alignment_(size_of(stored) / (kComplex.contains(stored) ? 2 : 1)) {
  if (size_ == computed_size_) {
    if (size_ == alignment_ && size_ == 4) unzip_ = unzippers<float>(target);
    if (size_ == alignment_ && size_ == 8) unzip_ = unzippers<double>(target);
    return;
  }
  const bool brain = stored == DType::kBFloat16;
  widen_ = brain ? converter<float, BFloat16>(target) : converter<float, Float16>(target);
  narrow_ = brain ? converter<BFloat16, float>(target) : converter<Float16, float>(target);
}

void Codec::convert(const MapKernel& kernel, const std::byte* from, int64_t from_pitch,
                    std::byte* to, int64_t to_pitch, int64_t rows, int64_t columns) const {
  const int64_t length = columns * (size_ / widen_->element_bytes[0]);
  const bool dense = from_pitch == length * kernel.element_bytes[0] &&
                     to_pitch == length * kernel.element_bytes[1];
  run_map(kernel, nullptr, dense ? 1 : rows, dense ? rows * length : length,
          Tile<const std::byte>{from, from_pitch}, Tile<std::byte>{to, to_pitch});
}

void Codec::load(const Source& from, std::byte* to, int64_t to_pitch, int64_t rows,
                 int64_t columns) const {
  load_stored(from, to, to_pitch, rows, columns);
  const Tile<std::byte> loaded{to, to_pitch};
  if (round_ != nullptr) run_map(*round_, nullptr, rows, columns, loaded, loaded);
  if (exponent_ != 0) scaler_(exponent_, loaded, loaded, rows, columns);
}

void Codec::load_stored(const Source& from, std::byte* to, int64_t to_pitch, int64_t rows,
                        int64_t columns) const {
  const Destination computed{to, to_pitch, computed_size_};
  if (unzip_[0] != nullptr && rows >= 2 && rows <= 4 && from.column_stride == rows * size_ &&
      is_dense(from.data, 0, from.row_stride) && columns >= unzip_[rows - 2]->step) {
    MapArgs args{
        .data = {bytes_of(from.data)}, .pitch = {}, .rows = 1, .length = columns, .streams = true};
    for (int64_t row = 0; row < rows; ++row) args.data[1 + row] = to + (row * to_pitch);
    run_map(*unzip_[rows - 2], nullptr, args);
  } else if (widen_ == nullptr) {
    copy_block(from, computed, rows, columns, size_);
  } else if (is_dense(from.data, from.row_stride, from.column_stride)) {
    convert(*widen_, from.data, from.row_stride, to, to_pitch, rows, columns);
  } else {
    alignas(kCacheLine) std::byte staged[kStagedElements * kLargestConvertedElement];
    for_each_staged(rows, columns, [&](int64_t row, int64_t column, int64_t height, int64_t width) {
      copy_block(from.at(row, column), {staged, width * size_, size_}, height, width, size_);
      convert(*widen_, staged, width * size_, computed.at(row, column).data, to_pitch, height,
              width);
    });
  }
}

void Codec::store(const std::byte* from, int64_t from_pitch, const Destination& to, int64_t rows,
                  int64_t columns) const {
  const Source computed{from, from_pitch, computed_size_};
  if (narrow_ == nullptr) {
    copy_block(computed, to, rows, columns, size_);
  } else if (is_dense(to.data, to.row_stride, to.column_stride)) {
    convert(*narrow_, from, from_pitch, to.data, to.row_stride, rows, columns);
  } else {
    alignas(kCacheLine) std::byte staged[kStagedElements * kLargestConvertedElement];
    for_each_staged(rows, columns, [&](int64_t row, int64_t column, int64_t height, int64_t width) {
      convert(*narrow_, computed.at(row, column).data, from_pitch, staged, width * size_, height,
              width);
      copy_block({staged, width * size_, size_}, to.at(row, column), height, width, size_);
    });
  }
}

int lanes_of(DType computed, CpuTarget target) {
  const MapKernel* kernel = computed == DType::kFloat64 ? converter<double, double>(target)
                                                        : converter<float, float>(target);
  return kernel->step / kPanelVectors;
}

TransposeLoop transpose_for(DType computed, CpuTarget target) {
  return computed == DType::kFloat64 ? LANEFOLD_KERNEL_FOR(target, Transpose<double>)
                                     : LANEFOLD_KERNEL_FOR(target, Transpose<float>);
}

ScanLoop scan_for(DType computed, CpuTarget target) {
  return computed == DType::kFloat64 ? LANEFOLD_KERNEL_FOR(target, Scan<double>)
                                     : LANEFOLD_KERNEL_FOR(target, Scan<float>);
}

}  // namespace lanefold::detail::cpu
