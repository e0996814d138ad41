// Finding, loading and storing elements.
#pragma once

#include "lanefold/detail/cuda/evaluate.h"

namespace lanefold::detail::cuda {

template <class T>
LANEFOLD_DEVICE T smaller(T a, T b) {
  return b < a ? b : a;
}

LANEFOLD_DEVICE int lane_index() { return thread_index() % kWarp; }
/// How many earlier lanes have their bit set in the result of a ballot.
LANEFOLD_DEVICE int bits_below_lane(uint32_t lanes) {
  return count_bits(lanes & ((1U << lane_index()) - 1));
}
LANEFOLD_DEVICE int64_t grid_thread() { return (block_index() * kThreads) + thread_index(); }
LANEFOLD_DEVICE int64_t grid_threads() { return block_count() * kThreads; }

LANEFOLD_DEVICE bool is_aligned(const void* address, int bytes) {
  return (reinterpret_cast<uintptr_t>(address) & (bytes - 1)) == 0;
}

/// Removes the lowest digit of `number`, in the divisor's base, and returns it.
LANEFOLD_DEVICE int64_t take_digit(int64_t& number, const Divisor& base) {
  const auto whole = static_cast<uint64_t>(number);
  number = static_cast<int64_t>((multiply_high(whole, base.multiplier) + whole) >> base.shift);
  return static_cast<int64_t>(whole) - (number * base.value);
}

/// Adds the byte offsets of a position to those of the first kCount tensors.
template <size_t kCount, size_t N>
LANEFOLD_DEVICE void advance(std::byte* (&pointers)[kCount], const Space<N>& space,
                             const AxisGroup& axes, int64_t position) {
  LANEFOLD_UNROLL_BY(1) for (int axis = axes.end - 1; axis > axes.first; --axis) {
    const int64_t index = take_digit(position, space.extents[axis]);
    LANEFOLD_UNROLL_ALL for (size_t i = 0; i < kCount; ++i) pointers[i] +=
        index * space.strides[axis][i];
  }
  LANEFOLD_UNROLL_ALL for (size_t i = 0; i < kCount; ++i) pointers[i] +=
      position * space.strides[axes.first][i];
}

/// The byte offset of a position in one tensor.
template <size_t N>
LANEFOLD_DEVICE int64_t offset_of(const Space<N>& space, const AxisGroup& axes, int64_t position,
                                  int tensor) {
  int64_t offset = 0;
  LANEFOLD_UNROLL_BY(1) for (int axis = axes.end - 1; axis > axes.first; --axis) {
    offset += take_digit(position, space.extents[axis]) * space.strides[axis][tensor];
  }
  return offset + (position * space.strides[axes.first][tensor]);
}

LANEFOLD_DEVICE bool is_one_axis(const AxisGroup& axes) { return axes.end == axes.first + 1; }

/// How many merges follow leaf number `leaf` of a binary tree, with `depth` values waiting.
LANEFOLD_DEVICE int merges_after(int64_t leaf, bool is_last, int depth) {
  int merges = 0;
  for (; (leaf & 1) != 0; leaf >>= 1) ++merges;
  return is_last ? depth : merges;
}

template <class T, int kCount>
struct Values {
  T at[kCount];
};

// The bytes that one load or store instruction moves.
template <size_t kBytes>
struct alignas(kBytes) Word {
  uint32_t parts[kBytes / 4];
};

/// For memory that is aligned to the size of all kCount values, or to 16 bytes if that is less.
template <class T, int kCount>
LANEFOLD_DEVICE Values<T, kCount> load_wide(const void* from) {
  constexpr size_t kBytes = sizeof(T) * kCount;
  using Piece = Word<(kBytes < 16 ? kBytes : 16)>;
  Piece pieces[kBytes / sizeof(Piece)];
  LANEFOLD_UNROLL_ALL for (size_t i = 0; i < kBytes / sizeof(Piece); ++i) pieces[i] =
      static_cast<const Piece*>(from)[i];
  Values<T, kCount> values;
  memcpy(&values, pieces, kBytes);
  return values;
}

template <class T, int kCount>
LANEFOLD_DEVICE void store_wide(const Values<T, kCount>& values, void* to) {
  constexpr size_t kBytes = sizeof(T) * kCount;
  using Piece = Word<(kBytes < 16 ? kBytes : 16)>;
  Piece pieces[kBytes / sizeof(Piece)];
  memcpy(pieces, &values, kBytes);
  LANEFOLD_UNROLL_ALL for (size_t i = 0; i < kBytes / sizeof(Piece);
                           ++i) static_cast<Piece*>(to)[i] = pieces[i];
}

/// The value of another lane of the warp, whose number wraps around.
template <class T>
LANEFOLD_DEVICE T from_lane(T value, int lane) {
  Values<uint32_t, (sizeof(T) + 3) / 4> words{};
  memcpy(&words, &value, sizeof(T));
  LANEFOLD_UNROLL_ALL for (uint32_t& word : words.at) word = shuffle(word, lane);
  memcpy(&value, &words, sizeof(T));
  return value;
}

/// One element as a formula sees it: the values of its parts.
template <class Seen>
using Element = Values<Lane<typename Parts<Seen>::Part>, Parts<Seen>::kCount>;

template <class Seen, class Stored>
LANEFOLD_DEVICE Element<Seen> read_element(const void* from) {
  using Part = typename Parts<Stored>::Part;
  Element<Seen> element;
  LANEFOLD_UNROLL_ALL for (size_t i = 0; i < Parts<Seen>::kCount; ++i) {
    element.at[i] =
        convert_stored<typename Parts<Seen>::Part, Part>(static_cast<const Lane<Part>*>(from)[i]);
  }
  return element;
}

/// `result` is what an output of type Seen evaluates to.
template <class Seen, class Stored, class Result>
LANEFOLD_DEVICE void write_element(const Result& result, void* to) {
  using Part = typename Parts<Stored>::Part;
  Element<Seen> element;
  memcpy(&element, &result, sizeof element);
  LANEFOLD_UNROLL_ALL for (size_t i = 0; i < Parts<Seen>::kCount; ++i) {
    static_cast<Lane<Part>*>(to)[i] =
        convert_stored<Part, typename Parts<Seen>::Part>(element.at[i]);
  }
}

/// Binds a formula's placeholders to the parts of its inputs.
template <class... Seen>
struct Binder {
  template <size_t... kPart>
  static LANEFOLD_DEVICE auto parts(const Param* params, const Slots<Element<Seen>...>& elements,
                                    std::index_sequence<kPart...> /*parts*/) {
    return cuda::bind(params,
                      slot<kInputOf<kPart, Seen...>>(elements).at[kPartWithin<kPart, Seen...>]...);
  }
  static LANEFOLD_DEVICE auto scope(const Param* params, const Element<Seen>&... elements) {
    return parts(params, {{elements}...}, std::make_index_sequence<(Parts<Seen>::kCount + ...)>{});
  }
};

template <size_t I, class... T>
auto type_at(List<T...>) -> std::remove_cvref_t<decltype(slot<I>(Slots<T...>{}))>;
template <size_t I, class Types>
using TypeAt = decltype(type_at<I>(Types{}));

}  // namespace lanefold::detail::cuda
