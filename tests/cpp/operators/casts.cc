#include "lanefold/define.h"

namespace lanefold::test::user {

using expr::bit_cast;
using expr::cast;
using expr::saturating_cast;

constexpr DTypeSet kSingle = {DType::kFloat32};
constexpr DTypeSet kHalves = {DType::kFloat16, DType::kBFloat16};
constexpr DTypeSet kSources = {DType::kInt8,   DType::kUInt16,  DType::kInt32,  DType::kInt64,
                               DType::kUInt64, DType::kFloat32, DType::kFloat64};

LANEFOLD_OPERATOR(casts, elementwise<kSources>("casts", {"x"}, [](auto x) {
                    return outputs(cast<int8_t>(x), cast<uint8_t>(x), cast<int16_t>(x),
                                   cast<int32_t>(x), cast<uint32_t>(x), cast<int64_t>(x),
                                   cast<uint64_t>(x), cast<float>(x), cast<double>(x));
                  }));

LANEFOLD_OPERATOR(saturating_casts, elementwise<kSources>("saturating_casts", {"x"}, [](auto x) {
                    return outputs(saturating_cast<int8_t>(x), saturating_cast<uint16_t>(x),
                                   saturating_cast<int32_t>(x), saturating_cast<uint64_t>(x),
                                   saturating_cast<float>(x), saturating_cast<double>(x));
                  }));

LANEFOLD_OPERATOR(to_halves, elementwise<kSources>("to_halves", {"x"}, [](auto x) {
                    return outputs(cast<Float16>(x), cast<BFloat16>(x), saturating_cast<Float16>(x),
                                   saturating_cast<BFloat16>(x));
                  }));

LANEFOLD_OPERATOR(from_halves, elementwise<kHalves>("from_halves", {"x"}, [](auto x) {
                    return outputs(cast<float>(x), cast<double>(x), x, (x * 3) + 1);
                  }));

LANEFOLD_OPERATOR(bit_casts, elementwise<kSingle>("bit_casts", {"x"}, [](auto x) {
                    return outputs(bits(x), bit_cast<int32_t>(x) >> 23,
                                   bit_cast<float>(bits(x) ^ 0x80000000U), bits(cast<BFloat16>(x)));
                  }));

LANEFOLD_OPERATOR(negated_as_float,
                  elementwise<DTypeSet{DType::kUInt8}>("negated_as_float", {"x"},
                                                       [](auto x) { return cast<float>(-x); }));

LANEFOLD_OPERATOR(mixed_widths, elementwise<kSingle>("mixed_widths", {"x"}, [](auto x) {
                    return outputs(where(x > 1, cast<double>(x), 0.1),
                                   where(x < 1, cast<int8_t>(x), 7), cast<int16_t>(x > 1),
                                   cast<int8_t>(x) < 0 && x > -100, where(bits(x) > 5, x, 1));
                  }));

}  // namespace lanefold::test::user
