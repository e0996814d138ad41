#pragma once

#include "lanefold/detail/ops/operator.h"

namespace lanefold {

namespace ops {
/// (x1, x2) -> out.
LANEFOLD_API const Operator& hypot();
/// (x) -> out.
LANEFOLD_API const Operator& abs();
/// (x) -> out.
LANEFOLD_API const Operator& neg();
/// (x1, x2) -> out, with the attribute axis.
LANEFOLD_API const Operator& cross();
}  // namespace ops

/// sqrt(x1^2 + x2^2), with no overflow or underflow on the way. The inputs broadcast.
LANEFOLD_API Tensor hypot(const ConstView& x1, const ConstView& x2);

/// The magnitude of each element. A complex input gives the matching real dtype.
LANEFOLD_API Tensor abs(const ConstView& x);

/// Each element with the other sign. Integers wrap.
LANEFOLD_API Tensor neg(const ConstView& x);

/// The cross products of the 3-vectors along `axis` of the broadcast shape. With no axis, it is the
/// first along which both inputs have length 3.
LANEFOLD_API Tensor cross(const ConstView& x1, const ConstView& x2,
                          std::optional<int64_t> axis = -1);

}  // namespace lanefold
