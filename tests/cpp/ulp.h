// The errors of the rounded functions, against the C library in a wider type.
#pragma once

#include "formula_support.h"

namespace lanefold::test {

struct Function {
  const Operator& (*op)();
  /// The oracles of the narrower floats, and of float64. A function of one argument ignores the
  /// second.
  double (*in_double)(double, double);
  long double (*in_long_double)(long double, long double);
  /// As expr/math.h states it.
  double bound;

  const std::string& name() const { return op().schema().name; }
  int arity() const { return static_cast<int>(op().schema().inputs.size()); }
};
/// Those of the expression language, for float32 and float64.
std::span<const Function> functions();
/// The built-in operator, which takes the 16-bit floats too.
Function hypot_operator();

/// Arguments from the whole range, and more of them where the function is hardest.
std::vector<Tensor> samples(const Function& function, DType dtype, int64_t count, uint64_t seed);

struct WorstError {
  /// Infinite for a wrong NaN, a wrong sign, an inexact zero or infinity at a special value, or a
  /// hypot more than one value away from the correctly rounded result.
  double ulps = 0;
  std::string where;
};
WorstError worst_error(const Function& function, const std::vector<Tensor>& inputs,
                       const Machine& machine);
/// Over every machine.
WorstError worst_error(const Function& function, const std::vector<Tensor>& inputs);

}  // namespace lanefold::test
