#include "schedule/cloud_tables.h"

#include "core/message.h"
#include "core/threads/run_context.h"
#include "schedule/backend.h"
#include "schedule/limit.h"

namespace lanefold::detail {
namespace {

std::string subscripts(const Dims& shape, int64_t entry) {
  std::string text;
  for (int back = 1; back <= shape.size(); entry /= shape.from_end(back++))
    text.insert(0, join("[", entry % shape.from_end(back), "]"));
  return text;
}

// Calls `problem(value, place along the last axis)`, which is empty for a good entry.
template <class T>
void check_entries(const TableEntries& table, auto problem) {
  const auto& [op, name, spec, data] = table;
  Axes<1> entries;
  for (int axis = 0; axis < spec.rank(); ++axis)
    entries.push(spec.shape[axis], {spec.byte_strides[axis]});
  const int64_t length = spec.rank() > 0 ? spec.shape.from_end(1) : 1;
  for (int64_t i = 0, place = 0; i < entries.size();
       ++i, place = place + 1 < length ? place + 1 : 0) {
    if (i % 4096 == 0) note_work(0, 4096);
    const std::byte* const entry = data + entries.offset(i, 0);
    const T value =
        std::is_integral_v<T> ? read_at<T>(entry) : static_cast<T>(read_real(entry, spec.dtype));
    if (const std::string found = problem(value, place); !found.empty())
      fail<ValueError>(op, name, subscripts(spec.shape, i), " must be ", found, ", got ", value);
  }
}

}  // namespace

void TableEntries::check_lengths(int64_t rows, std::string_view of) const {
  check_entries<int64_t>(*this, [&](int64_t value, int64_t) {
    return value >= 0 && value <= rows ? "" : join("from 0 to the ", rows, " rows of ", of);
  });
}

void TableEntries::check_rising(int64_t end, std::string_view what, std::string_view of) const {
  int64_t last = 0;
  check_entries<int64_t>(*this, [&](int64_t value, int64_t place) -> std::string {
    const int64_t before = std::exchange(last, value);
    if (place == 0 && value != 0) return "0";
    if (place + 1 == spec.shape.from_end(1) && value != end)
      return join("the ", end, " ", what, of);
    if (place == 0 || (value >= before && value <= end)) return "";
    return join("from the entry before it, ", before, ", to the ", end, " ", what, of);
  });
}

void TableEntries::check_radii(bool is_never_negative) const {
  check_entries<double>(*this, [&](double value, int64_t) {
    return std::isnan(value) ? "a number" : value < 0 && is_never_negative ? "0 or more" : "";
  });
}

void CloudTables::check(std::string_view op, const Data& data) const {
  constexpr std::string_view kNames[] = {"lengths1", "lengths2", "offsets1", "offsets2"};
  for (size_t i = 0; i < kCount; ++i) {
    const OptionalSpec& spec = specs[i];
    if (!spec) continue;
    const TableEntries entries{op, kNames[i], *spec, data[i]};
    const int64_t rows = shape.from_end(i % 2 == 0 ? 2 : 1);
    if (i < kOffsets1)
      entries.check_lengths(rows, sides[i % 2]);
    else
      entries.check_rising(rows, "rows of ", sides[i % 2]);
  }
}

HostTables::HostTables(std::string_view op, const CloudTables& tables, const Backend& backend,
                       const CloudTables::Data& given, const RunOptions& options)
    : tables_(tables) {
  for (size_t i = 0; i < CloudTables::kCount; ++i) {
    const OptionalSpec& spec = tables.specs[i];
    if (!spec || spec->count() == 0) continue;
    data_[i] = backend.on_host(*spec, given[i], options, copies_[i]);
    if (data_[i] == nullptr) return;
  }
  tables.check(op, data_);
}

bool HostTables::meet_in(const Dims& origin, const Dims& extents) const {
  // A slab of several batch entries holds all their pairs.
  if (TensorSpec(DType::kBool, extents.without_last(2)).count() != 1) return true;
  const bool is_packed = data_[CloudTables::kOffsets1] != nullptr;
  RowClouds clouds{};
  std::array<const std::byte*, 2> own{};
  for (size_t side = 0; side < 2; ++side) {
    const size_t table = side + (is_packed ? CloudTables::kOffsets1 : CloudTables::kLengths1);
    if (data_[table] == nullptr) continue;
    const TensorSpec& spec = tables_.specs[table].value();
    own[side] = data_[table];
    for (int back = 1; back <= origin.size() - 2; ++back)
      own[side] += origin.from_end(back + 2) * broadcast_stride(spec, back + (is_packed ? 1 : 0));
    if (!is_packed) continue;
    clouds.packed = spec.shape.from_end(1) - 1;
    clouds.strides[side] = spec.byte_strides.from_end(1);
  }
  const int64_t row = origin.from_end(2);
  // No later row of a padded cloud meets more columns than the first.
  const int64_t last_row = is_packed ? row + extents.from_end(2) - 1 : row;
  return clouds.columns_of(own[0], own[1], row).first < origin.from_end(1) + extents.from_end(1) &&
         clouds.columns_of(own[0], own[1], last_row).end > origin.from_end(1);
}

}  // namespace lanefold::detail
