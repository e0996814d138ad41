#include "metrics/minkowski/formulas.h"
#include "operator/formula.h"

namespace lanefold::detail {
LANEFOLD_KERNELS(SlopeVariant, float32_slopes, NormSlopes<float>{});
}
