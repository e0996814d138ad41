// The metrics that count features. Any value but 0 is true, and rows become bits, 64 to a word.

#include "metrics/direct_forms.h"
#include "metrics/engine/norm.h"

namespace lanefold::detail {
namespace {

using spatial::Counts;

Term count(Term words) {
  return apply(Opcode::kCountAsReal,
               {reduced(Opcode::kIntegerSum, apply(Opcode::kPopCount, {words}))});
}

Counts<Term> counts_of(Pair& pair, bool is_packed = false) {
  for (const DType dtype : pair.points.stored) {
    if (is_packed && dtype != DType::kUInt8)
      fail<TypeError>(pair.op, "a packed metric needs dense rows of uint8, as packbits gives, got ",
                      dtype);
  }
  pair.widen();
  const int64_t bits = pair.features * (is_packed ? 8 : 1);
  graph::Node packing{{.op = Opcode::kPackBits, .payload = is_packed ? 1U : 0U}};
  packing.span.length = ceil_div(bits, int64_t{64});
  const auto words = [&](Term row) {
    return Term(row.graph(), row.graph().like(packing, {row.id()}));
  };
  const Term all = pair.number(static_cast<double>(bits));
  const Term both = count(words(pair.u) && words(pair.v));
  const Term only_u = count(words(pair.u)) - both;
  const Term only_v = count(words(pair.v)) - both;
  return {all, both, only_u, only_v};
}

Term at_least_one(Term count) { return max(count, 1); }
double at_least_one(double count) { return std::max(count, 1.0); }

template <class N>
N share_that_differs(const Counts<N>& n) {
  return n.differ() / n.all;
}

Term differs(const Pair& pair) {
  return pair.points.keeps_integers ? pair.differences() != 0 : pair.u != pair.v;
}

// It alone compares the values themselves.
Term hamming(Pair& pair) {
  if (pair.points.stored == std::array{DType::kBool, DType::kBool})
    return share_that_differs(counts_of(pair));
  if (pair.features > 1 << 24) pair.widen();
  return sum(where(differs(pair), 1, 0)) / pair.number(static_cast<double>(pair.features));
}

Term weighted_hamming(Pair& pair) {
  if (pair.features == 0) return pair.constant(NAN);
  const Term weights = relative_weights(pair);
  return sum(where(differs(pair), weights, 0)) / sum(weights);
}

template <class N>
N jaccard(const Counts<N>& n) {
  return n.differ() / at_least_one(n.both + n.differ());
}
template <class N>
N dice(const Counts<N>& n) {
  return n.differ() / ((2 * n.both) + n.differ());
}
template <class N>
N rogerstanimoto(const Counts<N>& n) {
  return 2 * n.differ() / (n.all + n.differ());
}
template <class N>
N russellrao(const Counts<N>& n) {
  return (n.all - n.both) / n.all;
}
template <class N>
N sokalsneath(const Counts<N>& n) {
  return 2 * n.differ() / (n.both + (2 * n.differ()));
}
template <class N>
N yule(const Counts<N>& n) {
  return 2 * (n.only_u * n.only_v) / at_least_one((n.both * n.neither()) + (n.only_u * n.only_v));
}

template <Term (*kFormula)(const Counts<Term>&), bool kIsPacked = false>
Term counted(Pair& pair) {
  return kFormula(counts_of(pair, kIsPacked));
}

}  // namespace

spatial::CountFormula count_formula(std::string_view name) {
  constexpr std::pair<std::string_view, spatial::CountFormula> kFormulas[] = {
      {"jaccard", jaccard},
      {"dice", dice},
      {"rogerstanimoto", rogerstanimoto},
      {"russellrao", russellrao},
      {"sokalsneath", sokalsneath},
      {"yule", yule},
      {"packed_hamming", share_that_differs},
      {"packed_jaccard", jaccard}};
  for (const auto& [known, formula] : kFormulas) {
    if (known == name) return formula;
  }
  return nullptr;
}

LANEFOLD_METRIC("hamming", hamming, nullptr, true);
LANEFOLD_METRIC("weighted_hamming", weighted_hamming, check_weights, true);
LANEFOLD_METRIC("jaccard", counted<jaccard>, nullptr, true);
LANEFOLD_METRIC("dice", counted<dice>, nullptr, true);
LANEFOLD_METRIC("rogerstanimoto", counted<rogerstanimoto>, nullptr, true);
LANEFOLD_METRIC("russellrao", counted<russellrao>, nullptr, true);
LANEFOLD_METRIC("sokalsneath", counted<sokalsneath>, nullptr, true);
LANEFOLD_METRIC("yule", counted<yule>, nullptr, true);
LANEFOLD_METRIC("packed_hamming", counted<share_that_differs, true>, nullptr, true);
LANEFOLD_METRIC("packed_jaccard", counted<jaccard, true>, nullptr, true);

}  // namespace lanefold::detail
