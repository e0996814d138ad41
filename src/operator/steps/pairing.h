// Which pairs a sum counts, and how it finds them.
#pragma once

#include "lanefold/detail/core/sum_method.h"
#include "operator/clouds.h"
#include "schedule/slabs.h"

namespace lanefold::detail {

struct Pairing {
  /// The batch, the rows and the columns.
  Dims shape;
  bool exclude_self = false;
  SumMethod method = SumMethod::kAuto;
  bool insists_on_grid = false;
  /// For the rows and for the columns: lengths as [..., 1, 1], or offsets as [..., 1, clouds + 1].
  std::array<Window, 2> tables = {};
  bool is_packed = false;

  bool has_clouds() const { return tables[0].is_present() || tables[1].is_present(); }
  bool skips_any() const { return exclude_self || has_clouds(); }
  /// Has the columns take the place of the rows.
  void exchange_sides();
};

/// Throws ValueError for a bad number.
SumMethod sum_method_of(const Call& call);
/// Throws the ValueError for a method that was asked for and cannot serve.
[[noreturn]] void refuse_method(const Call& call, std::string_view reason);

/// For a checked call with exclude_self, method and the tables of clouds.
Pairing pairing_of(const Call& call, const Dims& shape);

/// Completes the plan of such a call. A run first checks the tables, and leaves out the slabs that
/// no cloud meets. `sides` name the arrays of the rows and of the columns.
Planned over_clouds(const Call& call, const Dims& shape, Planned plan,
                    std::array<std::string_view, 2> sides = {"x1", "x2"});

}  // namespace lanefold::detail
