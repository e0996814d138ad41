// Takes the place of the x86 generator on other processors.
#include "backend/cpu/formulas/loops.h"

namespace lanefold::detail::cpu {

std::optional<Made<MapKernel>> generate_map(const Program& /*program*/) { return std::nullopt; }

std::optional<Made<StripKernel>> generate_strip(const Program& /*program*/,
                                                const Contraction& /*contraction*/) {
  return std::nullopt;
}

std::optional<Made<LaneKernel>> generate_lanes(const LaneProgram& /*program*/) {
  return std::nullopt;
}

}  // namespace lanefold::detail::cpu
