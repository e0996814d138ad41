// Operators as a user would write them. The other files here hold only definitions, so that nvcc
// can compile them too. Most have many outputs, because each kernel costs compile time.
#pragma once

#include "lanefold/detail/ops/operator.h"

namespace lanefold::test::user {

// arithmetic.cc
const Operator& float_arithmetic();
const Operator& quick_product();
const Operator& float_choices();
const Operator& comparisons();
const Operator& integer_arithmetic();
const Operator& integer_bits();
const Operator& affine();
const Operator& complex_arithmetic();
const Operator& from_parts();

// casts.cc
const Operator& casts();
const Operator& saturating_casts();
const Operator& to_halves();
const Operator& from_halves();
const Operator& bit_casts();
const Operator& negated_as_float();
const Operator& mixed_widths();

// functions.cc
const Operator& exp();
const Operator& log();
const Operator& tanh();
const Operator& sqrt();
const Operator& pow();
const Operator& hypot();
const Operator& exp2();
const Operator& expm1();
const Operator& log2();
const Operator& log1p();
const Operator& erf();
const Operator& sin();
const Operator& cos();
const Operator& tan();
const Operator& asin();
const Operator& acos();
const Operator& rint();
const Operator& floor();
const Operator& atan2();
const Operator& floor_mod();
const Operator& erfc();
const Operator& sinh();
const Operator& cosh();
const Operator& asinh();
const Operator& acosh();
const Operator& atanh();
const Operator& log10();
const Operator& cbrt();
const Operator& logaddexp();

// folds.cc
const Operator& largest();
const Operator& smallest();
const Operator& weighted_mean();
const Operator& count_above();
const Operator& canberra();
const Operator& root_of_largest_gap();
const Operator& bray_curtis();
const Operator& cosine();
const Operator& skewed();
const Operator& inner();
const Operator& root_of_manhattan();

}  // namespace lanefold::test::user
