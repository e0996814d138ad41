// Which calls the documentation allows, and what they mean. It shares no code with the library.
#pragma once

#include <string_view>

#include "call.h"

namespace lanefold::fuzz {

enum class Family : uint8_t {
  kCdist,
  kPdist,
  kKnn,
  kSoftmin,
  kHypot,
  kAbs,
  kNeg,
  kCross,
  kSum,
  kNorm
};

struct Signature {
  std::string_view name;
  Family family;
  /// Then the first input is `grad`.
  bool backward;
  size_t required_inputs;
  size_t inputs;
  /// It takes this many of kTypes, from the first.
  size_t types;
  std::vector<std::string_view> attributes;

  /// For softmin, whose last inputs are the bias and then the tables of clouds.
  size_t first_table() const { return backward ? 4 : 3; }
  bool is_table(size_t input) const { return family == Family::kSoftmin && input >= first_table(); }
  bool is_pairwise() const { return family <= Family::kSoftmin; }
  bool is_elementwise() const { return family >= Family::kHypot && family <= Family::kNeg; }
};
/// Null for an unknown name.
const Signature* find_signature(std::string_view name);
/// All of the library's operators must have rules, except those that take plain numbers: they are a
/// formula on the schedule that hypot or sum covers.
const std::vector<const Signature*>& fuzzed_operators();

struct Meaning {
  const Signature* signature = nullptr;
  /// Row-major, and none where the output is not computed.
  Operands outputs;
  /// What the work ranges over: the matrix of pairs, or else the broadcast inputs.
  Shape domain;
  int64_t features = 1;

  double p = 2;
  bool root = true;
  bool exclude_self = false;
  double temperature = 1;
  std::optional<MetricChoice> metric;
  /// The axis of `cross`, counted from the end.
  size_t vector_axis = 0;
  /// The shape of a reduction's result with `keepdims`.
  Shape kept;
};

/// None if the inputs or attributes must be refused.
std::optional<Meaning> interpret(const Call& call);

/// Whether the call's outputs are those of `meaning`, in some layout.
bool outputs_agree(const Call& call, const Meaning& meaning);

}  // namespace lanefold::fuzz
