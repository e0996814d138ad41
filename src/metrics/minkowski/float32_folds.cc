#include "metrics/minkowski/formulas.h"
#include "operator/formula.h"

namespace lanefold::detail {
LANEFOLD_KERNELS(FoldVariant, float32_folds, NormFolds<float>{});
}
