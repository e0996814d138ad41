#include "refusal.h"

#include "rules.h"

namespace lanefold::fuzz {

void forget_last_error() { lf_plan_workspace_size(nullptr, nullptr); }

void check_refusal(const Call& call, lf_status status) {
  const std::string message = lf_last_error();
  if (status != LF_VALUE_ERROR && status != LF_TYPE_ERROR && status != LF_MEMORY_ERROR)
    report_finding(call, "status " + std::to_string(status) + " is no refusal: " + message);
  if (!message.starts_with(find_signature(call.op) != nullptr ? call.op + ": " : "find_operator: "))
    report_finding(call, "the message does not name the operator: " + message);
}

}  // namespace lanefold::fuzz
