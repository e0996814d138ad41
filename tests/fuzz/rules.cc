#include "rules.h"

#include "metric_calls.h"

#include <cmath>

#include "metrics.h"

namespace lanefold::fuzz {
namespace {

constexpr size_t kMostAxes = 16;

struct Forbidden {};

void require(bool allowed) {
  if (!allowed) throw Forbidden{};
}

Shape must_broadcast(const Shape& a, const Shape& b) {
  const std::optional<Shape> shape = broadcast(a, b);
  require(shape.has_value());
  return *shape;
}

bool is_well_formed(const Operand& operand) {
  return find_type(operand.dtype) != nullptr && !operand.impossible_rank &&
         operand.shape.size() <= kMostAxes && (!operand.null_shape || operand.shape.empty()) &&
         (operand.device.device_type == kDLCPU || operand.device.device_type == kDLCUDAHost) &&
         std::ranges::all_of(operand.shape, [](int64_t extent) { return extent >= 0; });
}

bool has_fitting_kind(const Attribute& given, Family family) {
  if (given.name == "p" || given.name == "temperature")
    return given.kind == LF_REAL || given.kind == LF_INTEGER;
  if (given.name == "k" || given.name == "method") return given.kind == LF_INTEGER;
  if (given.name != "axis")
    return given.kind == LF_INTEGER && (given.integer == 0 || given.integer == 1);
  if (given.kind == LF_INTEGERS)
    return family != Family::kCross && given.integers.size() <= kMostAxes;
  return given.kind == LF_NONE || given.kind == LF_INTEGER;
}

size_t axis_of(int64_t axis, const Shape& shape) {
  require(axis >= -std::ssize(shape) && axis < std::ssize(shape));
  return axis < 0 ? axis + shape.size() : axis;
}

class Interpreter {
 public:
  Interpreter(const Call& call, const Signature& signature)
      : call_(call), signature_(signature), inputs_(call.inputs) {
    require(inputs_.size() <= signature.inputs);
    inputs_.resize(signature.inputs);
    check_inputs();
    for (const Attribute& given : call.attributes) {
      require(given.name && std::ranges::count(signature.attributes, *given.name) != 0 &&
              has_fitting_kind(given, signature.family));
    }
  }

  Meaning meaning() && {
    meaning_.signature = &signature_;
    meaning_.p = real("p", 2);
    if (signature_.name == "cdist_backward" && meaning_.p == -1) meaning_.p = HUGE_VAL;
    meaning_.root = flag("root", true);
    meaning_.exclude_self = flag("exclude_self", false);
    meaning_.temperature = real("temperature", 1);
    require(meaning_.p >= 0 && meaning_.temperature > 0 && std::isfinite(meaning_.temperature));
    if (signature_.is_pairwise())
      pairwise();
    else if (signature_.family == Family::kSum || signature_.family == Family::kNorm)
      reduction();
    else
      broadcasting();
    return std::move(meaning_);
  }

 private:
  void check_inputs() const {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      require(inputs_[i] ? is_well_formed(*inputs_[i]) : i >= signature_.required_inputs);
      const bool is_index = (signature_.name == "knn_backward" && i == 3) || signature_.is_table(i);
      if (inputs_[i])
        require(inputs_[i]->type() == (is_index      ? kInt64
                                       : is_packed() ? Type{kDLUInt, 8}
                                                     : type()));
    }
    require(&type() < kTypes.data() + signature_.types);
  }

  bool is_packed() const { return call_.metric && call_.metric->is_packed(); }
  const Type& type() const { return is_packed() ? kTypes[kFloatTypes - 1] : inputs_[0]->type(); }
  const Shape& shape(size_t input) const { return inputs_[input]->shape; }

  const Attribute* last(std::string_view name) const {
    const Attribute* found = nullptr;
    for (const Attribute& given : call_.attributes) found = given.name == name ? &given : found;
    return found;
  }
  bool flag(std::string_view name, bool otherwise) const {
    return last(name) != nullptr ? last(name)->integer == 1 : otherwise;
  }
  double real(std::string_view name, double otherwise) const {
    const Attribute* const given = last(name);
    if (given == nullptr) return otherwise;
    return given->kind == LF_REAL ? given->real : static_cast<double>(given->integer);
  }

  void add_output(const Type& type, const Shape& shape) {
    meaning_.outputs.emplace_back(Operand{to_dlpack(type), shape});
  }
  void add_gradient(size_t input, std::string_view needs) {
    add_output(type(), inputs_[input] ? shape(input) : Shape{});
    if (!inputs_[input] || !flag(needs, true)) meaning_.outputs.back().reset();
  }

