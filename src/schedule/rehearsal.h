// A run that ends as soon as a sum has chosen its methods from the data, for `explain`.
#pragma once

#include <functional>
#include <string>

namespace lanefold::detail {

/// Calls `run`, and gives the methods with which its first fold ended it. Empty if none did.
std::string rehearse(const std::function<void()>& run);

/// Whether this thread is in `rehearse`. A fold then calls `end_rehearsal`, and its results are
/// unspecified.
bool is_rehearsing();
[[noreturn]] void end_rehearsal(std::string methods);

}  // namespace lanefold::detail
