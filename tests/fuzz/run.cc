#include "run.h"

#include <sstream>

#include "draw_values.h"
#include "layout.h"
#include "reference.h"
#include "refusal.h"

namespace lanefold::fuzz {
namespace {

constexpr Real kMostTerms = 1 << 19;
constexpr size_t kMostWorkspace = size_t{256} << 20;

bool has_values(const Operands& operands) {
  return std::ranges::any_of(operands, [](const std::optional<Operand>& operand) {
    return operand && count_of(operand->shape) != 0;
  });
}

bool fits(const Operands& operands) {
  return std::ranges::all_of(operands, [](const std::optional<Operand>& operand) {
    return !operand || Memory::can_hold(*operand);
  });
}

class Run {
 public:
  Run(Choices& choices, const Call& call, const Meaning& meaning, const lf_plan* plan,
      size_t workspace_bytes)
      : choices_(choices),
        call_(call),
        meaning_(meaning),
        plan_(plan),
        first_output_(call.inputs.size()),
        workspace_bytes_(workspace_bytes),
        workspace_(workspace_bytes + skew(), std::byte{0xFF}) {
    for (const Operands* operands : {&call.inputs, &call.outputs}) {
      for (const std::optional<Operand>& operand : *operands)
        memory_.push_back(operand ? std::make_shared<Memory>(*operand, skew()) : nullptr);
    }
    fill_inputs();
  }

  void try_a_faulty_run() {
    Arguments arguments(call_);
    aim(arguments);
    void* workspace = workspace_start();
    size_t bytes = workspace_bytes_;
    const std::string_view fault = add_fault(arguments, workspace, bytes);
    if (fault.empty()) return;
    expect_refusal(arguments, workspace, bytes, fault);
  }

  void run(Tally& tally) {
    const bool in_place = can_work_in_place() && choices_.one_in(2);
    if (in_place) memory_[first_output_] = memory_[0];
    Arguments arguments(call_);
    aim(arguments);
    if (has_values(call_.outputs) && !clouds_of(meaning_, inputs_).are_valid())
      return expect_refusal(arguments, workspace_start(), workspace_bytes_, "a bad table");
    const std::vector<std::vector<std::byte>> before = contents(first_output_);
    const lf_progress go_on = [](void*, int64_t, int64_t) { return 1; };
    if (lf_plan_run_with_progress(plan_, &arguments.operands, workspace_start(), workspace_bytes_,
                                  nullptr, choices_.one_in(4) ? go_on : nullptr, nullptr) != LF_OK)
      report_finding(call_, std::string("a valid run failed: ") + lf_last_error());
    if (!in_place && contents(first_output_) != before) report_finding(call_, "an input changed");
    Arrays outputs;
    for (size_t i = first_output_; i < memory_.size(); ++i) {
      outputs.push_back(memory_[i] ? std::optional(memory_[i]->read()) : std::nullopt);
      if (memory_[i] && !memory_[i]->gaps_are_untouched())
        report_finding(call_, "a byte between an output's elements changed");
    }
    if (has_values(call_.outputs) && inputs_are_consistent_) compare(outputs, tally);
  }

 private:
  void expect_refusal(const Arguments& arguments, void* workspace, size_t bytes,
                      std::string_view fault) const {
    const std::vector<std::vector<std::byte>> before = contents(memory_.size());
    forget_last_error();
    const lf_status status = lf_plan_run(plan_, &arguments.operands, workspace, bytes, nullptr);
    if (status == LF_OK) report_finding(call_, "a run was accepted with " + std::string(fault));
    check_refusal(call_, status);
    if (contents(memory_.size()) != before) report_finding(call_, "a refused run wrote something");
  }

  int64_t skew() { return choices_.one_in(4) ? choices_.below(64) : 0; }
  void* workspace_start() {
    return workspace_bytes_ != 0 ? &workspace_[workspace_.size() - workspace_bytes_] : nullptr;
  }

  void fill_inputs() {
    // Points mostly share a scale, or the smaller would vanish from their differences.
    ValueDrawer shared(choices_, call_.inputs[0]->type());
    inputs_.resize(meaning_.signature->inputs);
    for (size_t i = 0; i < first_output_; ++i) {
      if (!memory_[i]) continue;
      const Operand& input = *call_.inputs[i];
      const auto count = static_cast<size_t>(count_of(input.shape));
      const bool is_grad = meaning_.signature->backward && i == 0;
      if (meaning_.signature->is_table(i)) {
        const size_t table = i - meaning_.signature->first_table();
        memory_[i]->write(draw_table(choices_, table, input.shape, meaning_.domain));
      } else if (i == 3 && call_.op == "knn_backward") {
        memory_[i]->write(draw_indices(choices_, count, from_end(inputs_[2]->shape, 2)));
      } else if (i == 3 && call_.op == "cdist_backward" && count != 0 &&
                 has_values(call_.outputs)) {
        memory_[i]->write(exact_distances(meaning_, *inputs_[1], *inputs_[2]));
        inputs_are_consistent_ = is_nested(input);
      } else if (is_grad || choices_.one_in(6)) {
        memory_[i]->write(ValueDrawer(choices_, input.type()).draw(count));
      } else {
        memory_[i]->write(shared.draw(count));
      }
      inputs_[i] = memory_[i]->read();  // Elements that overlap hold the last value written.
    }
  }

