// The steps from which planners build the work on a slab.
#pragma once

#include "lanefold/detail/ops/operator.h"
#include "operator/steps/formulas.h"
#include "operator/steps/pairing.h"
#include "schedule/backend.h"
#include "schedule/slabs.h"

namespace lanefold::detail {

using Role = Window::Role;

Window input_window(const Call& call, size_t index, Role role);
Window output_window(const Call& call, size_t index, Role role);

/// What a formula over pairs is called on.
struct PairArrays : Pairing {
  /// By Side, as [..., points, features].
  std::array<std::vector<Window>, 2> windows = {};
  std::vector<double> numbers = {};

  /// Adds an array here and to the formula, and gives the formula's row of it.
  graph::Term add(graph::PairFormula& formula, graph::Side side, const Window& window) {
    windows[side].push_back(window);
    return formula.add_array(side, window.spec.shape.from_end(1));
  }
};

class Steps {
 public:
  explicit Steps(const Call& call)
      : backend_(*call.backend), dtype_(call.dtype), computed_(compute_dtype(call.dtype)) {}
  /// The same on another back end.
  Steps(const Steps& steps, const Backend& backend)
      : backend_(backend), dtype_(steps.dtype_), computed_(steps.computed_) {}

  DType computed() const { return computed_; }
  bool is_double() const { return computed_ == DType::kFloat64; }
  Backend::Traits traits() const { return backend_.traits(); }

  /// A temporary with `width` values for each row of the slab, by default in the compute type.
  Window for_rows(Script& script, int64_t width = 1, std::optional<DType> dtype = {}) const {
    return script.temporary(dtype.value_or(computed_),
                            appended(script.extents().without_last(1), {width}));
  }

  void map(Script& script, const MapVariant& variant, std::vector<Window> inputs,
           std::vector<Window> outputs, const Params& params = {}) const;
  /// The same for a formula that was made at run time, in the compute type.
  void map(Script& script, const graph::Kernel& kernel, std::vector<Window> inputs,
           std::vector<Window> outputs) const {
    map(script, backend_.map_variant(kernel, computed_), std::move(inputs), std::move(outputs),
        kernel.params);
  }
  /// Reduces the axes of the first input along which `output` repeats.
  void reduce(Script& script, const ReduceVariant& variant, std::vector<Window> inputs,
              const Window& output, const Params& params = {}) const;
  void move(Script& script, const Move& move, std::vector<Window> operands) const {
    script.add(backend_.move(move), {}, std::move(operands));
  }
  /// Folds whole tensors, by a recipe that `can_unroll`. The results are [..., rows, features],
  /// and end with the index if there is one. Clouds need Traits::folds_clouds.
  void fold(Script& script, const graph::FoldRecipe& recipe, const PairArrays& given,
            const std::vector<Window>& results) const;
  bool can_unroll(const graph::FoldRecipe& recipe) const {
    return recipe.can_unroll(traits().unrolled_features);
  }
  void fill(Script& script, const Window& window, double value) const {
    map(script, filled()[computed_], {window}, {window}, {Param{value}});
  }
  /// Sets the pairs that do not count. `slab` is dense, and has the batch and rows of the script.
  void fill_skipped(Script& script, const Window& slab, const Pairing& pairing, double value) const;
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
  /// A float64 copy, not first rounded to the call's dtype. `window` must not be bool or float64.
  Window in_float64(Script& script, const Window& window) const;
  Guard guard(When condition) const { return backend_.guard(condition, computed_); }

 protected:
  const Backend& backend_;
  DType dtype_;
  DType computed_;
};

}  // namespace lanefold::detail
