#pragma once

#include "lanefold/plan/variants.h"

namespace lanefold::detail {

template <class Kind>
struct VariantList {
  std::vector<Kind> all;

  /// The one whose first input has this dtype. The schema has made sure that there is one.
  const Kind& operator[](DType dtype) const {
    return *std::ranges::find(all, dtype, &Variant::dtype);
  }
};
using MapVariants = VariantList<MapVariant>;
using ReduceVariants = VariantList<ReduceVariant>;

}  // namespace lanefold::detail
