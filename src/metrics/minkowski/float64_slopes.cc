#include "metrics/minkowski/formulas.h"
#include "operator/formula.h"

namespace lanefold::detail {
LANEFOLD_KERNELS(SlopeVariant, float64_slopes, NormSlopes<double>{});
}
