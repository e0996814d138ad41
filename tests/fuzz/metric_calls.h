// Calls under one drawn metric and method, for the checks that compare other operators with cdist.
#pragma once

#include <string_view>

#include "held.h"

namespace lanefold::fuzz {

/// Whether those checks cover the operator.
bool is_search(std::string_view op);

class MetricCalls {
 public:
  MetricCalls(const MetricCalls&) = delete;
  MetricCalls& operator=(const MetricCalls&) = delete;

 protected:
  using Inputs = std::vector<std::optional<DLTensor>>;

  explicit MetricCalls(Choices& choices) : choices_(choices), method_(choices.below(4)) {}
  ~MetricCalls();

  /// For the points in `call_`. False if there is none.
  bool draw_a_metric();
  std::vector<lf_attribute> with_metric(std::vector<lf_attribute> own) const;
  /// Gives no outputs if the call was refused, which it must be if a table is damaged.
  std::vector<Held> run(const char* op, const Inputs& inputs, std::vector<lf_attribute> attributes,
                        bool may_refuse);
  bool cannot_serve() const;

  Choices& choices_;
  int64_t method_;
  Call call_{"cdist"};
  std::vector<lf_attribute> metric_;
  bool is_damaged_ = false;

 private:
  lf_status run_into(const std::vector<Held>& outputs, lf_operands operands,
                     const std::vector<lf_attribute>& attributes) const;
};

}  // namespace lanefold::fuzz
