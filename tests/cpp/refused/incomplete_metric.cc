// Expected: beside slopes, a metric needs slopes_in_y
#include "lanefold/define.h"

struct Lopsided : lanefold::MetricRules {
  static constexpr auto terms(auto x, auto y) { return x * y * y; }
  static constexpr auto slopes(auto /*x*/, auto y) { return y * y; }
};
LANEFOLD_OPERATOR(wrong,
                  lanefold::pairwise<lanefold::DTypeSet{lanefold::DType::kFloat32}>("wrong",
                                                                                    Lopsided{}));
