// Formulas as values. Equal parts are one node, and each node knows the axes along which it varies.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string_view>
#include <unordered_map>

#include "graph/lists.h"
#include "lanefold/detail/core/items.h"
#include "lanefold/detail/expr/record.h"

namespace lanefold::detail::graph {

/// An elementwise formula has only kRows.
enum Axis : uint8_t { kRows = 1, kColumns = 2, kFeatures = 4 };
using AxisMask = uint8_t;

/// What an input node reads.
enum Source : uint8_t {
  /// Two lists of numbers that are known when a call is planned. Only the first has gradients.
  kParameters,
  kFixed,
  kIncoming,
  /// The tensors of an elementwise formula are numbered from here on. Those of a formula over pairs
  /// are by turns of the rows and of the columns.
  kX1,
  kX2
};

/// Some of a row's features.
struct Span {
  int64_t start = 0;
  int64_t step = 1;
  int64_t length = 0;

  auto operator<=>(const Span&) const = default;
};

inline bool is_comparison(Opcode op) { return op >= Opcode::kEqual && op <= Opcode::kLessEqual; }

/// The plain product or quotient for one in which a factor of 0 wins. Any other stays as it is.
inline Opcode unguarded(Opcode op) {
  if (op == Opcode::kTimes || op == Opcode::kMasked) return Opcode::kMul;
  return op == Opcode::kOver ? Opcode::kDiv : op;
}

/// The payload of an input is its Source, and the payload of a reduction is its Axis.
struct Node : Instruction {
  AxisMask axes = 0;
  /// False if the node follows from constants and single numbers alone.
  bool reads_memory = false;
  bool is_condition = false;
  /// The features that an input reads. For any other node, only the length counts.
  Span span = {};

  bool operator==(const Node&) const = default;
  bool has(Axis axis) const { return (axes & axis) != 0; }
  bool varies_by_pair() const { return has(kRows) && has(kColumns); }
  bool is_reduction() const { return op >= Opcode::kSum && op <= Opcode::kIntegerSum; }
  bool is_elementwise() const { return op < Opcode::kSum; }
  double value() const { return std::bit_cast<double>(payload); }
};

/// The operand of a reduction that says where its result is needed. Elsewhere it is unspecified.
inline constexpr int kWhereNeeded = 2;
/// In the payload of a kTransform, beside the Source of its square matrix.
inline constexpr uint64_t kTransposed = 256;

/// The operands that are not kAbsent.
inline auto operands_of(const Instruction& instruction) {
  struct Present {
    std::array<Id, 5> ids{};
    size_t count = 0;
    const Id* begin() const { return ids.data(); }
    const Id* end() const { return ids.data() + count; }
  } present;
  for (const Id id : instruction.operands) {
    if (id != kAbsent) present.ids[present.count++] = id;
  }
  return present;
}

/// The operands, with `replace(id)` for each that is not kAbsent.
std::array<Id, 5> replaced_operands(const Instruction& instruction, const auto& replace) {
  std::array<Id, 5> operands = instruction.operands;
  for (Id& id : operands) id = id == kAbsent ? kAbsent : replace(id);
  return operands;
}

/// The two factors of a kDot. Any other reduction gives its one term twice.
inline std::vector<Id> factors_of(const Node& reduction) {
  return {reduction.operands[0], reduction.operands[reduction.op == Opcode::kDot ? 1 : 0]};
}

/// Nodes are only ever added. Simplifying them on the way in changes no value.
class Graph {
 public:
  /// Returns a copy, since adding a node may move the others.
  Node operator[](Id id) const { return nodes_[id]; }
  Id size() const { return static_cast<Id>(nodes_.size()); }

  Id constant(double value);
  /// Without kFeatures among the axes, it is the one value at `span.start`.
  Id input(int source, AxisMask axes, Span span = {});
  Id apply(Opcode op, Items<Id> operands, uint64_t payload = 0) {
    return like({{.op = op, .payload = payload}}, operands);
  }
  /// A node like `model`, perhaps of another graph, on other operands.
  Id like(const Node& model, Items<Id> operands);

  /// `length` counts the features, for a `term` that does not vary along them.
  Id reduce(Opcode op, Axis axis, Id term, int64_t length, Id second = kAbsent,
            Id needed = kAbsent);
  /// Some features of `row`, or without `keeps_axis` just the first of them.
  Id slice(Id row, Span span, bool keeps_axis = true);
  /// Has `slice` give `feature` for that of `row` at `place`. The two must have the same value.
  void set_feature(Id row, int64_t place, Id feature) {
    slices_[{{place, 1, 1}, false}][row] = feature;
  }
  /// Adds the parts of another graph that `roots` need, and returns those. `replace` gives the node
  /// that stands for one, as it must for an input, or else kAbsent.
  std::vector<Id> copy(const Graph& from, Items<Id> roots, const std::function<Id(Id)>& replace);
  /// Adds recorded code once for each list of inputs, and returns the results of each. The lists
  /// take each instruction in turn.
  std::vector<std::vector<Id>> splice_each(const Code& code, Items<Items<Id>> inputs);

  /// The nodes that `roots` need, in order. The walk does not go below a node where `stops`, and
  /// takes only the operands where `follows`. Either may be null.
  std::vector<Id> below(Items<Id> roots, const std::function<bool(Id)>& stops = nullptr,
                        bool (*follows)(const Node&, int operand) = nullptr) const;

  /// The most features that any of these nodes has.
  int64_t longest_of(const auto& ids) const {
    int64_t length = 0;
    for (const Id id : ids) length = std::max(length, nodes_[id].span.length);
    return length;
  }
  bool is_constant(Id id, double value) const;
  /// Whether it is a constant that is far from 0 and from infinity, in float32 too.
  bool is_moderate_constant(Id id) const;

 private:
  struct Hash {
    size_t operator()(const Node& node) const;
  };

  Id intern(const Node& node);
  Id simplified(const Node& node);
  Id power(Id base, double exponent);

  std::vector<Node> nodes_;
  std::unordered_map<Node, Id, Hash> known_;
  /// The slices so far, by the arguments of `slice`. A formula may cut a long chain at every link.
  std::map<std::pair<Span, bool>, std::unordered_map<Id, Id>> slices_;
};

struct Formula {
  Graph graph;
  std::vector<Id> results;
};

}  // namespace lanefold::detail::graph
