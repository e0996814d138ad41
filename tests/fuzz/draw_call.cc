#include "draw_call.h"

#include <cmath>

#include "layout.h"

namespace lanefold::fuzz {
namespace {

class CallDrawer {
 public:
  CallDrawer(Choices& choices, const Signature& signature)
      : choices_(choices),
        signature_(signature),
        huge_(choices.one_in(12)),
        // The planner wakes threads and cuts up rows only for the rare large ones.
        room_(choices.one_in(256) ? 200000 : choices.pick({60, 600, 600, 6000})),
        type_(kTypes[choices.below(
            static_cast<int64_t>(choices.one_in(2) ? kFloatTypes : signature.types))]),
        call_{std::string(signature.name)} {}

  Call call() && {
    if (signature_.is_pairwise())
      pairwise();
    else if (signature_.family == Family::kSum || signature_.family == Family::kNorm)
      reduction();
    else
      broadcasting();
    for (const std::string_view name : signature_.attributes) {
      if (choices_.one_in(6)) continue;
      if (name == "p") add_real(name, norm());
      if (name == "temperature") add_real(name, temperature());
      if (name == "method") add_integer(name, choices_.pick({LF_AUTO, LF_AUTO, LF_BRUTE, LF_TREE}));
      if (name == "keepdims") add_integer(name, choices_.below(2));
      if (name == "root" || name.starts_with("needs_"))
        add_integer(name, choices_.one_in(3) ? 0 : 1);
    }
    return std::move(call_);
  }

 private:
  int64_t extent() {
    if (huge_ && choices_.one_in(2)) return choices_.huge();
    if (choices_.one_in(huge_ ? 8 : 48)) return 0;
    int64_t wanted = choices_.between(1, choices_.pick({1, 4, 4, 9, 20, 70}));
    if (choices_.one_in(6))
      wanted = (int64_t{1} << choices_.between(3, 12)) + choices_.between(-1, 1);
    if (wanted > room_) wanted = choices_.between((room_ + 1) / 2, room_);
    room_ /= wanted;
    return wanted;
  }

  // The axes are drawn in any order, or the first would use up the room.
  Shape extents(int64_t least_rank) {
    Shape shape(choices_.one_in(16) ? choices_.between(least_rank, 16)
                                    : least_rank + choices_.pick({0, 0, 1, 1, 2, 3}));
    for (size_t i = 0; i < shape.size(); ++i) shape[i] = i < 5 || choices_.one_in(3) ? extent() : 1;
    // Pairwise calls get their largest extents in the last axes more often than not.
    std::ranges::reverse(shape);
    for (size_t i = shape.size(); i-- > 1;) {
      if (choices_.one_in(2)) std::swap(shape[i], shape[i - choices_.between(1, i > 1 ? 2 : 1)]);
    }
    return shape;
  }

  // A shape that broadcasts to `whole`.
  Shape part_of(Shape whole) {
    if (choices_.one_in(2)) return whole;
    whole.erase(whole.begin(), whole.begin() + choices_.below(std::ssize(whole) + 1));
    for (int64_t& extent : whole) extent = choices_.one_in(3) ? 1 : extent;
    return whole;
  }

  double norm() {
    if (choices_.one_in(32)) return std::exp2(choices_.between(-1074, 1023));
    if (choices_.one_in(8)) return std::exp2(static_cast<double>(choices_.between(-99, 99)) / 10);
    if (call_.op == "cdist_backward" && choices_.one_in(16)) return -1;
    return choices_.pick<double>(
        {0, 0.5, 1, 1, 1.5, 2, 2, 2, 2.5, 3, 4, 5, 6, 7, HUGE_VAL, HUGE_VAL});
  }

  double temperature() {
    if (choices_.one_in(8)) return std::exp2(choices_.between(-1074, 1023));
    return std::exp2(static_cast<double>(choices_.between(-40, 40)) / 4);
  }

  void add_integer(std::string_view name, int64_t value) {
    call_.attributes.push_back({.name = std::string(name), .kind = LF_INTEGER, .integer = value});
  }
  void add_real(std::string_view name, double value) {
    if (std::abs(value) < 100 && value == std::trunc(value) && choices_.one_in(2))
      add_integer(name, static_cast<int64_t>(value));
    else
      call_.attributes.push_back({.name = std::string(name), .kind = LF_REAL, .real = value});
  }
  void add_input(const Shape& shape, const Type& type, bool may_overlap = true) {
    draw_strides(choices_, *call_.inputs.emplace_back(Operand{to_dlpack(type), shape}),
                 may_overlap);
  }
  // Counted from either end.
  int64_t spelled(int64_t axis, int64_t rank) { return choices_.one_in(2) ? axis : axis - rank; }

  void add_tables(const Shape& batch) {
    const bool is_packed = choices_.one_in(2);
    const Shape core = is_packed ? Shape{choices_.between(2, 6)} : Shape{};
    call_.inputs.resize(signature_.first_table() + (is_packed ? 2 : 0));
    for (int side = 0; side < 2; ++side) {
      if (!is_packed && choices_.one_in(3))
        call_.inputs.emplace_back();
      else
        add_input(joined(part_of(batch), core), kInt64, !is_packed);
    }
  }

