#pragma once

#include "lanefold/core/machine.h"
#include "lanefold/plan/plan.h"

namespace lanefold::detail {

/// The words for error messages. Shared, so that a plan may outlive its operator.
struct OperandNames {
  std::string op;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

struct PlanState {
  std::shared_ptr<const OperandNames> names;
  std::vector<OptionalSpec> inputs;
  std::vector<OptionalSpec> outputs;
  DType dtype;
  Device device;
  CpuTarget target;
  std::unique_ptr<Executable> executable;
  int64_t workspace_bytes;
};

}  // namespace lanefold::detail
