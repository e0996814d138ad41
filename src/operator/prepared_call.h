#pragma once

#include "lanefold/detail/ops/operator.h"
#include "schedule/backend.h"

namespace lanefold::detail {

struct Arguments {
  Items<OptionalInput> inputs;
  Items<Attribute> attributes;
  Items<OptionalOutput> outputs;
  /// For `Operator::plan_as`.
  std::optional<DType> dtype = std::nullopt;
};

/// Where one call's memory comes from. It must outlive the call.
class Allocator {
 public:
  explicit Allocator(const Schema& schema) : schema_(schema) {}
  virtual ~Allocator() = default;

  /// The data of an output that was not given. By default that is an error.
  virtual void* output(size_t index, const TensorSpec& spec);
  virtual void* scratch(int64_t bytes, Device device, std::string_view what);

 protected:
  const Schema& schema() const { return schema_; }

 private:
  const Schema& schema_;
  std::vector<std::shared_ptr<std::byte>> owned_;
};

Plan plan_call(const Operator& op, const Arguments& arguments,
               const Machine& machine = this_machine());

/// A call with its plan made and its memory allocated, so that running it cannot fail.
/// Front ends run it without their interpreter's lock.
class PreparedCall {
 public:
  PreparedCall(const Operator& op, const Arguments& arguments, Allocator& allocator)
      : PreparedCall(op, plan_call(op, arguments), arguments, allocator) {}
  /// `plan` is what `plan_call` gives for these arguments.
  PreparedCall(const Operator& op, Plan plan, const Arguments& arguments, Allocator& allocator);

  /// Whether the call is over in microseconds.
  bool is_brief() const;
  void run(const RunOptions& options) const;

 private:
  // An output that overlaps an input is computed elsewhere, and copied at the end.
  struct Detour {
    Plan copy;
    void* computed;
    void* output;
  };

  Items<const void*> inputs() const { return std::span(inputs_.data(), plan_.inputs().size()); }
  Items<void*> outputs() const { return std::span(outputs_.data(), plan_.outputs().size()); }
  void take_detours(const Operator& op, const Arguments& arguments, Allocator& allocator);

  Plan plan_;
  std::array<const void*, kMaxCallOperands> inputs_{};
  std::array<void*, kMaxCallOperands> outputs_{};
  std::vector<Detour> detours_;
  std::span<std::byte> workspace_;
};

}  // namespace lanefold::detail
