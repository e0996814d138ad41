// All that a program needs to call lanefold's operators.
#pragma once

#include "lanefold/detail/core/parallel.h"
#include "lanefold/detail/ops/cdist.h"
#include "lanefold/detail/ops/clusters.h"
#include "lanefold/detail/ops/elementwise.h"
#include "lanefold/detail/ops/fused.h"
#include "lanefold/detail/ops/kernel_matmul.h"
#include "lanefold/detail/ops/pairs.h"
#include "lanefold/detail/ops/reductions.h"
#include "lanefold/detail/ops/registry.h"
#include "lanefold/detail/ops/sampling.h"
#include "lanefold/detail/ops/search.h"