  void aim(Arguments& arguments) {
    for (size_t i = 0; i < memory_.size(); ++i) {
      if (!memory_[i] || (is_empty(i) && choices_.one_in(2))) continue;
      DLTensor& tensor = arguments.tensors[i];
      tensor.byte_offset = choices_.pick<uint64_t>({0, 0, 0, 1, 24, (uint64_t{1} << 32) + 3});
      tensor.data = memory_[i]->data() - tensor.byte_offset;
    }
  }

  const Operand& operand(size_t i) const {
    return i < first_output_ ? *call_.inputs[i] : *call_.outputs[i - first_output_];
  }
  bool is_empty(size_t i) const { return !memory_[i] || count_of(operand(i).shape) == 0; }

  bool can_work_in_place() const {
    if (!meaning_.signature->is_elementwise()) return false;
    const Operand& input = operand(0);
    const Operand& output = operand(first_output_);
    return input.type() == output.type() && input.shape == output.shape &&
           offsets_of(input) == offsets_of(output);
  }

  // Names the fault, or nothing if this call cannot have the chosen one.
  std::string_view add_fault(Arguments& arguments, void*& workspace, size_t& bytes) {
    const size_t i = choices_.below(std::ssize(memory_));
    const size_t output = choices_.between(std::ssize(call_.inputs), std::ssize(memory_) - 1);
    DLTensor& tensor = arguments.tensors[i];
    if (!memory_[i]) {
      arguments.pointers[i] = arguments.pointers[0];
      return "an operand that the plan leaves out";
    }
    switch (choices_.below(8)) {
      case 0:
        arguments.pointers[i] = nullptr;
        return "a missing operand";
      case 1:
        tensor.data = nullptr;
        return is_empty(i) ? "" : "null data";
      case 2:
        tensor.dtype = to_dlpack(choices_.among(kTypes));
        return *find_type(tensor.dtype) == operand(i).type() ? "" : "another dtype";
      case 3:
        --tensor.ndim;
        return "another rank";
      case 4:
        other_strides_ = operand(i).strides.value_or(Shape(tensor.ndim));
        for (int64_t& stride : other_strides_) stride = operand(i).strides ? stride ^ 1 : 0;
        tensor.strides = other_strides_.data();
        return count_of(operand(i).shape) > 1 ? "other strides" : "";
      case 5:
        if (bytes == 0) return "";
        if (choices_.one_in(2))
          --bytes;
        else
          workspace = nullptr;
        return "too little workspace";
      case 6:
        workspace = memory_[i]->data();
        return bytes == 0 || is_empty(i) ? "" : "a workspace that overlaps an operand";
      default:
        if (i == output || is_empty(i) || is_empty(output)) return "";
        if (i < first_output_ && operand(i).shape == operand(output).shape &&
            offsets_of(operand(i)) == offsets_of(operand(output)))
          return "";
        arguments.tensors[output].data = tensor.data;
        arguments.tensors[output].byte_offset = tensor.byte_offset;
        return "an output that overlaps another operand";
    }
  }

  std::vector<std::vector<std::byte>> contents(size_t count) const {
    std::vector<std::vector<std::byte>> all(count);
    for (size_t i = 0; i < count; ++i) {
      if (memory_[i]) all[i] = memory_[i]->contents();
    }
    return all;
  }

  void compare(const Arrays& outputs, Tally& tally) const {
    const Expectation expected = meaning_.signature->is_pairwise()
                                     ? expect_of_pairs(meaning_, inputs_, outputs)
                                     : expect_of_arrays(meaning_, inputs_);
    for (size_t i = 0; i < outputs.size(); ++i) {
      for (size_t place = 0; outputs[i] && place < outputs[i]->values.size(); ++place) {
        const Allowed& allowed = expected.at(i).at(place);
        const Real value = outputs[i]->values[place];
        ++tally.values;
        tally.compared += allowed.promised ? 1 : 0;
        if (allowed.admits(value, outputs[i]->type)) continue;
        std::ostringstream text;
        text.precision(18);
        text << "value " << place << " of output " << i << " is " << value << ", not from "
             << allowed.low << " to " << allowed.high;
        for (const std::optional<Array>& input : inputs_) {
          if (!input || input->values.size() > 40) continue;
          text << "\n  input " << &input - inputs_.data() << " holds";
          for (const Real held : input->values) text << " " << held;
        }
        report_finding(call_, text.str());
      }
    }
  }

  Choices& choices_;
  const Call& call_;
  const Meaning& meaning_;
  const lf_plan* plan_;
  size_t first_output_;
  size_t workspace_bytes_;
  std::vector<std::byte> workspace_;
  std::vector<std::shared_ptr<Memory>> memory_;
  Arrays inputs_;
  bool inputs_are_consistent_ = true;
  Shape other_strides_;
};

}  // namespace

bool run_and_compare(Choices& choices, const Call& call, const Meaning& meaning,
                     const lf_plan* plan, Tally& tally) {
  size_t bytes = 0;
  if (lf_plan_workspace_size(plan, &bytes) != LF_OK) report_finding(call, lf_last_error());
  // The reference compares each neighbour with every point.
  const int64_t ranking = call.op == "knn" ? meaning.outputs[0]->shape.back() / 8 : 0;
  const bool is_long =
      bulk_of(joined(meaning.domain, {std::max(meaning.features, ranking)})) > kMostTerms;
  if ((is_long && has_values(call.outputs)) || !fits(call.inputs) || !fits(call.outputs))
    return false;
  if (bytes > kMostWorkspace)
    report_finding(call, "a small call needs " + std::to_string(bytes) + " bytes");
  Run run(choices, call, meaning, plan, bytes);
  if (choices.one_in(3)) run.try_a_faulty_run();
  run.run(tally);
  return true;
}

}  // namespace lanefold::fuzz
