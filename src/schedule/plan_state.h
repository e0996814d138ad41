#pragma once

#include "schedule/backend.h"

namespace lanefold {
struct Call;
}

namespace lanefold::detail {

/// What plans keep of their operator, so that they may outlive it.
struct PlanOrigin {
  std::string op;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  /// It owns the operator's kernels.
  std::function<Planned(const Call&, const Machine&)> planner;
};

struct PlanState {
  std::shared_ptr<const PlanOrigin> origin;
  /// Owns the kernels of a metric that came as an attribute.
  std::shared_ptr<const void> metric;
  std::vector<OptionalSpec> inputs;
  std::vector<OptionalSpec> outputs;
  DType dtype;
  Device device;
  std::unique_ptr<const Backend> backend;
  Planned executable;
  int64_t workspace_bytes;
};

}  // namespace lanefold::detail
