// The exact operations of the expression language, and what surrounds a formula.
#include "formula_support.h"

namespace lanefold::test {
namespace {

template <class T>
void check_comparisons() {
  const auto in = tuples_of(probes(kDTypeOf<T>, 20), 2);
  EXPECT_TRUE(follows(user::comparisons(), in, [&](size_t i) -> Row {
    const T a = at<T>(in[0], i);
    const T b = at<T>(in[1], i);
    return {a == b,  a != b, (a < b),       a <= b,
            (a > b), a >= b, std::isnan(a), (a < b || a == 1) && !(b > 2)};
  }));
}

template <class T>
void check_floats() {
  const auto in = tuples_of(probes(kDTypeOf<T>, 4), 3);
  EXPECT_TRUE(follows(user::float_arithmetic(), in, [&](size_t i) -> Row {
    const T a = at<T>(in[0], i);
    const T b = at<T>(in[1], i);
    const T c = at<T>(in[2], i);
    return {
        a + b, a - b, a * b, a / b, -a, std::abs(a), T(0.1) - a, (a * b) + c, std::fma(a, b, c)};
  }));

  const auto pairs = tuples_of(probes(kDTypeOf<T>, 20), 2);
  EXPECT_TRUE(follows(user::float_choices(), pairs, [&](size_t i) -> Row {
    const T a = at<T>(pairs[0], i);
    const T b = at<T>(pairs[1], i);
    const bool nan = std::isnan(a) || std::isnan(b);
    return {nan ? a + b : std::min(b, a),
            nan ? a + b : std::max(b, a),
            a == 0 || std::isnan(a) ? a : std::copysign(T{1}, a),
            std::copysign(a, b),
            a < b ? a : 0,
            a >= b ? 0 : b,
            a != b ? 2 : a,
            a == b ? a + 1 : b,
            std::isinf(a),
            (a - b) * (a - b)};
  }));

  for (const Machine& machine : every_machine()) {
    const Tensor out = run_operator(user::quick_product(), in, {}, machine)[0];
    for (int64_t i = 0; i < in[0].spec.shape[0]; ++i) {
      const T once = std::fma(at<T>(in[0], i), at<T>(in[1], i), at<T>(in[2], i));
      const T twice = (at<T>(in[0], i) * at<T>(in[1], i)) + at<T>(in[2], i);
      const T got = at<T>(out, i);
      ASSERT_TRUE(got == once || got == twice || (std::isnan(got) && std::isnan(twice))) << i;
    }
  }
}

template <class T>
void check_integers() {
  const auto in = tuples_of(probes(kDTypeOf<T>, 20), 2);
  EXPECT_TRUE(follows(user::integer_arithmetic(), in, [&](size_t i) -> Row {
    const T a = at<T>(in[0], i);
    const T b = at<T>(in[1], i);
    const auto x = static_cast<uint64_t>(+a);
    const auto y = static_cast<uint64_t>(+b);
    const bool negative = std::cmp_less(a, 0);
    return {T(x + y),
            T(x - y),
            T(x * y),
            T(-x),
            T(negative ? -x : x),
            std::min(a, b),
            std::max(a, b),
            T(negative ? -1 : a != 0)};
  }));
  EXPECT_TRUE(follows(user::integer_bits(), in, [&](size_t i) -> Row {
    const T a = at<T>(in[0], i);
    const T b = at<T>(in[1], i);
    const auto x = static_cast<uint64_t>(+a);
    const auto count = static_cast<uint64_t>(+b) % (8 * sizeof(T));
    return {T(a & b),      T(a | b),      T(a ^ b),  T(~a),
            T(x << count), T(a >> count), T(x << 3), T(a >> 3)};
  }));
}

template <class T>
void check_complex() {
  using Z = std::complex<T>;
  const auto parts = tuples_of(probes(kDTypeOf<T>, 20), 2);
  std::vector<Z> a;
  a.reserve(parts[0].spec.count());
  for (int64_t i = 0; i < parts[0].spec.shape[0]; ++i)
    a.emplace_back(at<T>(parts[0], i), at<T>(parts[1], i));
  std::vector<Z> b = a;
  std::rotate(b.begin(), b.begin() + 100, b.end());
  EXPECT_TRUE(
      follows(user::complex_arithmetic(), {tensor_of(a), tensor_of(b)}, [&](size_t i) -> Row {
        const Z x = a[i];
        const Z y = b[i];
        return {x.real(),
                x.imag(),
                std::conj(x),
                -x,
                x + y,
                x - y,
                Z((x.real() * y.real()) - (x.imag() * y.imag()),
                  (x.real() * y.imag()) + (x.imag() * y.real()))};
      }));
}

Complex32 complex32(double real, double imag) {
  return {nearest<Float16>(real), nearest<Float16>(imag)};
}

TEST(Expression, Floats) {
  check_floats<float>();
  check_floats<double>();
}

TEST(Expression, IntegersWrap) {
  check_integers<int8_t>();
  check_integers<int16_t>();
  check_integers<int32_t>();
  check_integers<int64_t>();
  check_integers<uint8_t>();
  check_integers<uint16_t>();
  check_integers<uint32_t>();
  check_integers<uint64_t>();
}

TEST(Expression, ComparisonsGiveBool) {
  check_comparisons<float>();
  check_comparisons<double>();
  check_comparisons<int8_t>();
  check_comparisons<uint16_t>();
  check_comparisons<int32_t>();
  check_comparisons<uint64_t>();
}

TEST(Expression, ComplexNumbers) {
  check_complex<float>();
  check_complex<double>();
  const Tensor a = tensor_of(std::vector(301, complex32(3, 4)));
  const Tensor b = tensor_of(std::vector(301, complex32(0.5, -20000)));
  EXPECT_TRUE(follows(user::complex_arithmetic(), {a, b}, [](size_t) -> Row {
    return {nearest<Float16>(3),    nearest<Float16>(4),    complex32(3, -4),
            complex32(-3, -4),      complex32(3.5, -19996), complex32(2.5, 20004),
            complex32(kInf, -59998)};
  }));
  const Tensor real = tensor_of(std::vector(301, 0x3p100F));
  const Tensor imag = tensor_of(std::vector(301, -0x4p100F));
  EXPECT_TRUE(follows(user::from_parts(), {real, imag}, [](size_t) -> Row {
    return {std::complex(0x3p100F, -0x4p100F), 0x5p100F, 0x3p100F, 0.0F, 0x3p100F};
  }));
}

TEST(Expression, Complex32AbsAndNegOnEveryPattern) {
  const std::vector<long double> values = widened(every_pattern(DType::kFloat16));
  std::vector<Complex32> z;
  std::vector<Complex32> negated;
  std::vector<uint16_t> magnitudes;
  for (uint32_t i = 0; i < 65536; ++i) {
    // An odd factor visits every pattern too.
    const Complex32 next{{static_cast<uint16_t>(i)}, {static_cast<uint16_t>(i * 40503)}};
    z.push_back(next);
    negated.push_back({{static_cast<uint16_t>(next.real.bits ^ 0x8000)},
                       {static_cast<uint16_t>(next.imag.bits ^ 0x8000)}});
    magnitudes.push_back(nearest<Float16>(std::hypot(values[i], values[next.imag.bits])).bits);
  }
  for (const Machine& machine : every_machine()) {
    const Tensor out = run_operator(ops::neg(), {tensor_of(z)}, {}, machine)[0];
    EXPECT_EQ(std::memcmp(out.data, negated.data(), z.size() * sizeof(Complex32)), 0);
    const Tensor sizes = run_operator(ops::abs(), {tensor_of(z)}, {}, machine)[0];
    ASSERT_EQ(sizes.spec.dtype, DType::kFloat16);
    for (size_t i = 0; i < z.size(); ++i) {
      const int got = at<Float16>(sizes, i).bits;
      const int wanted = magnitudes[i];
      ASSERT_TRUE(wanted > 0x7C00 ? (got & 0x7FFF) > 0x7C00
                                  : got <= 0x7C00 && std::abs(got - wanted) <= 1)
          << i << " on " << describe(machine);
    }
  }
}

TEST(Expression, EveryLengthHasItsTail) {
  for (int length = 1; length <= 140; ++length) {
    const Tensor x = probes(DType::kFloat32, length);
    const Tensor head = tensor_of(DType::kFloat32, x.data, {length});
    ASSERT_TRUE(follows(user::affine(), {head},
                        [&](size_t i) -> Row { return {(at<float>(x, i) * 2) + 0}; }));
  }
}

TEST(Parameters, TakeTheComputeType) {
  const auto check = [](auto x, auto expected, Items<Attribute> attributes) {
    return gives(user::affine(), {tensor_of(std::vector(301, x))},
                 {tensor_of(std::vector(301, expected))}, attributes);
  };
  EXPECT_TRUE(check(3.0F, 6.0F, {}));
  EXPECT_TRUE(check(3.0F, (3 * 0.1F) + 7, {{"shift", 7}, {"scale", 0.1}}));
  EXPECT_TRUE(check(int8_t{100}, int8_t{-84}, {{"scale", 3.0}, {"shift", -128}}));
  EXPECT_TRUE(check(uint64_t{1}, (uint64_t{1} << 63) + 1, {{"shift", INT64_MAX}}));
  // Neither the parameters nor the product fit in float16.
  EXPECT_TRUE(
      check(nearest<Float16>(2), nearest<Float16>(1), {{"scale", 1e5}, {"shift", -199999}}));
}

TEST(Parameters, AreChecked) {
  const auto plan = [](DType dtype, const Attribute& attribute) {
    return [=] { user::affine().plan({TensorSpec(dtype, {3})}, {attribute}); };
  };
  EXPECT_EQ(message_of<ValueError>(plan(DType::kInt8, {"scale", 128})),
            "affine: scale must be a value of int8, got 128");
  EXPECT_EQ(message_of<ValueError>(plan(DType::kInt8, {"scale", 0.5})),
            "affine: scale must be a value of int8, got 0.5");
  EXPECT_EQ(message_of<ValueError>(plan(DType::kUInt64, {"shift", -1})),
            "affine: shift must be a value of uint64, got -1");
  EXPECT_THROW(plan(DType::kInt8, {"scale", std::nan("")})(), ValueError);
  EXPECT_EQ(message_of<ValueError>(plan(DType::kFloat32, {"slope", 1})),
            "affine: there is no attribute 'slope'");
  EXPECT_EQ(message_of<TypeError>(plan(DType::kFloat32, {"scale", Dims{1}})),
            "affine: scale must be a number, got a list");
  EXPECT_EQ(message_of<TypeError>(plan(DType::kFloat64, {"scale", 1})),
            "affine: x must be int8, uint64, float16 or float32, got float64");
}

TEST(Schema, FollowsFromTheDefinition) {
  const Schema& schema = user::affine().schema();
  EXPECT_EQ(schema.inputs[0].name, "x");
  EXPECT_EQ(schema.outputs[0], "out");
  EXPECT_EQ(schema.attributes[0].name, "scale");
  EXPECT_EQ(std::get<double>(schema.attributes[0].default_value), 2);
  EXPECT_EQ(user::comparisons().schema().outputs[7], "out7");
}

TEST(Schema, InfersWithoutData) {
  const auto f32 = [](const Dims& shape) { return TensorSpec(DType::kFloat32, shape); };
  const int64_t many = int64_t{1} << 40;
  EXPECT_TRUE(user::comparisons().infer({f32({many, 1}), f32({5})})[7] ==
              TensorSpec(DType::kBool, {many, 5}));
  EXPECT_TRUE(user::count_above().infer({f32({2, 3, 4})}, {{"axis", -2}, {"keepdims", true}})[0] ==
              TensorSpec(DType::kInt32, {2, 1, 4}));
  EXPECT_TRUE(user::root_of_largest_gap().infer({f32({7, 1, 5, 3}), f32({2, 9, 3})})[0] ==
              f32({7, 2, 5, 9}));
  EXPECT_THROW(user::comparisons().infer({f32({2}), f32({3})}), ValueError);
  EXPECT_THROW(user::comparisons().infer({f32({2})}), ValueError);
}

TEST(OneLineCalls, OfBuiltInOperators) {
  const float a[] = {3, 0, -4};
  const float b[] = {4, 1, 3};
  const ConstView x(a, {3});
  const ConstView y(b, {3});
  const auto holds = [](const Tensor& tensor, std::vector<float> values) {
    return std::ranges::equal(tensor.values<float>(), values);
  };
  EXPECT_TRUE(holds(hypot(x, y), {5, 1, 5}));
  EXPECT_TRUE(holds(abs(x), {3, 0, 4}));
  EXPECT_TRUE(holds(neg(x), {-3, 0, 4}));
  EXPECT_TRUE(holds(cross(x, y), {4, -25, 3}));
  EXPECT_TRUE(holds(cross(x, y, std::nullopt), {4, -25, 3}));
  EXPECT_TRUE(holds(sum(x), {-1}));
  EXPECT_TRUE(holds(sum({a, {3, 2}, {1, 0}}, {.axis = Dims{1}}), {6, 0, -8}));
  EXPECT_TRUE(holds(vector_norm(x), {5}));
  EXPECT_TRUE(vector_norm(x, {.p = 1, .keepdims = true}).spec.shape == Dims{1});
  EXPECT_TRUE(holds(*user::affine()({x}, {{"shift", 1}})[0], {7, 1, -7}));
}

TEST(OneLineCalls, OutputsMayBeTheInputsExchanged) {
  const auto in = tuples_of(probes(DType::kInt32, 20), 2);
  const auto expected = user::integer_bits()({in[0], in[1]});
  std::vector<OptionalOutput> outputs = {in[1], in[0]};
  std::vector<Tensor> others(6, in[0]);
  for (Tensor& other : others)
    outputs.emplace_back(other = Tensor(DType::kInt32, in[0].spec.shape));
  user::integer_bits().into(outputs, {in[0], in[1]});
  for (size_t k = 0; k < outputs.size(); ++k)
    EXPECT_EQ(std::memcmp(outputs[k]->data, expected[k]->data, in[0].spec.count() * 4), 0) << k;
}

}  // namespace
}  // namespace lanefold::test
