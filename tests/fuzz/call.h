// A call of the C API as plain data, which may be wrong in any way.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lanefold/c_api.h"
#include "shapes.h"

namespace lanefold::fuzz {

struct Operand {
  DLDataType dtype = {};
  Shape shape = {};
  /// In elements, one for each axis. None means row-major.
  std::optional<Shape> strides = std::nullopt;
  DLDevice device = {kDLCPU, 0};
  /// A rank that lanefold must refuse before it reads the shape.
  std::optional<int32_t> impossible_rank = std::nullopt;
  bool null_shape = false;

  const Type& type() const { return *find_type(dtype); }
  /// With no data. It points into this operand.
  DLTensor tensor() const;
};
using Operands = std::vector<std::optional<Operand>>;

struct Attribute {
  /// None stands for a null pointer.
  std::optional<std::string> name;
  int32_t kind = LF_NONE;
  int64_t integer = 0;
  double real = 0;
  Shape integers = {};

  lf_attribute attribute() const;
};

/// The arguments of lf_metric_create.
struct MetricChoice {
  std::string name;
  std::vector<double> values = {};
  double p = 2;
  bool root = true;

  bool is_packed() const { return name.starts_with("packed_"); }
  bool counts() const {
    return name.ends_with("hamming") || name.ends_with("jaccard") || name == "dice" ||
           name == "yule" || name == "rogerstanimoto" || name == "russellrao" ||
           name == "sokalsneath";
  }
};

struct Call {
  std::string op;
  Operands inputs = {};
  Operands outputs = {};
  std::vector<Attribute> attributes = {};
  std::optional<MetricChoice> metric = std::nullopt;
};

/// Tensors in the form that the C API takes. They point into the call.
struct Arguments {
  explicit Arguments(const Call& call);
  Arguments(const Arguments&) = delete;
  Arguments& operator=(const Arguments&) = delete;

  /// The inputs, and then the outputs. A pointer is null for an operand that is left out.
  std::vector<DLTensor> tensors;
  std::vector<const DLTensor*> pointers;
  lf_operands operands{};
};

/// Prints the call and what went wrong, and stops, so that libFuzzer keeps the input.
[[noreturn]] void report_finding(const Call& call, const std::string& finding);

}  // namespace lanefold::fuzz
