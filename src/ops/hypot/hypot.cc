#include "lanefold/define.h"

namespace lanefold {

LANEFOLD_OPERATOR(ops::hypot, elementwise<kFloats>("hypot", {"x1", "x2"},
                                                   [](auto x1, auto x2) { return hypot(x1, x2); }));

}  // namespace lanefold
