// Conversions. long double holds every value of every dtype, so the references round only once.
#include "formula_support.h"

namespace lanefold::test {
namespace {

template <class T>
using Limits = std::numeric_limits<T>;

template <class To>
To saturated(long double x) {
  if (std::isnan(x)) return Limits<To>::quiet_NaN();  // For an integer, that is 0.
  return static_cast<To>(std::clamp<long double>(x, Limits<To>::lowest(), Limits<To>::max()));
}

template <class To, class From>
To converted(From x) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>)
    return saturated<To>(x);
  else
    return static_cast<To>(x);
}

// Around each power of two, and each nearby tie of float16, bfloat16, float32 and float64.
template <class T>
Tensor boundaries() {
  const Tensor start = probes(kDTypeOf<T>, 300);
  std::vector<T> values(start.values<T>().begin(), start.values<T>().end());
  for (int exponent = -1; exponent <= 64; ++exponent) {
    for (const long double factor : {1.0L, 1 - 0x1p-9L, 1 - 0x1p-12L, 1 + 0x1p-8L, 1 + 0x3p-8L,
                                     1 + 0x1p-11L, 1 + 0x3p-11L, 1 + 0x1p-24L, 1 + 0x1p-53L}) {
      for (const long double step : {-1.0L, 0.0L, 1.0L}) {
        values.push_back(saturated<T>(std::ldexp(factor, exponent) + step));
        values.push_back(saturated<T>(step - std::ldexp(factor, exponent)));
      }
    }
  }
  return tensor_of(values);
}

template <class T>
void check_casts() {
  const Tensor in = boundaries<T>();
  EXPECT_TRUE(follows(user::casts(), {in}, [&](size_t i) -> Row {
    const T x = at<T>(in, i);
    return {converted<int8_t>(x),   converted<uint8_t>(x),  converted<int16_t>(x),
            converted<int32_t>(x),  converted<uint32_t>(x), converted<int64_t>(x),
            converted<uint64_t>(x), converted<float>(x),    converted<double>(x)};
  }));
  EXPECT_TRUE(follows(user::saturating_casts(), {in}, [&](size_t i) -> Row {
    const long double x = at<T>(in, i);
    return {saturated<int8_t>(x),   saturated<uint16_t>(x), saturated<int32_t>(x),
            saturated<uint64_t>(x), saturated<float>(x),    saturated<double>(x)};
  }));
  EXPECT_TRUE(follows(user::to_halves(), {in}, [&](size_t i) -> Row {
    const long double x = at<T>(in, i);
    return {nearest<Float16>(x), nearest<BFloat16>(x),
            nearest<Float16>(std::clamp(x, -65504.0L, 65504.0L)),
            nearest<BFloat16>(std::clamp(x, -0x1.FEp127L, 0x1.FEp127L))};
  }));
}

// Each finite value, the midpoint above it, and that midpoint's two neighbours in T.
template <class T>
void check_ties(DType half) {
  const std::vector<long double> values = widened(every_pattern(half));
  const int infinity = nearest_bits(half, HUGE_VALL);
  std::vector<T> in;
  std::vector<int> expected;
  for (const int sign : {0, 0x8000}) {
    for (int low = sign; low < sign + infinity; ++low) {
      const long double gap = low + 1 == sign + infinity ? values[low] - values[low - 1]
                                                         : values[low + 1] - values[low];
      const auto middle = static_cast<T>(values[low] + (gap / 2));
      in.insert(in.end(), {static_cast<T>(values[low]), std::nextafter(middle, T{0}), middle,
                           std::nextafter(middle, 2 * middle)});
      expected.insert(expected.end(), {low, low, low + (low & 1), low + 1});
    }
  }
  const size_t output = half == DType::kFloat16 ? 0 : 1;
  for (const Machine& machine : every_machine()) {
    const std::vector<Tensor> out = run_operator(user::to_halves(), {tensor_of(in)}, {}, machine);
    const auto* const plain = static_cast<const uint16_t*>(out[output].data);
    const auto* const clamped = static_cast<const uint16_t*>(out[output + 2].data);
    for (size_t i = 0, count = in.size(); i < count; ++i) {
      const int bits = expected[i];
      if (plain[i] != bits || clamped[i] != bits - ((bits & 0x7FFF) == infinity ? 1 : 0))
        FAIL() << in[i] << " to " << name_of(half) << " on " << describe(machine);
    }
  }
}

template <class Half>
void check_widening() {
  const Tensor in = every_pattern(kDTypeOf<Half>);
  const std::vector<long double> values = widened(in);
  EXPECT_TRUE(follows(user::from_halves(), {in}, [&](size_t i) -> Row {
    const auto x = static_cast<float>(values[i]);
    return {x, double{x}, at<Half>(in, i), nearest<Half>((x * 3) + 1)};
  }));
}

TEST(Cast, FromIntegers) {
  check_casts<int8_t>();
  check_casts<uint16_t>();
  check_casts<int32_t>();
  check_casts<int64_t>();
  check_casts<uint64_t>();
}

TEST(Cast, FromFloats) {
  check_casts<float>();
  check_casts<double>();
}

TEST(Cast, NarrowsToNearestEvenAtEveryTie) {
  for (const DType half : {DType::kFloat16, DType::kBFloat16}) {
    check_ties<float>(half);
    check_ties<double>(half);
  }
}

TEST(Cast, WidensEveryPatternAndRoundsBackOnce) {
  check_widening<Float16>();
  check_widening<BFloat16>();
}

TEST(Cast, NanStaysNanWhereverItsPayloadIs) {
  const uint32_t words[] = {0x7F800001, 0xFF800001, 0x7FFFFFFF, 0xFFFFFFFF, 0x7F808000};
  EXPECT_TRUE(
      follows(user::to_halves(), {tensor_of(DType::kFloat32, words, {5})}, [](size_t) -> Row {
        return {Float16{0x7FFF}, BFloat16{0x7FFF}, Float16{0x7FFF}, BFloat16{0x7FFF}};
      }));
}

TEST(Cast, OfBits) {
  std::vector<float> in;
  const Tensor candidates = probes(DType::kFloat32, 300);
  std::ranges::copy_if(candidates.values<float>(), std::back_inserter(in),
                       [](float x) { return !std::isnan(x); });
  EXPECT_TRUE(follows(user::bit_casts(), {tensor_of(in)}, [&](size_t i) -> Row {
    return {std::bit_cast<uint32_t>(in[i]), std::bit_cast<int32_t>(in[i]) >> 23, -in[i],
            nearest<BFloat16>(in[i]).bits};
  }));
}

TEST(Cast, SeesAnIntegerThatHasAlreadyWrapped) {
  EXPECT_TRUE(gives(user::negated_as_float(), {tensor_of(std::vector<uint8_t>(301, 9))},
                    {tensor_of(std::vector<float>(301, 247))}));
}

TEST(Cast, ConditionsServeEveryWidth) {
  const Tensor in = boundaries<float>();
  EXPECT_TRUE(follows(user::mixed_widths(), {in}, [&](size_t i) -> Row {
    const auto x = at<float>(in, i);
    const auto small = saturated<int8_t>(x);
    return {x > 1 ? double{x} : 0.1, x < 1 ? small : int8_t{7}, int16_t{x > 1},
            small < 0 && x > -100, std::bit_cast<uint32_t>(x) > 5 ? x : 1};
  }));
}

}  // namespace
}  // namespace lanefold::test
