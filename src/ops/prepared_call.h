#pragma once

#include "lanefold/ops/operator.h"

namespace lanefold::detail {

/// A call with its plan made and its memory allocated, so that running it cannot fail.
/// Front ends run it without their interpreter's lock.
class PreparedCall {
 public:
  /// Returns the data of a new output. It is called for each output that was not given.
  using AllocateOutput = std::function<void*(size_t index, const TensorSpec& spec)>;

  PreparedCall(const Operator& op, Items<OptionalInput> inputs, Items<Attribute> attributes,
               Items<OptionalOutput> outputs, const AllocateOutput& allocate_output);

  /// Whether the call is over in microseconds.
  bool is_brief() const;
  void run() const;

 private:
  // An output that overlaps an input is computed elsewhere, and copied at the end.
  struct Detour {
    Tensor computed;
    View output;
  };

  Plan plan_;
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
  std::vector<Detour> detours_;
  std::shared_ptr<std::byte> workspace_;
};

template <class View>
std::vector<OptionalSpec> specs_of(Items<std::optional<View>> views) {
  std::vector<OptionalSpec> specs;
  specs.reserve(views.size());
  for (const std::optional<View>& view : views)
    specs.push_back(view ? OptionalSpec(view->spec) : std::nullopt);
  return specs;
}

}  // namespace lanefold::detail
