// An operator, called on NumPy arrays or DLPack capsules.
#pragma once

#include "operands.h"
#include "operator/prepared_call.h"
#include "schedule/kept_pairs.h"

namespace lanefold::python {

/// A small workspace from an array library, kept because asking again costs as much as a small
/// call.
struct HostScratch {
  nb::object owner;
  void* data = nullptr;
  int64_t bytes = 0;
};

/// Loops repeat a few shapes, and planning costs more than a small call. The GIL guards it.
class PlanCache {
 public:
  Plan plan_for(const Operator& op, const detail::Arguments& arguments, const Machine& machine);

 private:
  struct Remembered {
    const Operator* op;
    Plan plan;
    std::vector<Value> attributes;
    bool out_is_given;
    std::optional<DType> dtype;
    CpuTarget target;
    int threads;
    bool generates_code;
  };

  std::array<std::optional<Remembered>, 8> remembered_;
  size_t next_ = 0;
};

/// Takes the place of points: those of an Index, sparse rows, or either under a filter.
struct BoundIndex {
  /// An array with the points' dtype, or None.
  nb::object array;
  ConstView points;
  /// Plans hold the structure, so they must not outlast the index in an operator's cache.
  PlanCache plans = {};
};

Machine machine_with(int threads);
std::vector<Attribute> attributes_of(const Schema& schema, const nb::tuple& values);
/// Calls `run(options)`, with the lock taken back only for progress and signals.
void run_unlocked(const std::function<void(const RunOptions&)>& run, RunOptions options,
                  nb::handle progress);

/// Defines the class `Index`, and `sparse_rows`.
void define_index(nb::module_& module);

/// Between `enter` and `leave`, this thread's searches share their pairs through RunOptions::kept.
/// PyTorch's operators could not carry those as an argument.
class Keeping {
 public:
  void enter();
  void leave();

 private:
  std::optional<detail::KeptPairs> pairs_;
  detail::KeptPairs* outer_ = nullptr;
};

/// Every tuple is in the schema's order, with None for what is left out. The attributes may stop
/// early.
class BoundOperator {
 public:
  explicit BoundOperator(Operator op) : op_(std::move(op)) {}

  const Schema& schema() const { return op_.schema(); }

  /// The common case, with no Python code on the way. None if some argument needs converting.
  nb::object run_plain(const nb::tuple& inputs, const nb::tuple& attributes, nb::handle out);

  /// `allocate(name, shape, dtype)` returns an array and its capsule. Without it, results are
  /// NumPy's. `stream` is a cudaStream_t. `threads` above 0 asks for that many, on PyTorch's pool.
  /// `progress(done, total)` may be None. `dtype` names the one to convert the inputs to, or is
  /// None.
  nb::list run(const nb::tuple& inputs, const nb::tuple& attributes, nb::handle out,
               nb::handle allocate, uintptr_t stream, int threads, nb::handle progress,
               nb::handle dtype);

  /// The attributes, checked, as plain numbers and tuples.
  nb::tuple read_attributes(const nb::tuple& attributes) const;

  /// From (shape, dtype) or None for each input, to the same for each output.
  nb::list infer(const nb::tuple& inputs, const nb::tuple& attributes) const;

  /// For a sum over pairs that chooses from its data: what it would choose, or None.
  nb::object chosen_methods(const nb::tuple& inputs, const nb::tuple& attributes, nb::handle dtype);
  nb::dict explain(const nb::tuple& inputs, const nb::tuple& attributes, nb::handle out,
                   nb::handle dtype) const;

 private:
  Operator op_;
  PlanCache plans_;
  HostScratch spare_scratch_;
};

}  // namespace lanefold::python
