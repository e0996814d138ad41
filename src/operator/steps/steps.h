// The steps from which planners build the work on a slab.
#pragma once

#include "lanefold/ops/operator.h"
#include "operator/steps/formulas.h"
#include "schedule/backend.h"
#include "schedule/slabs.h"

namespace lanefold::detail {

using Role = Window::Role;

Window input_window(const Call& call, size_t index, Role role);
Window output_window(const Call& call, size_t index, Role role);

class Steps {
 public:
  explicit Steps(const Call& call)
      : backend_(*call.backend), dtype_(call.dtype), computed_(compute_dtype(call.dtype)) {}

  DType computed() const { return computed_; }
  Backend::Traits traits() const { return backend_.traits(); }

  void map(Script& script, const MapVariant& variant, std::vector<Window> inputs,
           std::vector<Window> outputs, const Params& params = {}) const;
  /// Reduces the axes of the first input along which `output` repeats.
  void reduce(Script& script, const ReduceVariant& variant, std::vector<Window> inputs,
              const Window& output, const Params& params = {}) const;
  void move(Script& script, const Move& move, std::vector<Window> operands) const {
    script.add(backend_.move(move), {}, std::move(operands));
  }
  void fill(Script& script, const Window& window, double value) const {
    map(script, filled()[computed_], {window}, {window}, {Param{value}});
  }
  void multiply(Script& script, const Window& window, double factor) const {
    map(script, multiplied()[computed_], {window}, {window}, {Param{factor}});
  }
  /// `from` broadcasts to `to`. An input of another dtype is converted to the call's on the way.
  void convert(Script& script, const Window& from, const Window& to) const;
  /// The window itself if it has that dtype, else a copy that does.
  Window in_dtype(Script& script, const Window& window, DType dtype) const;
  Window widened(Script& script, const Window& window) const {
    return in_dtype(script, window, computed_);
  }

 protected:
  const Backend& backend_;
  DType dtype_;
  DType computed_;
};

}  // namespace lanefold::detail
