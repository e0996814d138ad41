#include "backend/cuda/formulas/source.h"

#include "core/message.h"

namespace lanefold::detail::cuda {
namespace {

// The function that computes a primitive.
std::string function_of(Opcode op, bool gives_condition) {
  using enum Opcode;
  static constexpr std::pair<Opcode, std::string_view> kNames[] = {{kAdd, "Add"},
                                                                   {kSub, "Sub"},
                                                                   {kMul, "Mul"},
                                                                   {kDiv, "Div"},
                                                                   {kSqrt, "Sqrt"},
                                                                   {kFma, "Fma"},
                                                                   {kMulAdd, "MulAdd"},
                                                                   {kQuickMin, "Min"},
                                                                   {kQuickMax, "Max"},
                                                                   {kEqual, "Equal"},
                                                                   {kLess, "Less"},
                                                                   {kLessEqual, "LessEqual"},
                                                                   {kAnd, "And"},
                                                                   {kOr, "Or"},
                                                                   {kXor, "Xor"},
                                                                   {kNot, "Not"},
                                                                   {kWhere, "Where"},
                                                                   {kIntegerAdd, "Add"},
                                                                   {kIntegerSub, "Sub"},
                                                                   {kShiftLeft, "ShiftLeft"},
                                                                   {kShiftRight, "ShiftRight"},
                                                                   {kLibrarySin, "LibrarySin"},
                                                                   {kLibraryCos, "LibraryCos"},
                                                                   {kLibraryTan, "LibraryTan"},
                                                                   {kLibraryFmod, "LibraryFmod"}};
  if (op == kNeg) return "negated";
  if (op == kAbs) return "magnitude";
  if (op == kQuickExp2) return "hardware_exp2";
  if (op == kPopCount) return "pop_count";
  const std::string_view name =
      std::ranges::find(kNames, op, [](auto entry) { return entry.first; })->second;
  if (op >= kAnd && op <= kShiftRight && op != kWhere && !gives_condition)
    return join("on_bits<op::", name, ">");
  return join("scalar::apply<op::", name, gives_condition ? ", bool>" : ", T>");
}

class Writer {
 public:
  explicit Writer(DType computed) : is_double_(computed == DType::kFloat64) {}

  /// Adds a function, after those of its rare branches, and returns the length of its usual path.
  size_t add_function(std::string_view name, const Code& written, int inputs) {
    const Code code = graph::lower(written, is_double_, graph::Order::kDepthFirst,
                                   is_double_ ? Opcode::kNone : Opcode::kQuickExp2);
    const std::vector<bool> conditions = graph::conditions_in(code);
    std::string body;
    for (size_t id = 0; id < conditions.size(); ++id)
      body += statement(id, code.instructions[id], conditions[id], inputs);
    for (size_t i = 0; i < code.results.size(); ++i)
      body += join("    results[", i, "] = v", code.results[i], ";\n");
    text_ += join("  static LANEFOLD_DEVICE void ", name, "(const T* values, T* results) {\n", body,
                  "  }\n");
    return conditions.size();
  }

  const std::string& text() const { return text_; }

 private:
  static std::string listed(const Instruction& instruction, size_t first) {
    std::string text;
    for (const Id id : std::span(instruction.operands).subspan(first)) {
      if (id != kAbsent) text += join(text.empty() ? "v" : ", v", id);
    }
    return text;
  }

  std::string statement(size_t id, const Instruction& instruction, bool is_condition, int inputs) {
    const auto is = [&](const std::string& value) {
      return join("    const auto v", id, " = ", value, ";\n");
    };
    const auto& [op, operands, payload] = instruction;
    if (op == Opcode::kBits) return is(join("from_bits<T>(", payload, "U)"));
    if (op <= Opcode::kParam)
      return is(join("values[", payload + (op == Opcode::kParam ? inputs : 0), "]"));
    if (op != Opcode::kRarely)
      return is(join(function_of(op, is_condition), "(", listed(instruction, 0), ")"));

    const auto [branch, is_new] = branches_.try_emplace(payload, join("rare", branches_.size()));
    const std::string name = branch->second;
    if (is_new) add_function(name, graph::rare_code(instruction), 0);
    return join("    T v", id, " = v", operands[1], ";\n    if (v", operands[0],
                ") { const T given[] = {", listed(instruction, 2), "}; ", name, "(given, &v", id,
                "); }\n");
  }

  bool is_double_;
  std::string text_;
  std::unordered_map<uint64_t, std::string> branches_;
};

}  // namespace

std::string_view type_name(DType dtype) {
  if (dtype == DType::kFloat16) return "Float16";
  if (dtype == DType::kBFloat16) return "BFloat16";
  return dtype == DType::kFloat64 ? "double" : "float";
}

std::string define_code(std::string_view name, const graph::Kernel& kernel, DType computed) {
  Writer writer(computed);
  const size_t cost = writer.add_function("run", kernel.code, kernel.inputs);
  return join("struct ", name, " {\n  using T = ", type_name(computed),
              ";\n  static constexpr int kInputs = ", kernel.inputs,
              ", kParams = ", kernel.param_count, ", kResults = ", kernel.code.results.size(),
              ", kCost = ", cost, ";\n", writer.text(), "};\n");
}

std::string file_of(std::string_view definitions, std::string_view body) {
  return join("#include \"lanefold/detail/cuda/generated.h\"\nnamespace lanefold::detail::cuda {\n",
              definitions, "using Body = ", body, ";\nLANEFOLD_ENTRY(Body)\n}\n");
}

}  // namespace lanefold::detail::cuda
