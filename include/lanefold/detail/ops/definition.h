// An operator as its author writes it: a name, dtypes, arguments and a formula.
#pragma once

#include "lanefold/detail/ops/define_metric.h"

namespace lanefold {

/// An operator that applies `formula` to each element of its broadcast inputs. Its output is "out";
/// a formula that returns `outputs(a, b)` has "out0" and "out1".
template <DTypeSet kDTypes, size_t kInputs, size_t kParams, class Formula>
constexpr auto elementwise(const char* name, const char* const (&inputs)[kInputs],
                           const Parameter (&parameters)[kParams], Formula /*formula*/) {
  return detail::define<kDTypes, detail::MapTracer<Formula, kInputs, kParams>, Formula, kInputs,
                        kParams>(name, inputs, parameters);
}
template <DTypeSet kDTypes, size_t kInputs, class Formula>
constexpr auto elementwise(const char* name, const char* const (&inputs)[kInputs],
                           Formula /*formula*/) {
  return detail::define<kDTypes, detail::MapTracer<Formula, kInputs>, Formula, kInputs, 0>(
      name, inputs, nullptr);
}

/// An operator that applies `formula` likewise, and combines the values along the attribute "axis"
/// (all axes by default). With "keepdims" those axes stay, at length 1.
template <DTypeSet kDTypes, size_t kInputs, size_t kParams, class Formula, class Reducer>
constexpr auto reduction(const char* name, const char* const (&inputs)[kInputs],
                         const Parameter (&parameters)[kParams], Formula /*formula*/,
                         Reducer /*reducer*/) {
  return detail::define<kDTypes, detail::ReduceTracer<Formula, Reducer, kInputs, kParams>, Formula,
                        kInputs, kParams>(name, inputs, parameters);
}
template <DTypeSet kDTypes, size_t kInputs, class Formula, class Reducer>
constexpr auto reduction(const char* name, const char* const (&inputs)[kInputs],
                         Formula /*formula*/, Reducer /*reducer*/) {
  return detail::define<kDTypes, detail::ReduceTracer<Formula, Reducer, kInputs, 0>, Formula,
                        kInputs, 0>(name, inputs, nullptr);
}

}  // namespace lanefold
