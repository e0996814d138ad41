// The lengths or offsets that cut a matrix of pairs into clouds, as the host reads them.
#pragma once

#include "lanefold/detail/plan/plan.h"

namespace lanefold::detail {

class Backend;

/// One table on the host. Its checks throw a ValueError that names the first bad entry.
struct TableEntries {
  std::string_view op;
  std::string_view name;
  const TensorSpec& spec;
  const std::byte* data;

  /// Each is from 0 to the `rows` of the array `of`.
  void check_lengths(int64_t rows, std::string_view of) const;
  /// Along the last axis they rise from 0 to `end`. `what` and then `of` say what that counts.
  void check_rising(int64_t end, std::string_view what, std::string_view of = "") const;
  void check_radii(bool is_never_negative) const;
};

struct CloudTables {
  enum Table : uint8_t { kLengths1, kLengths2, kOffsets1, kOffsets2, kCount };
  using Data = std::array<const std::byte*, kCount>;

  /// The batch, the rows and the columns.
  Dims shape;
  std::array<OptionalSpec, kCount> specs;
  /// What errors call the arrays of the rows and of the columns.
  std::array<std::string_view, 2> sides = {"x1", "x2"};

  bool are_given() const { return specs[kLengths1] || specs[kLengths2] || specs[kOffsets1]; }
  /// Throws ValueError, which names the entry, unless all are in range.
  void check(std::string_view op, const Data& data) const;
};

/// The tables of one run. It checks them, unless a device's graph is being captured.
class HostTables {
 public:
  /// `given` has the tables in their order, on the device.
  HostTables(std::string_view op, const CloudTables& tables, const Backend& backend,
             const CloudTables::Data& given, const RunOptions& options);

  /// False only if no cloud has both rows and columns in the slab.
  bool meet_in(const Dims& origin, const Dims& extents) const;

 private:
  const CloudTables& tables_;
  std::array<std::vector<std::byte>, CloudTables::kCount> copies_;
  CloudTables::Data data_{};
};

}  // namespace lanefold::detail
