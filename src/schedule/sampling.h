// The farthest points of each cloud, as a back end is given them.
#pragma once

#include "schedule/sample_clouds.h"
#include "schedule/search.h"

namespace lanefold::detail {

struct Sampling {
  /// Of the points among themselves. It gives the metric and the method, and has no other operand.
  Search search;
  SampleClouds clouds = {};
  std::array<OptionalSpec, SampleClouds::kOperands> specs = {};
  /// Each operand's place among the call's inputs, or for a result among its outputs.
  std::array<int64_t, SampleClouds::kOperands> places = {};

  const TensorSpec& spec(int operand) const { return specs[operand].value(); }
  /// An upper bound, if clouds differ in size.
  int64_t pairs() const { return saturating_mul(all_points(), clouds.k); }
  int64_t all_points() const { return clouds.points * (clouds.is_packed ? 1 : clouds.count()); }

  /// Sets the axes and strides of `clouds` from the specs.
  void find_clouds();
  OperandPointers pointers(const RunArgs& args) const;
  /// Throws ValueError, which names the entry, unless the tables suit each other. It checks nothing
  /// while a device's graph is being captured.
  void check_tables(const Backend& backend, const RunArgs& args) const;
};

}  // namespace lanefold::detail
