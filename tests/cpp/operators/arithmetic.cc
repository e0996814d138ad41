#include "lanefold/define.h"

namespace lanefold::test::user {

constexpr DTypeSet kWide = {DType::kFloat32, DType::kFloat64};
// Each width, and each kind of sign twice.
constexpr DTypeSet kSomeIntegers = {DType::kInt8, DType::kUInt16, DType::kInt32, DType::kUInt64};
constexpr DTypeSet kScaled = {DType::kFloat16, DType::kFloat32, DType::kInt8, DType::kUInt64};

LANEFOLD_OPERATOR(float_arithmetic, elementwise<kWide>("float_arithmetic", {"a", "b", "c"},
                                                       [](auto a, auto b, auto c) {
                                                         return outputs(a + b, a - b, a * b, a / b,
                                                                        -a, abs(a), 0.1 - a,
                                                                        (a * b) + c, fma(a, b, c));
                                                       }));

LANEFOLD_OPERATOR(quick_product,
                  elementwise<kWide>("quick_product", {"a", "b", "c"},
                                     [](auto a, auto b, auto c) { return mul_add(a, b, c); }));

LANEFOLD_OPERATOR(float_choices,
                  elementwise<kWide>("float_choices", {"a", "b"}, [](auto a, auto b) {
                    return outputs(min(a, b), max(a, b), sign(a), copysign(a, b),
                                   where(a < b, a, 0), where(a >= b, 0, b), where(a != b, 2, a),
                                   rarely(a == b, a + 1, b), isinf(a),
                                   call([](auto d) { return d * d; }, a - b));
                  }));

LANEFOLD_OPERATOR(comparisons,
                  elementwise<kWide | kSomeIntegers>("comparisons", {"a", "b"}, [](auto a, auto b) {
                    return outputs(a == b, a != b, (a < b), a <= b, (a > b), a >= b, isnan(a),
                                   (a < b || a == 1) && !(b > 2));
                  }));

LANEFOLD_OPERATOR(integer_arithmetic,
                  elementwise<kIntegers>("integer_arithmetic", {"a", "b"}, [](auto a, auto b) {
                    return outputs(a + b, a - b, a * b, -a, abs(a), min(a, b), max(a, b), sign(a));
                  }));

LANEFOLD_OPERATOR(integer_bits,
                  elementwise<kIntegers>("integer_bits", {"a", "b"}, [](auto a, auto b) {
                    return outputs(a & b, a | b, a ^ b, ~a, a << b, a >> b, a << 3, a >> 67);
                  }));

LANEFOLD_OPERATOR(affine, elementwise<kScaled>("affine", {"x"}, {{"scale", 2}, {"shift"}},
                                               [](auto x, auto scale, auto shift) {
                                                 return (x * scale) + shift;
                                               }));

LANEFOLD_OPERATOR(complex_arithmetic,
                  elementwise<kComplex>("complex_arithmetic", {"a", "b"}, [](auto a, auto b) {
                    return outputs(real(a), imag(a), conj(a), -a, a + b, a - b, a * b);
                  }));

LANEFOLD_OPERATOR(
    from_parts,
    elementwise<DTypeSet{DType::kFloat32}>("from_parts", {"a", "b"}, [](auto a, auto b) {
      return outputs(complex(a, b), abs(complex(a, b)), real(a), imag(a), conj(a));
    }));

}  // namespace lanefold::test::user
