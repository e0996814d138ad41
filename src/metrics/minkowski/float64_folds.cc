#include "metrics/minkowski/formulas.h"
#include "operator/formula.h"

namespace lanefold::detail {
LANEFOLD_KERNELS(FoldVariant, float64_folds, NormFolds<double>{});
}
