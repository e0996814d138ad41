#include "metric_calls.h"

#include <cmath>

#include "metrics.h"

namespace lanefold::fuzz {

bool is_search(std::string_view op) {
  return op == "nearest" || op == "count_within" || op == "pairs" || op.starts_with("radius") ||
         op.starts_with("farthest_points") || op == "spanning_tree" || op == "dbscan" ||
         op == "kmeans";
}

MetricCalls::~MetricCalls() {
  for (lf_attribute& attribute : metric_) lf_metric_destroy(&attribute);
}

bool MetricCalls::draw_a_metric() {
  if (choices_.one_in(2)) {
    metric_ = {real("p", choices_.pick({2.0, 2.0, 1.0, HUGE_VAL, 0.5, 3.0, 0.0})),
               integer("root", choices_.below(2))};
    return true;
  }
  draw_metric(choices_, call_);
  if (!call_.metric) return false;
  const auto& [name, values, p, root] = *call_.metric;
  return lf_metric_create(name.c_str(), values.data(), values.size(), p, root ? 1 : 0,
                          &metric_.emplace_back()) == LF_OK;
}

std::vector<lf_attribute> MetricCalls::with_metric(std::vector<lf_attribute> own) const {
  own.insert(own.end(), metric_.begin(), metric_.end());
  own.push_back(integer("method", method_));
  return own;
}

std::vector<Held> MetricCalls::run(const char* op, const Inputs& inputs,
                                   std::vector<lf_attribute> attributes, bool may_refuse) {
  call_.op = op;
  std::vector<const DLTensor*> pointers;
  for (const std::optional<DLTensor>& input : inputs) pointers.push_back(input ? &*input : nullptr);
  lf_operands operands{pointers.data(), pointers.size(), nullptr, 0};
  lf_plan* plan = nullptr;
  lf_status status = lf_plan_create(op, &operands, attributes.data(), attributes.size(), &plan);
  std::vector<Held> outputs;
  for (DLTensor made; status == LF_OK && lf_plan_output(plan, outputs.size(), &made) == LF_OK;)
    outputs.push_back(
        hold(choices_, *find_type(made.dtype), Shape(made.shape, made.shape + made.ndim), {}));
  lf_plan_destroy(plan);
  if (status == LF_OK) status = run_into(outputs, operands, attributes);
  const bool reads_tables = is_search(op) && call_.op != "radius_backward" && !outputs.empty() &&
                            count_of(outputs[0].operand.shape) != 0;
  if (status == LF_OK && is_damaged_ && reads_tables)
    report_finding(call_, "a bad table was taken");
  if (status == LF_OK) return outputs;
  if (status != LF_VALUE_ERROR && status != LF_TYPE_ERROR) report_finding(call_, lf_last_error());
  if (!may_refuse && !is_damaged_ && !cannot_serve()) report_finding(call_, lf_last_error());
  return {};
}

lf_status MetricCalls::run_into(const std::vector<Held>& outputs, lf_operands operands,
                                const std::vector<lf_attribute>& attributes) const {
  std::vector<DLTensor> tensors;
  std::vector<const DLTensor*> pointers;
  tensors.reserve(outputs.size());
  pointers.reserve(outputs.size());
  for (const Held& output : outputs) pointers.push_back(&tensors.emplace_back(output.tensor()));
  operands.outputs = pointers.data();
  operands.output_count = outputs.size();
  lf_plan* plan = nullptr;
  size_t bytes = 0;
  lf_status status =
      lf_plan_create(call_.op.c_str(), &operands, attributes.data(), attributes.size(), &plan);
  if (status != LF_OK) return status;
  lf_plan_workspace_size(plan, &bytes);
  std::vector<std::byte> workspace(bytes, std::byte{0xA5});
  status = lf_plan_run(plan, &operands, workspace.data(), bytes, nullptr);
  lf_plan_destroy(plan);
  for (const Held& output : outputs) {
    if (!output.memory.gaps_are_untouched()) report_finding(call_, "it wrote between elements");
  }
  return status;
}

bool MetricCalls::cannot_serve() const {
  return method_ >= LF_TREE &&
         std::string_view(lf_last_error()).find("cannot serve") != std::string_view::npos;
}

}  // namespace lanefold::fuzz
