#pragma once

#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <span>

namespace lanefold::fuzz {

/// Turns the fuzzer's bytes into decisions. After the last byte they go on at random, seeded by the
/// bytes, so that a short input also gives a whole call.
class Choices {
 public:
  explicit Choices(std::span<const uint8_t> bytes) : bytes_(bytes) {
    for (const uint8_t byte : bytes) state_ = random_bits() + byte;
  }

  /// Uses up no byte: for the many elements of a tensor.
  uint64_t random_bits() {
    state_ = (state_ * 6364136223846793005U) + 1442695040888963407U;
    const uint64_t mixed = (state_ ^ (state_ >> 32)) * 0xD6E8FEB86659FD93U;
    return mixed ^ (mixed >> 32);
  }
  int64_t random_below(int64_t count) { return static_cast<int64_t>(random_bits() % count); }

  int64_t below(int64_t count) {
    if (bytes_.empty() || count > 256) return random_below(count);
    const uint8_t byte = bytes_.front();
    bytes_ = bytes_.subspan(1);
    // The fuzzer favours bytes such as 0 and 255, which must not make a rare choice common.
    return ((int64_t{byte} * 167) + (29 * ++taken_)) % 256 % count;
  }
  int64_t between(int64_t least, int64_t most) { return least + below(most - least + 1); }
  bool one_in(int64_t count) { return below(count) == 0; }

  template <class List>
  auto& among(List& list) {
    return list[below(std::ssize(list))];
  }
  template <class T>
  T pick(std::initializer_list<T> options) {
    return options.begin()[below(std::ssize(options))];
  }

  /// Near a power of two, up to the limit of 64 bits.
  int64_t huge() {
    const auto power = static_cast<uint64_t>(1) << between(16, 63);
    return static_cast<int64_t>(power - between(power >> 63 != 0 ? 1 : 0, 2));
  }
  int64_t any_integer() {
    if (one_in(2)) return between(-18, 18);
    return one_in(2) ? huge() : -huge() - 1;
  }

 private:
  std::span<const uint8_t> bytes_;
  uint64_t state_ = 0;
  int64_t taken_ = 0;
};

}  // namespace lanefold::fuzz
