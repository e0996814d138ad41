// The overlap checks, against marking every byte. They may err only towards "overlaps".
#include <bitset>
#include <random>

#include "core/arithmetic.h"
#include "core/tensor/overlap.h"
#include "support.h"

namespace lanefold::test {
namespace {

using detail::may_overlap;
using detail::may_overlap_itself;

constexpr int kTrials = 20000;
constexpr int64_t kBytes = 1024;
constexpr std::byte kMemory[kBytes] = {};

struct Footprint {
  std::bitset<kBytes> bytes;
  int64_t lowest = kBytes;
  int64_t highest = -1;
  bool repeats = false;

  Footprint(int64_t first, const TensorSpec& spec) {
    for (int64_t element = 0; element < spec.count(); ++element) {
      int64_t offset = first;
      int64_t rest = element;
      for (int axis = 0; axis < spec.rank(); rest /= spec.shape[axis++]) {
        offset += rest % spec.shape[axis] * spec.byte_strides[axis];
      }
      for (int64_t byte = offset; byte < offset + size_of(spec.dtype); ++byte) {
        repeats = repeats || bytes.test(byte);
        bytes.set(byte);
        lowest = std::min(lowest, byte);
        highest = std::max(highest, byte);
      }
    }
  }
};

class Overlap : public testing::Test {
 protected:
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % (high - low + 1));
  }

  // Strides are often multiples of `unit`, since shared periods are the subtle case.
  TensorSpec random_spec(int64_t unit) {
    TensorSpec spec;
    spec.dtype = kEveryFloat[between(0, 3)];
    for (int64_t rank = between(0, 3); rank > 0; --rank) {
      spec.shape.push_back(between(0, 30) == 0 ? 0 : between(1, 4));
      spec.byte_strides.push_back(between(0, 2) == 0 ? between(-40, 40) : unit * between(-2, 2));
    }
    return spec;
  }

 private:
  std::mt19937_64 random_{7};  // NOLINT(bugprone-random-generator-seed)
};

TEST_F(Overlap, BetweenTensorsIsNeverMissed) {
  int shared = 0;
  int cleared_though_interleaved = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    const int64_t unit = between(2, 24);
    const TensorSpec a = random_spec(unit);
    const TensorSpec b = random_spec(unit);
    const int64_t a_first = kBytes / 2;
    const int64_t b_first = a_first + between(-40, 40);
    const Footprint a_bytes(a_first, a);
    const Footprint b_bytes(b_first, b);
    const bool reported = may_overlap(kMemory + a_first, a, kMemory + b_first, b);
    if ((a_bytes.bytes & b_bytes.bytes).any()) {
      ++shared;
      ASSERT_TRUE(reported) << "trial " << trial;
    } else if (a_bytes.highest < b_bytes.lowest || b_bytes.highest < a_bytes.lowest) {
      ASSERT_FALSE(reported) << "trial " << trial;
    } else if (!reported) {
      ++cleared_though_interleaved;
    }
  }
  EXPECT_GT(shared, kTrials / 10);
  EXPECT_GT(cleared_though_interleaved, kTrials / 100);
}

TEST_F(Overlap, WithinATensorIsNeverMissed) {
  int repeating = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    const TensorSpec spec = random_spec(between(2, 24));
    if (!Footprint(kBytes / 2, spec).repeats) continue;
    ++repeating;
    ASSERT_TRUE(may_overlap_itself(spec))
        << to_string(spec.shape) << " with byte strides " << to_string(spec.byte_strides);
  }
  EXPECT_GT(repeating, kTrials / 10);
}

TEST_F(Overlap, SlicedFlippedAndTransposedArraysAreAccepted) {
  for (int trial = 0; trial < 1000; ++trial) {
    TensorSpec spec(DType::kFloat32, {between(1, 7), between(1, 7), between(1, 7)});
    for (int axis = 0; axis < 3; ++axis) {
      const int64_t step = between(1, 3);
      spec.shape[axis] = between(1, detail::ceil_div(spec.shape[axis], step));
      spec.byte_strides[axis] *= between(0, 1) == 0 ? step : -step;
      const auto other = static_cast<int>(between(0, axis));
      std::swap(spec.shape[axis], spec.shape[other]);
      std::swap(spec.byte_strides[axis], spec.byte_strides[other]);
    }
    ASSERT_FALSE(may_overlap_itself(spec))
        << to_string(spec.shape) << " with byte strides " << to_string(spec.byte_strides);
  }
}

TEST_F(Overlap, ColumnsOfOneMatrixAreApart) {
  const TensorSpec three_columns(DType::kFloat32, {10, 3}, {6, 1});
  EXPECT_FALSE(may_overlap(kMemory, three_columns, kMemory + 12, three_columns));
  EXPECT_TRUE(may_overlap(kMemory, three_columns, kMemory + 11, three_columns));
  EXPECT_TRUE(may_overlap(kMemory, three_columns, kMemory + 13, three_columns));
}

}  // namespace
}  // namespace lanefold::test
