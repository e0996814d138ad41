// The steps from which operators build the work on a slab.
#pragma once

#include "metrics/minkowski/choice.h"
#include "operator/steps/formulas.h"
#include "schedule/row_moves.h"
#include "schedule/slabs.h"

namespace lanefold::detail {

Window input_window(const Call& call, size_t index, Window::Role role);
Window output_window(const Call& call, size_t index, Window::Role role);

/// The positions of a slab's first `axes` axes in two windows that are parts of it.
Positions positions_of(const Dims& extents, int axes, const Window& first, const Window& second);

/// Each slab of a row may cost its result a rounding, so long rows get wider slabs.
inline constexpr int64_t kSlabsPerRow = 64;

/// The CPU's kernels convert points as they read them. A device's need them converted, by slabs.
bool needs_converted_slabs(const Call& call, const Machine& machine);

class SlabSteps {
 public:
  /// `features` is the length of a point.
  SlabSteps(const Call& call, const NormChoice& norm, int64_t features, const Machine& machine);

  DType computed() const { return computed_; }
  bool on_gpu() const { return machine_.gpu.has_value(); }

  /// For a pass that keeps only distances, and `kept_per_row` values, and works along the rows.
  Dims wide_slab(const Dims& shape, int64_t kept_per_row = 1) const;
  /// For a pass that keeps only distances, in any order.
  SlabLimits distance_limits() const;
  /// For a pass that also keeps points and their gradients.
  SlabLimits square_limits() const;

  void map(Script& script, const MapVariant& variant, std::vector<Window> inputs,
           std::vector<Window> outputs, const Params& params = {}) const;
  /// Reduces the axes of the first input along which `output` repeats.
  void reduce(Script& script, const ReduceVariant& variant, std::vector<Window> inputs,
              const Window& output, const Params& params = {}) const;
  void fill(Script& script, const Window& window, double value) const;
  /// `from` broadcasts to `to`. An input of another dtype is converted to the call's on the way.
  void convert(Script& script, const Window& from, const Window& to) const;
  /// The window itself if it has the compute type, else a copy that does.
  Window widened(Script& script, const Window& window) const;

  Window distances(Script& script, const Window& x1, const Window& x2, DType result) const;
  /// Temporaries shaped like x1 and x2, or absent where not needed. All windows have the compute
  /// type, and `distances` may be absent.
  std::array<Window, 2> gradients(Script& script, const Window& incoming, const Window& x1,
                                  const Window& x2, const Window& distances,
                                  std::array<bool, 2> needed, bool scaled_down) const;

  /// `aim(move, position)` sets the move's pointers and origin.
  template <class Move, class Aim>
  void move(Script& script, const Move& move, Aim aim) const {
    script.add(
        [move, aim, runner = runner_for(move)](const SlabPosition& at) {
          Move aimed = move;
          aim(aimed, at);
          runner(aimed, at.args.options.stream);
        },
        launch_for(move));
  }

 private:
  template <class Move>
  std::function<void(const Move&, void* stream)> runner_for(const Move& move) const;
  template <class Move>
  std::optional<LaunchSummary> launch_for(const Move& move) const;
  int64_t plane_pairs() const;
  Window in_dtype(Script& script, const Window& window, DType dtype) const;

  std::string_view op_;
  const NormChoice& norm_;
  int64_t features_;
  const Machine& machine_;
  DType dtype_;
  DType computed_;
  bool copies_points_;
};

}  // namespace lanefold::detail
