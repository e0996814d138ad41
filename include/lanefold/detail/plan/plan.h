#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lanefold/detail/core/items.h"
#include "lanefold/detail/core/parallel.h"
#include "lanefold/detail/core/tensor.h"

namespace lanefold {

/// Empty for an optional input that is left out, or an output that is not needed.
using OptionalSpec = std::optional<TensorSpec>;

/// One CUDA kernel launch.
struct LaunchSummary {
  std::string name;
  int64_t grid = 0;
  int block = 0;
  int shared_bytes = 0;
};

/// The choices that planning made. They are for people to read, and may change between releases.
struct PlanSummary {
  /// Such as "cdist/l2/float32/avx2".
  std::string kernel;
  std::vector<std::pair<std::string, int64_t>> tiles;
  /// On the host.
  int threads = 1;
  std::vector<LaunchSummary> launches = {};
  /// What runs a formula that was made at run time: "generated", "interpreter" or "nvrtc".
  std::string evaluator = "compiled";
  /// For a search: "brute", "tree", "screen", or two of those that a sample of the data decides
  /// between.
  std::string method = {};
};

/// Is told how many pairs are done, and returns whether to go on.
using Progress = std::function<bool(int64_t done, int64_t total)>;

namespace detail {
class KeptPairs;
}

struct RunOptions {
  /// The cudaStream_t on which a CUDA plan queues its work.
  void* stream = nullptr;
  /// A run on the CPU calls this about ten times a second, and any run once at its end, always on
  /// the calling thread. Without pairs, both counts are 0. If it returns false or throws, the run
  /// stops and throws Cancelled, or that exception.
  Progress progress = nullptr;
  /// A thread pool for this run alone.
  ParallelFor parallel_for = nullptr;
  /// For lanefold's own calls: carries pairs from the run that counts them to the one that lists.
  detail::KeptPairs* kept = nullptr;
};

namespace detail {

struct RunArgs {
  Items<const void*> inputs;
  Items<void*> outputs;
  /// Aligned to a cache line.
  std::byte* workspace;
  const RunOptions& options;
  /// For a step on a slab: where that starts in the matrix of pairs.
  int64_t first_row = 0;
  int64_t first_column = 0;
  /// For a search: what its consumer keeps during this run.
  void* state = nullptr;
};

/// A schedule with all its choices made.
class Executable {
 public:
  virtual ~Executable() = default;
  virtual int64_t workspace_bytes() const { return 0; }
  /// The total that progress is counted against.
  virtual int64_t pairs() const { return 0; }
  /// Whether an output may be exactly an input.
  virtual bool works_in_place() const { return false; }
  /// `kernel` holds the part after the operator's name.
  virtual PlanSummary summary() const = 0;
  virtual void run(const RunArgs& args) const = 0;
};

class Backend;
struct PlanOrigin;
struct PlanState;

}  // namespace detail

/// A checked call with its kernel, tiles and threads chosen. It holds no data, and can be run any
/// number of times, from many threads at once if each has its own workspace.
class LANEFOLD_API Plan {
 public:
  explicit Plan(std::shared_ptr<const detail::PlanState> state) : state_(std::move(state)) {}

  const std::vector<OptionalSpec>& inputs() const;
  const std::vector<OptionalSpec>& outputs() const;
  /// Where the tensors and the workspace are.
  Device device() const;
  size_t workspace_bytes() const;
  PlanSummary summary() const;

  /// Takes one pointer for each input and output, null for those left out. It allocates only in
  /// `pairs` and the clusterings, and when the built-in pool first starts its threads.
  /// The workspace needs no alignment. Throws ValueError, before writing, for a null pointer, a
  /// short workspace, or an overlap that would need a copy.
  void run(Items<const void*> inputs, Items<void*> outputs, std::span<std::byte> workspace = {},
           const RunOptions& options = {}) const;

  /// Whether an output overlaps an input in a way that `run` refuses. Throws ValueError for
  /// what no copy would mend: a null pointer, or outputs that overlap each other.
  bool needs_copy(Items<const void*> inputs, Items<void*> outputs) const;

 private:
  std::shared_ptr<const detail::PlanState> state_;
};

}  // namespace lanefold
