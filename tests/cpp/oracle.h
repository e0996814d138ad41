// Distances and gradients straight from their definitions, in long double.
#pragma once

#include "support.h"

namespace lanefold::test {

class Oracle {
 public:
  /// The inputs have the same batch dimensions.
  Oracle(const Problem& problem, const Inputs& inputs);

  /// Whether the results are within the documented error bounds.
  testing::AssertionResult accepts(const Results& results) const;

 private:
  /// An exact value, and the magnitude that its error bound is relative to.
  struct Sum {
    long double value = 0;
    long double scale = 0;
  };

  static testing::AssertionResult compare(const Tensor& got, const std::vector<Sum>& exact,
                                          double factor);

  Problem problem_;
  std::vector<Sum> dist_;
  std::vector<Sum> grad_x1_;
  std::vector<Sum> grad_x2_;
};

}  // namespace lanefold::test
