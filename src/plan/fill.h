#pragma once

#include "lanefold/plan/plan.h"

namespace lanefold::detail {

/// For a call with nothing to compute: it sets every output element, if there is any, to zero.
std::unique_ptr<Executable> plan_zeros(std::string_view kernel,
                                       const std::vector<OptionalSpec>& outputs);

}  // namespace lanefold::detail
