#pragma once

#include <cstddef>
#include <memory>

#include "lanefold/detail/core/device.h"
#include "lanefold/detail/core/dims.h"
#include "lanefold/detail/core/dtype.h"

namespace lanefold {

namespace detail {
struct IndexedPoints;
}  // namespace detail

/// Everything about a tensor but its data, which is all that planning needs.
struct LANEFOLD_API TensorSpec {
  DType dtype = DType::kFloat32;
  Dims shape;
  /// In bytes, so that a field of a record array is a tensor too. May be zero or negative.
  Dims byte_strides;
  Device device;
  /// Set for the points of an Index. A search of them uses what the index has prepared.
  std::shared_ptr<const detail::IndexedPoints> index;

  TensorSpec() = default;
  /// Row-major and dense.
  TensorSpec(DType dtype, const Dims& shape);
  /// `strides` count elements, as in DLPack and PyTorch.
  TensorSpec(DType dtype, const Dims& shape, const Dims& strides);

  int rank() const { return shape.size(); }
  /// The number of elements, or INT64_MAX if there are more.
  int64_t count() const;
  /// The same, on another device.
  TensorSpec on(Device where) const {
    TensorSpec moved = *this;
    moved.device = where;
    return moved;
  }
  bool operator==(const TensorSpec&) const = default;
};

/// A tensor in memory that someone else owns. Use the aliases View and ConstView.
template <class Void>
struct BasicView {
  Void* data = nullptr;
  TensorSpec spec;

  BasicView(Void* first, const TensorSpec& described) : data(first), spec(described) {}
  template <class T>
  BasicView(T* first, const Dims& shape) : data(first), spec(kDTypeOf<T>, shape) {}
  template <class T>
  BasicView(T* first, const Dims& shape, const Dims& strides)
      : data(first), spec(kDTypeOf<T>, shape, strides) {}
  template <class Other>
    requires(std::is_const_v<Void> && !std::is_const_v<Other>)
  BasicView(const BasicView<Other>& other) : data(other.data), spec(other.spec) {}

  /// The same pointer and layout, declared to be on a device. Nothing is copied.
  BasicView on(Device where) const { return {data, spec.on(where)}; }
};
using View = BasicView<void>;
using ConstView = BasicView<const void>;

/// A dense tensor, as the one-line calls return. Copies share the memory.
class LANEFOLD_API Tensor : public View {
 public:
  /// Leaves the elements unset. Throws MemoryError.
  Tensor(DType dtype, const Dims& shape, Device device = {});

  /// The elements in row-major order. Throws TypeError unless they are of type T and on the host.
  template <class T>
  std::span<T> values() const {
    require_readable(kDTypeOf<T>);
    return {static_cast<T*>(data), static_cast<size_t>(spec.count())};
  }

 private:
  void require_readable(DType dtype) const;

  std::shared_ptr<std::byte> memory_;
};

}  // namespace lanefold
