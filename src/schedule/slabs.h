// Runs other schedules on one slab of a matrix of pairs at a time, so the matrix never exists.
// Slabs follow from the shape and the device, and run in order, so the bits do not depend on the
// threads.
#pragma once

#include <functional>

#include "schedule/guard.h"
#include "schedule/planned.h"
#include "schedule/row_moves.h"

namespace lanefold::detail {

/// A tensor, or the part of it that a slab covers.
struct Window {
  /// What the window's last two axes are. The axes before them line up with the batch.
  enum class Role : uint8_t { kPairs, kRowPoints, kColumnPoints, kFixed };
  enum class Memory : uint8_t { kNone, kInput, kOutput, kWorkspace, kConstants };

  TensorSpec spec;
  Role role = Role::kFixed;
  Memory memory = Memory::kNone;
  /// The number of the input or output, or the offset in the workspace or among the constants.
  int64_t place = 0;
  /// The bytes by which it moves for each position along each axis of the matrix.
  Dims steps = {};
  /// In bytes, from the start of that memory.
  int64_t offset = 0;

  bool is_present() const { return memory != Memory::kNone; }
  /// With an axis of length 1 put in, `back` places from the end.
  Window with_axis(int back) const;
  /// The same dense memory in another shape.
  Window reshaped(const Dims& shape) const;
  /// With its last two axes exchanged.
  Window transposed() const;
};

/// The positions of a slab's first `axes` axes in two windows that are parts of it.
Positions positions_of(const Dims& extents, int axes, const Window& first, const Window& second);

/// A move that takes the rows of `slab`, a temporary of the script's own extents.
template <class RowMove>
RowMove move_over(const Window& slab) {
  RowMove move{};
  move.slab_rows = slab.spec.shape.from_end(2);
  move.slab_columns = slab.spec.shape.from_end(1);
  move.rows = slab.spec.count() / move.slab_columns;
  return move;
}

/// Values that are known when a call is planned. A run writes them once, for all of its slabs.
class Constants {
 public:
  using Writer = std::function<Planned(std::vector<std::byte>)>;

  /// As one row. `writer` is Backend::constants, and is called only for bytes that are new.
  Window add(DType dtype, std::vector<std::byte> bytes, const Writer& writer);
  int64_t bytes() const { return arena_.used(); }
  void write(std::byte* to, const RunOptions& options) const;

 private:
  struct Entry {
    std::vector<std::byte> bytes;
    int64_t place;
    Planned writing;
  };

  Arena arena_;
  std::vector<Entry> entries_;
};

/// The work on one slab.
class Script {
 public:
  enum class Sweep : uint8_t { kEverySlab, kOnce };

  Script(const Dims& extents, Arena arena, Constants& constants)
      : extents_(extents), arena_(arena), constants_(&constants) {}

  /// Starts a new sweep along a block of rows, once the last has run on all of its slabs. A
  /// temporary that is shaped by the rows alone, and taken before any other, lasts for all sweeps.
  void begin(Sweep sweep) { sweeps_.push_back({.kind = sweep}); }

  const Dims& extents() const { return extents_; }
  /// The part of a whole tensor that this slab covers.
  Window part(const Window& whole) const;
  /// Dense memory that lasts for one slab.
  Window temporary(DType dtype, const Dims& shape);
  Constants& constants() const { return *constants_; }
  const Arena& temporaries() const { return arena_; }
  void free_temporaries_since(const Arena& earlier) { arena_ = earlier; }

  void add(Planned executable, std::vector<Window> inputs, std::vector<Window> outputs);
  /// For a step on whole tensors, whose tiles say more than the slab's.
  void show_tiles_of(const Executable& step) { summary_.tiles = step.summary().tiles; }

 private:
  friend class Slabs;
  struct Step {
    std::shared_ptr<const Executable> executable;
    std::vector<Window> inputs;
    std::vector<Window> outputs;

    /// On the slab that starts at `origin`.
    void run(const RunArgs& args, const Dims& origin, std::byte* scratch,
             std::byte* constants) const;
  };
  struct Steps {
    Sweep kind = Sweep::kEverySlab;
    std::vector<Step> steps = {};
    int64_t pairs = 0;
  };

  Dims extents_;
  Arena arena_;
  Constants* constants_;
  int64_t temporaries_end_ = 0;
  std::vector<Steps> sweeps_ = {Steps{}};
  int64_t scratch_bytes_ = 0;
  PlanSummary summary_;
};

class Slabs : public Executable {
 public:
  using Writer = std::function<void(Script&)>;
  using Wanted = std::function<bool(const Dims& origin, const Dims& extents)>;

  /// `shape` is the matrix's. A pass over slabs needs all its extents to be above 0.
  Slabs(std::string_view name, const Dims& shape) : name_(name), shape_(shape) {}

  /// Dense memory that lasts for the whole run. All of it must be taken before any work is added.
  Window keep(DType dtype, const Dims& shape, Window::Role role);
  /// Work on whole tensors.
  void once(const Writer& write) { each(shape_, write); }
  /// Work on each slab. With `above_diagonal`, slabs with no pair above the diagonal are left out.
  void each(const Dims& slab, const Writer& write, bool above_diagonal = false);
  /// The work added from here on is rare: `guard` decides on it by `probe`, which is kept memory,
  /// and it is never counted.
  void rarely(Guard guard, const Window& probe);

  int64_t workspace_bytes() const override {
    return saturating_add(constants_.bytes(), saturating_add(temporaries_end_, scratch_bytes_));
  }
  int64_t pairs() const override;
  PlanSummary summary() const override;
  void run(const RunArgs& args) const override { run(args, nullptr); }
  /// In a pass of several slabs, a sweep over every slab leaves out those that are not wanted.
  void run(const RunArgs& args, const Wanted& is_wanted) const;

 private:
  struct Pass {
    Dims slab;
    bool above_diagonal;
    /// One for each size of slab, since the slabs at the edges may be smaller.
    std::vector<Script> scripts;
  };

  const Script& script_at(const Pass& pass, const Dims& origin) const;
  template <class Visit>
  void for_each_row_block(const Pass& pass, Visit visit) const;
  void sweep_rows(const Pass& pass, const Dims& first, const RunArgs& args,
                  const Wanted& is_wanted) const;
  int64_t pairs_in_row_block(const Pass& pass, Dims origin) const;

  std::string name_;
  Dims shape_;
  Arena kept_;
  std::vector<Pass> passes_;
  std::vector<Pass> rare_passes_;
  Guard guard_;
  Window probe_;
  /// The constants come first in the workspace.
  Constants constants_;
  int64_t temporaries_end_ = 0;
  int64_t scratch_bytes_ = 0;
};

/// A plan of one pass, as `Slabs::each` makes it. With `shape` as the slab, it runs once.
inline Planned plan_slabs(std::string_view name, const Dims& shape, const Dims& slab,
                          const Slabs::Writer& write, bool above_diagonal = false) {
  auto slabs = std::make_unique<Slabs>(name, shape);
  slabs->each(slab, write, above_diagonal);
  return slabs;
}

struct SlabLimits {
  int64_t pairs;
  /// The rows and columns together.
  int64_t points;
  /// Exceeded only where there are too few rows to fill the slab.
  int64_t columns;
};

/// The largest slab of a matrix within the limits.
Dims choose_slab(const Dims& shape, const SlabLimits& limits);

}  // namespace lanefold::detail
