// The errors of the rounded functions, against long double.
#pragma once

#include "formula_support.h"

namespace lanefold::test {

struct Function {
  const Operator& (*op)();
  /// A function of one argument ignores the second.
  long double (*exact)(long double, long double);
  /// As expr/math.h states it.
  double bound;

  const std::string& name() const { return op().schema().name; }
  int arity() const { return static_cast<int>(op().schema().inputs.size()); }
};
std::span<const Function> functions();

/// Arguments from the whole range, and more of them where the function is hardest.
std::vector<Tensor> samples(const Function& function, DType dtype, int64_t count, uint64_t seed);

struct WorstError {
  /// Infinite for a wrong NaN, a wrong sign, or an inexact zero or infinity at a special value.
  double ulps = 0;
  std::string where;
};
/// Over every machine.
WorstError worst_error(const Function& function, const std::vector<Tensor>& inputs);

}  // namespace lanefold::test
