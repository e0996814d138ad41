#pragma once

#include "backend/cpu/codec.h"
#include "schedule/search.h"

namespace lanefold::detail::cpu {

inline Source points_of(const Search& search, const Cloud& cloud) {
  const TensorSpec& spec = search.spec(Search::kPoints);
  return {cloud.operand(Search::kPoints), broadcast_stride(spec, 2), broadcast_stride(spec, 1)};
}

/// Reads single rows of x1 or x2 in the compute type.
class RowReader {
 public:
  RowReader(const Search& search, Search::Operand operand, CpuTarget target)
      : codec_(Codec::converting(search.spec(operand).dtype, search.dtype, target)),
        features_(search.features()),
        stride_(features_ > 1 ? search.last_stride(operand) : codec_.size()) {}

  /// The row itself if it can be used as it is, else a copy in `buffer`.
  template <class T>
  const T* read(const std::byte* row, T* buffer) const {
    if (codec_.is_direct(row, 0, stride_)) return reinterpret_cast<const T*>(row);
    if (codec_.converts()) {
      codec_.load({row, 0, stride_}, bytes_of(buffer), 0, 1, features_);
    } else {
      for (int64_t i = 0; i < features_; ++i) buffer[i] = read_at<T>(row + (i * stride_));
    }
    return buffer;
  }

  bool is_direct(const Source& rows) const {
    return codec_.is_direct(rows.data, rows.row_stride, stride_);
  }

  /// Whether two rows hold the same bytes.
  bool are_same(const std::byte* a, const std::byte* b) const {
    for (int64_t i = 0; i < features_; ++i) {
      if (std::memcmp(a + (i * stride_), b + (i * stride_), codec_.size()) != 0) return false;
    }
    return true;
  }

 private:
  Codec codec_;
  int64_t features_;
  int64_t stride_;
};

}  // namespace lanefold::detail::cpu