  void pairwise() {
    const size_t first = signature_.backward ? 1 : 0;
    const Family family = signature_.family;
    const Shape& x1 = shape(first);
    const Shape& x2 = shape(family == Family::kPdist ? first : first + 1);
    require(x1.size() >= 2 && x2.size() >= 2 && x1.back() == x2.back());
    const Shape batch = must_broadcast(without_last(x1, 2), without_last(x2, 2));
    meaning_.domain = joined(batch, {from_end(x1, 2), from_end(x2, 2)});
    meaning_.features = x1.back();
    meaning_.metric = call_.metric;
    if (call_.metric)
      require(meaning_.p == 2 && meaning_.root && is_well_made(*call_.metric) &&
              fits(*call_.metric, x1.back()));
    const Shape result = pairwise_result(batch, from_end(x1, 2), from_end(x2, 2));
    if (!signature_.backward) {
      add_output(type(), result);
      if (family == Family::kKnn) add_output(kInt64, result);
      return;
    }
    require(shape(0) == result);
    add_gradient(1, "needs_x1");
    if (family != Family::kPdist) add_gradient(2, "needs_x2");
    if (family == Family::kSoftmin) add_gradient(3, "needs_bias");
    if (family == Family::kCdist && inputs_[3]) require(shape(3) == result);
    if (family == Family::kKnn) meaning_.domain = result;
  }

  void check_tables(const Shape& batch) const {
    const std::span tables = std::span(inputs_).subspan(signature_.first_table());
    for (size_t i = 0; i < tables.size(); ++i) {
      if (!tables[i]) continue;
      const Shape& own = tables[i]->shape;
      require(i < 2 || (!own.empty() && own.back() != 0));
      require(broadcast(without_last(own, i < 2 ? 0 : 1), batch) == batch);
    }
    require(tables[2].has_value() == tables[3].has_value());
    if (tables[2])
      require(!tables[0] && !tables[1] && tables[2]->shape.back() == tables[3]->shape.back());
  }

  // No metric that is drawn is a plain p-norm.
  void check_method() const {
    const int64_t method = last("method") != nullptr ? last("method")->integer : 0;
    require(method >= LF_AUTO && method <= LF_TREE);
    if (method != LF_TREE) return;
    require(!call_.metric && (meaning_.p == 1 || meaning_.p == 2) && meaning_.features <= 96 &&
            meaning_.temperature >= 0x1p-60 && meaning_.temperature <= 0x1p60);
  }

  Shape pairwise_result(const Shape& batch, int64_t rows, int64_t columns) const {
    if (signature_.family == Family::kPdist) {
      const Real pairs = static_cast<Real>(rows) * (rows - 1) / 2;
      require(pairs <= INT64_MAX);
      return joined(batch, {static_cast<int64_t>(pairs)});
    }
    if (signature_.family == Family::kSoftmin) {
      if (const std::optional<Operand>& bias = inputs_[signature_.first_table() - 1]) {
        const Shape full = joined(batch, {columns});
        require(!bias->shape.empty() && bias->shape.back() == columns &&
                broadcast(bias->shape, full) == full);
      }
      require(!meaning_.exclude_self || rows == columns);
      check_tables(batch);
      check_method();
      return joined(batch, {rows});
    }
    if (signature_.family == Family::kCdist) return joined(batch, {rows, columns});
    if (signature_.backward) {
      require(!shape(3).empty() && without_last(shape(3), 1) == joined(batch, {rows}));
      return shape(3);
    }
    require(last("k") != nullptr);
    const int64_t k = last("k")->integer;
    require(k >= 0 && k <= columns && (!meaning_.exclude_self || (rows == columns && k < columns)));
    return joined(batch, {rows, k});
  }

  void reduction() {
    meaning_.domain = shape(0);
    const Attribute* const given = last("axis");
    const bool all = given == nullptr || given->kind == LF_NONE;
    std::vector<int> mentions(shape(0).size(), all ? 1 : 0);
    if (!all) {
      for (const int64_t axis : given->kind == LF_INTEGER ? Shape{given->integer} : given->integers)
        require(++mentions[axis_of(axis, shape(0))] == 1);
    }
    Shape result;
    for (size_t axis = 0; axis < mentions.size(); ++axis) {
      meaning_.kept.push_back(mentions[axis] != 0 ? 1 : shape(0)[axis]);
      if (mentions[axis] == 0 || flag("keepdims", false)) result.push_back(meaning_.kept.back());
    }
    add_output(type().is_integer() ? Type{type().code, 64} : type(), result);
  }

