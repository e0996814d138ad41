// Expected: a metric has at most 4 sums, and several need a finish
#include "lanefold/define.h"

struct Unfinished : lanefold::MetricRules {
  static constexpr auto terms(auto x, auto y) { return outputs(x * y, y * y); }
};
LANEFOLD_OPERATOR(wrong,
                  lanefold::pairwise<lanefold::DTypeSet{lanefold::DType::kFloat32}>("wrong",
                                                                                    Unfinished{}));