  void pairwise() {
    const Family family = signature_.family;
    Shape sizes = extents(3);
    if (family == Family::kPdist || choices_.one_in(6)) {
      const auto mean = static_cast<int64_t>(
          std::sqrt(static_cast<Real>(from_end(sizes, 2)) * from_end(sizes, 3)));
      sizes[sizes.size() - 2] = sizes[sizes.size() - 3] = mean;
    }
    const int64_t rows = from_end(sizes, 3);
    const int64_t columns = from_end(sizes, 2);
    if (sizes.size() == 16) sizes.insert(sizes.begin(), 1);  // The inputs have one axis fewer.
    const Shape batch1 = part_of(without_last(sizes, 3));
    const Shape batch2 = family == Family::kPdist ? batch1 : part_of(without_last(sizes, 3));
    const Shape batch = broadcast(batch1, batch2).value();
    const bool exclude_self = rows == columns && rows != 0 && choices_.one_in(2);
    int64_t k = exclude_self ? columns - 1 : columns;
    if (k > 1 && !choices_.one_in(4))
      k = choices_.between(1, choices_.one_in(2) ? k : std::min<int64_t>(k, 5));

    Shape result = joined(batch, {rows});
    if (family == Family::kCdist) result.push_back(columns);
    if (family == Family::kKnn) result.push_back(signature_.backward && choices_.one_in(8) ? 3 : k);
    if (family == Family::kPdist) result.back() = rows < INT32_MAX ? rows * (rows - 1) / 2 : rows;
    if (signature_.backward) add_input(result, type_);
    add_input(joined(batch1, {rows, sizes.back()}), type_);
    if (family != Family::kPdist) add_input(joined(batch2, {columns, sizes.back()}), type_);
    if (call_.op == "cdist_backward" && choices_.one_in(2)) add_input(result, type_, false);
    if (call_.op == "knn_backward") add_input(result, kInt64);
    if (family == Family::kSoftmin && !choices_.one_in(3))
      add_input(joined(part_of(batch), {columns}), type_);
    if (family == Family::kSoftmin && choices_.one_in(3)) add_tables(batch);
    if (choices_.one_in(2)) call_.inputs.resize(signature_.inputs);
    if (call_.op == "knn") add_integer("k", k);
    if ((call_.op == "knn" || family == Family::kSoftmin) && exclude_self)
      add_integer("exclude_self", 1);
  }

  void reduction() {
    const Shape shape = extents(choices_.one_in(8) ? 0 : 1);
    const int64_t rank = std::ssize(shape);
    add_input(shape, type_);
    if (choices_.one_in(8)) return;
    if (rank > 0 && choices_.one_in(3)) {
      add_integer("axis", spelled(choices_.below(rank), rank));
      return;
    }
    Attribute axes{.name = "axis", .kind = choices_.one_in(8) ? LF_NONE : LF_INTEGERS};
    for (int64_t axis = 0; axis < rank; ++axis) {
      if (choices_.one_in(2)) axes.integers.push_back(spelled(axis, rank));
    }
    if (choices_.one_in(2)) std::ranges::reverse(axes.integers);
    call_.attributes.push_back(axes);
  }

  void broadcasting() {
    const bool cross = signature_.family == Family::kCross;
    Shape shape = extents(!cross && choices_.one_in(8) ? 0 : 1);
    const int64_t back = cross && choices_.one_in(2) ? choices_.between(1, std::ssize(shape)) : 1;
    int64_t rank = 0;
    for (size_t i = 0; i < signature_.inputs; ++i) {
      Shape part = signature_.inputs == 1 ? shape : part_of(shape);
      while (cross && std::ssize(part) < back) part.insert(part.begin(), 1);
      if (cross) part[part.size() - back] = 3;
      rank = std::max(rank, std::ssize(part));
      add_input(part, type_);
    }
    if (!cross || (back == 1 && choices_.one_in(2))) return;
    add_integer("axis", spelled(rank - back, rank));
    if (choices_.one_in(4)) call_.attributes.back().kind = LF_NONE;
  }

  Choices& choices_;
  const Signature& signature_;
  bool huge_;
  /// How many times larger the call may still get.
  int64_t room_;
  Type type_;
  Call call_;
};

}  // namespace

Call draw_call(Choices& choices, const Signature& signature) {
  return CallDrawer(choices, signature).call();
}

void draw_outputs(Choices& choices, const Meaning& meaning, Call& call) {
  if (choices.one_in(4)) return;
  call.outputs = meaning.outputs;
  for (std::optional<Operand>& output : call.outputs) {
    if (choices.one_in(8)) output.reset();
    if (output) draw_strides(choices, *output, false);
  }
  const Operand& first = *call.inputs[0];
  // Ready to run in place.
  if (meaning.signature->is_elementwise() && call.outputs[0] &&
      call.outputs[0]->shape == first.shape && is_nested(first) && choices.one_in(3))
    call.outputs[0]->strides = first.strides;
}

}  // namespace lanefold::fuzz
