#pragma once

namespace lanefold {

inline constexpr int kMaxRank = 16;

}  // namespace lanefold

namespace lanefold::detail {

/// The inputs and outputs of one formula.
inline constexpr int kMaxOperands = 12;
/// Those of a step on a slab.
inline constexpr int kMaxStepOperands = 20;
/// The run-time parameters of a definition.
inline constexpr int kMaxParams = 8;
/// Those of a kernel. Any further numbers of a formula made at run time become constants.
inline constexpr int kMaxKernelParams = 32;
/// The values in a reducer's state.
inline constexpr int kMaxStates = 4;

}  // namespace lanefold::detail
