// What an operator with a planner of its own is made from.
#pragma once

#include "core/message.h"
#include "lanefold/detail/ops/make_operator.h"
#include "operator/moves.h"
#include "operator/registry.h"
#include "operator/shapes.h"

namespace lanefold::detail {

/// `check` refuses bad shapes and values. The outputs then follow from the schema's axes, and
/// `plan` is called only if one of them has an element.
Operator built_in(const char* name, Schema schema, std::function<void(const Call&)> check,
                  std::function<Planned(const Call&)> plan);
/// For a schema that has a shape rule of its own. `plan` is called even if the outputs are empty.
Operator built_in(const char* name, Schema schema, std::function<Planned(const Call&)> plan);

/// For a definition. Its parameters follow `attributes`. `variants` has one for each dtype.
Schema schema_of(const Signature& signature, const std::vector<Variant>& variants,
                 std::vector<AttributeSchema> attributes = {});

/// Throws ValueError for a value that an integer dtype cannot hold.
Params params_of(const Call& call);

/// Maps the call's inputs to its outputs, all of which are present.
Planned plan_map(const Call& call, const MapVariant& variant, const Params& params = {});

/// An input that is converted as it is read.
inline InputSchema converted(const char* name, const char* core, bool optional = false) {
  return {.name = name, .optional = optional, .converts = true, .core = core};
}

/// The same for points that may be sparse rows.
inline InputSchema maybe_sparse(const char* name, const char* core) {
  return {.name = name, .converts = true, .core = core, .takes_sparse = true};
}

/// An input that has this dtype, whatever the call's is.
inline InputSchema typed(const char* name, DType dtype, const char* core, bool optional = false) {
  return {.name = name, .optional = optional, .dtype = dtype, .core = core};
}

/// The number of a SearchMethod or a SumMethod.
inline AttributeSchema method_attribute() {
  return {"method", AttributeSchema::Kind::kInteger, int64_t{0}};
}

inline AttributeSchema flag_attribute(const char* name, bool default_value) {
  return {name, AttributeSchema::Kind::kBool, default_value};
}

}  // namespace lanefold::detail

/// Defines and registers `const Operator& ops::name()`, from the arguments of `built_in`.
#define LANEFOLD_PLANNED(name, ...)                                \
  const ::lanefold::Operator& ops::name() {                        \
    using namespace ::lanefold::detail;                            \
    return made_once([] { return built_in(#name, __VA_ARGS__); }); \
  }                                                                \
  LANEFOLD_REGISTER(kPublic, ops::name)
