// All that a program needs to call lanefold's operators.
#pragma once

#include "lanefold/core/parallel.h"
#include "lanefold/ops/cdist.h"
#include "lanefold/ops/elementwise.h"
#include "lanefold/ops/fused.h"
#include "lanefold/ops/kernel_matmul.h"
#include "lanefold/ops/reductions.h"
#include "lanefold/ops/registry.h"
#include "lanefold/ops/search.h"
