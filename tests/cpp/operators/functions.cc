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

#define LANEFOLD_FUNCTION(name) \
  LANEFOLD_OPERATOR(name, elementwise<kWide>(#name, {"x"}, [](auto x) { return expr::name(x); }))
LANEFOLD_FUNCTION(exp2);
LANEFOLD_FUNCTION(expm1);
LANEFOLD_FUNCTION(log2);
LANEFOLD_FUNCTION(log1p);
LANEFOLD_FUNCTION(erf);
LANEFOLD_FUNCTION(sin);
LANEFOLD_FUNCTION(cos);
LANEFOLD_FUNCTION(tan);
LANEFOLD_FUNCTION(asin);
LANEFOLD_FUNCTION(acos);
LANEFOLD_FUNCTION(rint);
LANEFOLD_FUNCTION(floor);
LANEFOLD_FUNCTION(erfc);
LANEFOLD_FUNCTION(sinh);
LANEFOLD_FUNCTION(cosh);
LANEFOLD_FUNCTION(asinh);
LANEFOLD_FUNCTION(acosh);
LANEFOLD_FUNCTION(atanh);
LANEFOLD_FUNCTION(log10);
LANEFOLD_FUNCTION(cbrt);
LANEFOLD_OPERATOR(atan2, elementwise<kWide>("atan2", {"x", "y"},
                                            [](auto x, auto y) { return expr::atan2(x, y); }));
LANEFOLD_OPERATOR(floor_mod, elementwise<kWide>("floor_mod", {"x", "y"}, [](auto x, auto y) {
                    return expr::floor_mod(x, y);
                  }));
LANEFOLD_OPERATOR(logaddexp, elementwise<kWide>("logaddexp", {"x", "y"}, [](auto x, auto y) {
                    return expr::logaddexp(x, y);
                  }));

}  // namespace lanefold::test::user
