#include "lanefold/define.h"

namespace lanefold::test::user {

constexpr DTypeSet kWide = {DType::kFloat32, DType::kFloat64};

LANEFOLD_OPERATOR(exp, elementwise<kWide>("exp", {"x"}, [](auto x) { return expr::exp(x); }));
LANEFOLD_OPERATOR(log, elementwise<kWide>("log", {"x"}, [](auto x) { return expr::log(x); }));
LANEFOLD_OPERATOR(tanh, elementwise<kWide>("tanh", {"x"}, [](auto x) { return expr::tanh(x); }));
LANEFOLD_OPERATOR(sqrt, elementwise<kWide>("sqrt", {"x"}, [](auto x) { return expr::sqrt(x); }));
LANEFOLD_OPERATOR(pow, elementwise<kWide>("pow", {"x", "y"},
                                          [](auto x, auto y) { return expr::pow(x, y); }));
LANEFOLD_OPERATOR(hypot, elementwise<kWide>("hypot", {"x", "y"},
                                            [](auto x, auto y) { return expr::hypot(x, y); }));

}  // namespace lanefold::test::user
