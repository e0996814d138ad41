#include "clouds.h"

namespace lanefold::fuzz {
namespace {

int64_t points_of(size_t table, const Shape& pairs) { return from_end(pairs, 2 - (table % 2)); }

// One batch entry's.
std::span<const Real> offsets_at(const Array& table, int64_t entry) {
  return std::span(table.values).subspan(entry * table.shape.back(), table.shape.back());
}

}  // namespace

std::vector<Real> draw_table(Choices& choices, size_t table, const Shape& shape,
                             const Shape& pairs) {
  const auto end = static_cast<uint64_t>(points_of(table, pairs));
  std::vector<Real> values(static_cast<size_t>(count_of(shape)));
  for (Real& value : values) value = choices.random_bits() % (end + 1);
  for (size_t first = 0; table >= kFirstOffsets && first < values.size(); first += shape.back()) {
    const std::span own = std::span(values).subspan(first, shape.back());
    own.front() = 0;
    own.back() = end;
    std::ranges::sort(own);
  }
  if (!values.empty() && choices.one_in(16)) {
    const auto beyond = std::min<Real>(static_cast<Real>(end) + 1, INT64_MAX);
    choices.among(values) = choices.pick<Real>({-1, beyond, INT64_MAX, INT64_MIN});
  }
  return values;
}

bool Clouds::are_valid() const {
  for (size_t i = 0; i < kTables; ++i) {
    if (!tables[i]) continue;
    const Array& table = *tables[i];
    const auto end = static_cast<Real>(points_of(i, pairs));
    if (std::ranges::any_of(table.values, [&](Real value) { return value < 0 || value > end; }))
      return false;
    for (int64_t entry = 0;
         i >= kFirstOffsets && entry < std::ssize(table.values) / table.shape.back(); ++entry) {
      const std::span own = offsets_at(table, entry);
      if (own.front() != 0 || own.back() != end || !std::ranges::is_sorted(own)) return false;
    }
  }
  return true;
}

bool Clouds::meet(int64_t row, int64_t column) const {
  const std::array<Real, 2> place = {static_cast<Real>(row % from_end(pairs, 2)),
                                     static_cast<Real>(column)};
  const auto entry_in = [&](const Shape& batch) {
    return place_in(batch, without_last(pairs, 2), row / from_end(pairs, 2));
  };
  std::array<int64_t, 2> numbers{};
  for (size_t side = 0; side < 2; ++side) {
    const std::optional<Array>& lengths = tables[side];
    if (lengths && place[side] >= lengths->values[entry_in(lengths->shape)]) return false;
    if (const std::optional<Array>& offsets = tables[kFirstOffsets + side]) {
      const std::span own = offsets_at(*offsets, entry_in(without_last(offsets->shape, 1)));
      numbers[side] = std::ranges::upper_bound(own, place[side]) - own.begin();
    }
  }
  return numbers[0] == numbers[1];
}

HeldClouds::HeldClouds(Choices& choices, const Shape& shape) : Clouds{shape} {
  const int64_t kind = choices.below(3);
  const bool is_padded = kind == 1;
  const Shape own = {is_padded ? shape[0] : choices.between(2, 5)};
  for (size_t side = 0; kind != 0 && side < 2; ++side) {
    if (is_padded && choices.one_in(3)) continue;
    const size_t table = side + (is_padded ? 0 : kFirstOffsets);
    held[table] = hold(choices, kInt64, own, draw_table(choices, table, own, shape));
    tables[table] = held[table]->memory.read();
  }
}

std::optional<DLTensor> HeldClouds::tensor(size_t table) const {
  return held[table] ? std::optional(held[table]->tensor()) : std::nullopt;
}

}  // namespace lanefold::fuzz
