#include "ops/search/segments.h"

#include <cstring>
#include <numeric>

#include "core/threads/run_context.h"
#include "metrics/minkowski/minkowski.h"
#include "operator/checks.h"

namespace lanefold::detail {
namespace {

// A segment with fewer rows gets no structure, and takes in the next ones.
constexpr int64_t kFewRows = 64;

void each_shown(const Segment& segment, const ColumnMask& mask, auto visit) {
  for (int64_t row = 0, rows = segment.rows(); row < rows; ++row) {
    if (mask.allowed != nullptr) {
      const void* const next = std::memchr(mask.allowed + row, 1, rows - row);
      if (next == nullptr) return;
      row = static_cast<const uint8_t*>(next) - mask.allowed;
    }
    if (mask.shows(row)) visit(row);
  }
}

void set_ids(Segment& segment, std::vector<int64_t> ids) {
  segment.first_id = ids.empty() ? 0 : ids.front();
  if (!ids.empty() && ids.back() - ids.front() + 1 != std::ssize(ids))
    segment.ids = std::make_shared<const std::vector<int64_t>>(std::move(ids));
}

std::vector<int64_t> read_ids(std::string_view op, std::string_view name, const ConstView& ids) {
  check_host_list(op, name, ids.spec, {DType::kInt64});
  std::vector<int64_t> values(ids.spec.count());
  for (int64_t i = 0; i < std::ssize(values); ++i)
    values[i] = read_at<int64_t>(bytes_of(ids.data) + (i * ids.spec.byte_strides[0]));
  return values;
}

// The number of the segment that would hold an id.
size_t place_of(const Segments& segments, int64_t id) {
  const auto after = std::ranges::upper_bound(segments.all, id, {}, &Segment::first_id);
  return std::max<int64_t>(after - segments.all.begin() - 1, 0);
}

// Unless its rows are those of one tensor, the operand only has their shape and dtype.
ConstView operand_of(const ConstView& before, Segments segments) {
  const Segment& first = segments.all[0];
  if (segments.is_whole() && !segments.is_filtered() && !first.is_mapped) {
    IndexOfMetric own = index_of(first.points.spec);
    own.method = index_of(before.spec).method;  // A small segment was prepared under another.
    ConstView whole = first.points;
    whole.spec.index = std::make_shared<const IndexOfMetric>(std::move(own));
    return whole;
  }
  ConstView operand = first.points;
  operand.spec.index = nullptr;
  IndexOfMetric index =
      before.spec.index ? index_of(before.spec) : IndexOfMetric{{operand}, norm_metric(2, true)};
  if (!segments.is_whole()) {
    operand.spec.shape[0] = 0;
    for (const Segment& segment : segments.all) operand.spec.shape[0] += segment.left();
    operand.spec.byte_strides = {0, 0};
  }
  if (index.prepared) {
    const auto all = std::make_shared<PreparedPoints>();
    index.keeps_integers = false;
    for (const Segment& segment : segments.all) {
      const IndexOfMetric& own = index_of(segment.points.spec);
      index.keeps_integers |= own.keeps_integers;
      all->bytes += own.prepared->bytes +
                    (((segment.ids ? 8 : 0) + (segment.removals ? 4 : 0)) * segment.rows());
    }
    index.prepared = all;
  }
  index.points = operand;
  index.owner = nullptr;
  index.sparse = sparse_rows_of(first.points.spec);
  index.segments = std::make_shared<const Segments>(std::move(segments));
  operand.spec.index = std::make_shared<const IndexOfMetric>(std::move(index));
  return operand;
}

Segments changeable(const ConstView& index) {
  if (index.spec.device != Device{})
    fail<TypeError>("Index", "only points on the host can change, got them on ", index.spec.device);
  if (index.spec.rank() != 2)
    fail<ValueError>("Index", "only points of shape (R, M) can change, got ", index.spec.shape);
  Segments segments = segments_of(index);
  if (segments.is_filtered()) fail<ValueError>("Index", "a filtered index cannot change");
  return segments;
}

Segment rebuilt(const ConstView& index, std::span<const Segment> segments, const Upkeep& upkeep) {
  const IndexOfMetric& own = index_of(index.spec);
  Segment segment = joined(segments);
  const SearchMethod method = segment.rows() < kFewRows ? SearchMethod::kBrute : own.method;
  segment.points =
      indexed(segment.points, {{"metric", own.metric}, {"method", static_cast<int64_t>(method)}},
              own.dtype, upkeep.machine, upkeep.options, segment.points.spec.index);
  return segment;
}

// Versions share their marks only as long as each follows from the last.
void start_version(Segment& segment) {
  const std::shared_ptr<Segment::Removals> before = segment.removals;
  const uint32_t version = segment.version++;
  if (uint32_t latest = version;
      before && before->latest.compare_exchange_strong(latest, version + 1))
    return;
  segment.removals = std::make_shared<Segment::Removals>(segment.rows());
  segment.removals->latest = segment.version = 1;
  for (int64_t row = 0; before && row < segment.rows(); ++row) {
    if (before->versions[row] - 1 < version) segment.removals->versions[row] = 1;
  }
}

std::vector<std::vector<uint8_t>> flags_of(std::string_view op, const Segments& segments,
                                           const ConstView& allowed) {
  std::vector<std::vector<uint8_t>> flags;
  flags.reserve(segments.all.size());
  for (const Segment& segment : segments.all) flags.emplace_back(segment.rows());
  if (allowed.spec.dtype != DType::kBool || allowed.spec.device != Device{}) {
    for (const int64_t id : read_ids(op, "allowed", allowed)) {
      if (id < 0 || id >= segments.next_id)
        fail<ValueError>(op, "the ids in allowed must be from 0 to below ", segments.next_id,
                         ", got ", id);
      const size_t place = place_of(segments, id);
      if (const int64_t row = segments.all[place].row_of(id); row >= 0) flags[place][row] = 1;
    }
    return flags;
  }
  if (allowed.spec.shape != Dims{segments.next_id})
    fail<ValueError>(op, "allowed must have a bool for each id, shape ", Dims{segments.next_id},
                     ", got ", allowed.spec.shape);
  const auto* const given = static_cast<const uint8_t*>(allowed.data);
  const int64_t stride = allowed.spec.byte_strides[0];
  for (size_t place = 0; place < flags.size(); ++place) {
    const Segment& segment = segments.all[place];
    const auto as_flag = [](uint8_t value) -> uint8_t { return value != 0 ? 1 : 0; };
    if (stride == 1 && !segment.ids) {
      std::ranges::transform(std::span(given + segment.first_id, segment.rows()),
                             flags[place].begin(), as_flag);
    } else {
      for (int64_t row = 0; row < segment.rows(); ++row)
        flags[place][row] = as_flag(given[segment.id_of(row) * stride]);
    }
  }
  return flags;
}

}  // namespace

int64_t Segment::row_of(int64_t id) const {
  if (!ids) return id >= first_id && id - first_id < rows() ? id - first_id : -1;
  const auto found = std::ranges::lower_bound(*ids, id);
  return found != ids->end() && *found == id ? found - ids->begin() : -1;
}

ColumnMask Segment::mask() const {
  return {allowed ? allowed->data() : nullptr, removals ? removals->versions.data() : nullptr,
          version, removed + (allowed ? rows() - allowed_count : 0)};
}

Segments segments_of(const ConstView& points) {
  if (points.spec.index && points.spec.index->segments) return *points.spec.index->segments;
  return {{{points}}, points.spec.shape.from_end(2)};
}

std::vector<int64_t> shown_ids(std::span<const Segment> segments, bool under_filter) {
  std::vector<int64_t> ids;
  for (const Segment& segment : segments) {
    ColumnMask mask = segment.mask();
    if (!under_filter) mask.allowed = nullptr;
    each_shown(segment, mask, [&](int64_t row) { ids.push_back(segment.id_of(row)); });
  }
  return ids;
}

void copy_shown(std::span<const Segment> segments, std::byte* to) {
  for (const Segment& segment : segments) {
    const TensorSpec& spec = segment.points.spec;
    const int64_t size = size_of(spec.dtype);
    const int64_t bytes = size * spec.shape[1];
    const int64_t run = spec.byte_strides[1] == size ? bytes : size;
    each_shown(segment, segment.mask(), [&](int64_t row) {
      const std::byte* const from = bytes_of(segment.points.data) + (row * spec.byte_strides[0]);
      for (int64_t i = 0; i * run < bytes; ++i, to += run)
        std::memcpy(to, from + (i * spec.byte_strides[1]), run);
    });
  }
}

Segment joined(std::span<const Segment> segments) {
  const TensorSpec& model = segments[0].points.spec;
  std::vector<int64_t> ids = shown_ids(segments);
  const auto copy = [&]() -> ConstView {
    if (!sparse_rows_of(model)) {
      const Tensor rows(model.dtype, {std::ssize(ids), model.shape[1]});
      copy_shown(segments, bytes_of(rows.data));
      return owning_operand(rows, std::make_shared<Tensor>(rows));
    }
    spatial::SparseRows rows;
    for (const Segment& segment : segments) {
      const spatial::SparseRows& own = *sparse_rows_of(segment.points.spec);
      each_shown(segment, segment.mask(), [&](int64_t row) { rows.append(own[row]); });
    }
    return sparse_operand(std::move(rows), model.dtype, model.shape[1]);
  };
  Segment segment{copy()};
  set_ids(segment, std::move(ids));
  return segment;
}

// Each segment is over four times as large as the next, so there are few, and a row is rebuilt only
// a few times.
ConstView with_points(const ConstView& index, const ConstView& points, const Upkeep& upkeep) {
  Segments segments = changeable(index);
  const TensorSpec& spec = points.spec;
  if (spec.dtype != index.spec.dtype || spec.device != Device{})
    fail<TypeError>("Index", "new points must be ", index.spec.dtype, " and on the host, got ",
                    spec.dtype, " on ", spec.device);
  check_layout("Index", "points", spec);
  if (spec.rank() != 2 || spec.shape[1] != index.spec.shape[1])
    fail<ValueError>("Index", "new points must have shape (N, ", index.spec.shape[1], "), got ",
                     spec.shape);
  if ((spec.index && spec.index->segments) || !sparse_rows_of(spec) != !sparse_rows_of(index.spec))
    fail<TypeError>("Index", "new points must be ", sparse_rows_of(index.spec) ? "sparse" : "dense",
                    " rows");
  if (spec.shape[0] == 0) return index;
  if (spec.shape[0] > INT64_MAX - segments.next_id)
    fail<ValueError>("Index", "it has used all its ids");
  std::vector<Segment>& all = segments.all;
  all.push_back({points, std::exchange(segments.next_id, segments.next_id + spec.shape[0])});
  auto first = all.end() - 1;
  for (int64_t rows = spec.shape[0]; first != all.begin(); rows += (--first)->left()) {
    if (first[-1].left() >= kFewRows && (first[-1].is_mapped || first[-1].left() > 4 * rows)) break;
  }
  *first = rebuilt(index, {first, all.end()}, upkeep);
  all.erase(first + 1, all.end());
  return operand_of(index, std::move(segments));
}

ConstView without_ids(const ConstView& index, const ConstView& ids, const Upkeep& upkeep) {
  Segments segments = changeable(index);
  std::vector<Segment>& all = segments.all;
  std::vector<std::vector<int64_t>> rows(all.size());
  for (const int64_t id : read_ids("Index", "ids", ids)) {
    const size_t place = place_of(segments, id);
    const int64_t row = all[place].row_of(id);
    if (row < 0 || !all[place].mask().shows(row))
      fail<ValueError>("Index", "it has no point with the id ", id);
    rows[place].push_back(row);
  }
  for (size_t place = 0; place < all.size(); ++place) {
    Segment& segment = all[place];
    if (rows[place].empty()) continue;
    start_version(segment);
    for (const int64_t row : rows[place])
      segment.removed += segment.removals->versions[row].exchange(segment.version) == 0 ? 1 : 0;
    if (segment.left() * (segment.is_mapped ? 8 : 2) < segment.rows())
      segment = rebuilt(index, {&segment, 1}, upkeep);
  }
  const Segment first = all[0];
  std::erase_if(all, [](const Segment& segment) { return segment.left() == 0; });
  if (all.empty()) all.push_back(first);
  return operand_of(index, std::move(segments));
}

ConstView renumbered(const ConstView& index, const ConstView& ids, int64_t next_id,
                     bool is_mapped) {
  std::vector<int64_t> values = read_ids("Index", "ids", ids);
  Segment segment{index};
  if (std::ssize(values) != segment.rows() || next_id < 0 ||
      std::ranges::adjacent_find(values, std::greater_equal()) != values.end() ||
      (!values.empty() && (values.front() < 0 || values.back() >= next_id)))
    fail<ValueError>("Index", "its ids must rise, one for each row, from 0 to below ", next_id);
  if (next_id == segment.rows() && (!is_mapped || index.spec.rank() != 2)) return index;
  changeable(index);
  segment.is_mapped = is_mapped;
  set_ids(segment, std::move(values));
  return operand_of(index, {{segment}, next_id});
}

bool is_filtered(const TensorSpec& points) {
  return points.index && points.index->segments && points.index->segments->is_filtered();
}

ConstView among(std::string_view op, const ConstView& points, const ConstView& allowed) {
  require_rows(op, "x2", points.spec.shape);
  if (points.spec.device != Device{})
    fail<TypeError>(op, "allowed needs points on the host, got them on ", points.spec.device);
  Segments segments = segments_of(points);
  std::vector<std::vector<uint8_t>> flags = flags_of(op, segments, allowed);
  for (size_t place = 0; place < flags.size(); ++place) {
    Segment& segment = segments.all[place];
    std::vector<uint8_t>& own = flags[place];
    if (segment.allowed) std::ranges::transform(own, *segment.allowed, own.begin(), std::bit_and());
    segment.allowed_count = 0;
    for (const auto [first, count] : Range{0, std::ssize(own)}.pieces(4096)) {
      const auto some = std::span(own).subspan(first, count);
      segment.allowed_count +=
          std::accumulate(some.begin(), some.end(), uint16_t{0}, std::plus<uint16_t>());
    }
    segment.allowed = std::make_shared<const std::vector<uint8_t>>(std::move(own));
  }
  return operand_of(points, std::move(segments));
}

}  // namespace lanefold::detail
