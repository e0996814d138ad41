#pragma once

namespace lanefold::detail {

/// The inputs and outputs of one formula.
inline constexpr int kMaxOperands = 12;
/// Its run-time parameters.
inline constexpr int kMaxParams = 8;
/// The values in a reducer's state.
inline constexpr int kMaxStates = 4;

}  // namespace lanefold::detail
