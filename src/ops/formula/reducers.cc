#include "operator/formula.h"

namespace lanefold::detail {

LANEFOLD_KERNELS(ReduceVariant, least_value, Reduced<Itself, reducers::Min, 1>{});
LANEFOLD_KERNELS(ReduceVariant, greatest_value, Reduced<Itself, reducers::Max, 1>{});
LANEFOLD_KERNELS(ReduceVariant, log_sum_exp, Reduced<Itself, reducers::LogSumExp, 1>{});

}  // namespace lanefold::detail