  void broadcasting() {
    const Shape& other = inputs_.back()->shape;
    meaning_.domain = must_broadcast(shape(0), other);
    const bool drops_a_part = signature_.family == Family::kAbs && type().parts() == 2;
    add_output(drops_a_part ? Type{kDLFloat, type().part_bits()} : type(), meaning_.domain);
    if (signature_.family != Family::kCross) return;
    const Attribute* const given = last("axis");
    const size_t rank = meaning_.domain.size();
    const bool any = given != nullptr && given->kind == LF_NONE;
    const size_t wanted =
        any ? 0 : rank - axis_of(given != nullptr ? given->integer : -1, meaning_.domain);
    for (size_t back = 1; back <= std::min(shape(0).size(), other.size()); ++back) {
      if (from_end(shape(0), back) == 3 && from_end(other, back) == 3 && (any || back == wanted))
        meaning_.vector_axis = back;
    }
    require(meaning_.vector_axis != 0);
  }

  const Call& call_;
  const Signature& signature_;
  Operands inputs_;
  Meaning meaning_;
};

}  // namespace

const Signature* find_signature(std::string_view name) {
  using enum Family;
  constexpr size_t kFloats = kFloatTypes;
  // Never destroyed, since the report at exit reads it.
  static const auto& kSignatures = *new std::vector<Signature>{
      {"cdist", kCdist, false, 2, 2, kFloats, {"p", "root"}},
      {"cdist_backward", kCdist, true, 3, 4, kFloats, {"p", "root", "needs_x1", "needs_x2"}},
      {"pdist", kPdist, false, 1, 1, kFloats, {"p", "root"}},
      {"pdist_backward", kPdist, true, 2, 2, kFloats, {"p", "root"}},
      {"knn", kKnn, false, 2, 2, kFloats, {"p", "root", "k", "exclude_self"}},
      {"knn_backward", kKnn, true, 4, 4, kFloats, {"p", "root", "needs_x1", "needs_x2"}},
      {"softmin",
       kSoftmin,
       false,
       2,
       7,
       kFloats,
       {"p", "root", "temperature", "exclude_self", "method"}},
      {"softmin_backward",
       kSoftmin,
       true,
       3,
       8,
       kFloats,
       {"p", "root", "temperature", "needs_x1", "needs_x2", "needs_bias", "exclude_self",
        "method"}},
      {"hypot", kHypot, false, 2, 2, kFloats, {}},
      {"abs", kAbs, false, 1, 1, 15, {}},
      {"neg", kNeg, false, 1, 1, 15, {}},
      {"cross", kCross, false, 2, 2, 14, {"axis"}},
      {"sum", kSum, false, 1, 1, 12, {"axis", "keepdims"}},
      {"vector_norm", kNorm, false, 1, 1, kFloats, {"axis", "keepdims", "p"}}};
  const auto found = std::ranges::find(kSignatures, name, &Signature::name);
  return found != kSignatures.end() ? &*found : nullptr;
}

const std::vector<const Signature*>& fuzzed_operators() {
  const auto takes_numbers = [](const char* name) {
    const DLTensor number{nullptr, {kDLCPU, 0}, 0, {kDLFloat, 32, 1}, nullptr, nullptr, 0};
    for (std::vector inputs = {&number}; inputs.size() < 12; inputs.push_back(&number)) {
      const lf_operands operands{inputs.data(), inputs.size(), nullptr, 0};
      lf_plan* plan = nullptr;
      const lf_status status = lf_plan_create(name, &operands, nullptr, 0, &plan);
      lf_plan_destroy(plan);
      if (status == LF_OK) return true;
    }
    return false;
  };
  static const auto* const kAll = [&] {
    auto* const all = new std::vector<const Signature*>;
    for (size_t i = 0; const char* const name = lf_operator_name(i); ++i) {
      if (const Signature* const signature = find_signature(name))
        all->push_back(signature);
      else if (!is_search(name) && name != std::string_view("kernel_matmul") &&
               !takes_numbers(name))
        report_finding({name}, "the fuzzer has no rules for this operator");
    }
    return all;
  }();
  return *kAll;
}

std::optional<Meaning> interpret(const Call& call) {
  const Signature* const signature = find_signature(call.op);
  if (signature == nullptr) return std::nullopt;
  try {
    return Interpreter(call, *signature).meaning();
  } catch (const Forbidden&) {
    return std::nullopt;
  }
}

bool outputs_agree(const Call& call, const Meaning& meaning) {
  if (call.outputs.size() > meaning.outputs.size()) return false;
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    const std::optional<Operand>& given = call.outputs[i];
    const std::optional<Operand>& wanted = meaning.outputs[i];
    if (given && !(wanted && is_well_formed(*given) && given->type() == wanted->type() &&
                   given->shape == wanted->shape))
      return false;
  }
  return true;
}

}  // namespace lanefold::fuzz
