#pragma once

#include <functional>
#include <string>
#include <variant>

#include "lanefold/detail/core/machine.h"
#include "lanefold/detail/core/made_once.h"
#include "lanefold/detail/ops/metric.h"
#include "lanefold/detail/plan/plan.h"

namespace lanefold {

/// The value of an attribute. `std::monostate` is Python's None.
using Value = std::variant<std::monostate, bool, int64_t, double, Dims, Metric>;

/// An attribute of a call, as in `{"p", 1.0}`.
struct Attribute {
  std::string_view name;
  Value value;
};

struct InputSchema {
  std::string name;
  bool optional = false;
  /// For an input that does not share the others' dtype.
  std::optional<DType> dtype = std::nullopt;
  /// Whether the operator can convert it as it reads: see `Operator::plan_as`.
  bool converts = false;
  /// A letter for each of its last axes, as in "PM". Axes before those are batch axes, and
  /// broadcast.
  std::string core = {};
  /// Whether the points of an Index bring their structure to it.
  bool takes_index = false;
  /// Whether it may be what `sparse_rows` gives.
  bool takes_sparse = false;
};

struct AttributeSchema {
  enum class Kind : uint8_t {
    kBool,
    kInteger,
    kReal,
    /// An integer or a real number, as it was given.
    kNumber,
    kOptionalInteger,
    kOptionalAxes,
    kOptionalMetric
  };

  std::string name;
  Kind kind;
  Value default_value;
};

struct Schema;

/// A call whose inputs and attributes have passed the schema's checks.
struct LANEFOLD_API Call {
  std::string_view name;
  std::vector<OptionalSpec> inputs;
  /// In the schema's order, with defaults filled in.
  std::vector<Value> attributes;
  std::vector<OptionalSpec> outputs;
  /// The one that the inputs share, or are converted to.
  DType dtype = DType::kFloat32;
  const Schema* schema = nullptr;
  /// Set while the call is planned.
  const detail::Backend* backend = nullptr;
  /// Set while it is planned for integer points that `dtype` would round.
  bool keeps_integers = false;

  /// For an input or output that is present.
  const TensorSpec& input(size_t index) const { return inputs[index].value(); }
  const TensorSpec& output(size_t index) const { return outputs[index].value(); }
  /// All tensors of a call are on one device.
  Device device() const { return input(0).device; }
  template <class T>
  const T& attribute(std::string_view attribute_name) const {
    return std::get<T>(value(attribute_name));
  }
  /// Throws ValueError if the schema has no such attribute.
  const Value& value(std::string_view attribute_name) const;
};

/// What an operator takes and gives. The argument checks, the Python function, and PyTorch's
/// shapes, vmap and sharding all follow from this.
struct Schema {
  /// What becomes of the batch axes that the attribute "axis" names.
  enum class Reduces : uint8_t { kNothing, kByAdding, kOtherwise };
  /// Where a framework's mixed precision runs the operator in float32.
  enum class Autocast : uint8_t { kNever, kAlways, kOnAccelerators };

  std::string name = {};
  std::vector<InputSchema> inputs;
  std::vector<std::string> outputs;
  std::vector<AttributeSchema> attributes;
  /// The inputs share one of these.
  DTypeSet dtypes;
  /// Checks shapes and attribute values, and returns the outputs.
  std::function<std::vector<OptionalSpec>(const Call&)> shape_rule = nullptr;

  /// The core axes of each output, which has none if this stops early. `k` is the attribute of that
  /// name, and `C` counts the pairs among `N`. Compressed rows have no batch: `S` is one more than
  /// all the rows `P`, and `T` the attribute "total". An output "grad_x" is shaped like the input x
  /// instead, and an attribute "needs_x" can leave it out.
  std::vector<std::string> output_cores = {};
  /// From the call's dtype and the output's number. By default it is the call's.
  std::function<DType(DType, size_t)> output_dtype = nullptr;
  Reduces reduces = Reduces::kNothing;
  /// The core axes along which a call may be split between devices.
  std::string shards = {};
  Autocast autocast = Autocast::kNever;
  /// Set for an operator that can serve as a Metric.
  std::shared_ptr<const detail::MetricFamily> metric = nullptr;
};

using OptionalInput = std::optional<ConstView>;
using OptionalOutput = std::optional<View>;

/// A schema, and the way to plan a call that passed it. Lists of inputs and outputs are in the
/// schema's order, and may stop early.
class LANEFOLD_API Operator {
 public:
  using Planner = std::function<std::unique_ptr<detail::Executable>(const Call&, const Machine&)>;

  Operator(Schema schema, Planner planner);

  const Schema& schema() const { return schema_; }

  /// The outputs' shapes and dtypes.
  std::vector<OptionalSpec> infer(Items<OptionalSpec> inputs,
                                  Items<Attribute> attributes = {}) const;

  /// Outputs are dense and row-major unless given.
  Plan plan(Items<OptionalSpec> inputs, Items<Attribute> attributes = {},
            Items<OptionalSpec> outputs = {}, const Machine& machine = this_machine()) const;

  /// As `plan` for inputs of `dtype`, but one that `converts` may be bool, an integer or a narrower
  /// float. It is converted a tile at a time.
  Plan plan_as(DType dtype, Items<OptionalSpec> inputs, Items<Attribute> attributes = {},
               Items<OptionalSpec> outputs = {}, const Machine& machine = this_machine()) const;

  /// Plans, allocates and runs.
  std::vector<std::optional<Tensor>> operator()(Items<OptionalInput> inputs,
                                                Items<Attribute> attributes = {},
                                                const RunOptions& options = {}) const;

  /// Plans and runs. Outputs may overlap inputs: the result is as if those had been copied first.
  void into(Items<OptionalOutput> outputs, Items<OptionalInput> inputs,
            Items<Attribute> attributes = {}, const RunOptions& options = {}) const;

 private:
  Plan plan_checked(Call call, const Machine& machine) const;

  Schema schema_;
  std::shared_ptr<const detail::PlanOrigin> origin_;
};

}  // namespace lanefold
