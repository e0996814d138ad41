// Expands each summand as a polynomial in the differences and one Gaussian.
#include "graph/gaussian_form.h"

#include <numeric>

#include "graph/fold_kinds.h"

namespace lanefold::detail::graph {
namespace {

struct Monomial {
  /// By Side.
  std::array<Term, 2> factors;
  std::array<int, GaussianForm::kMostDimensions> powers = {};
  int gaussians = 0;

  int degree() const { return std::reduce(powers.begin(), powers.end()); }
  int axis() const { return static_cast<int>(std::ranges::max_element(powers) - powers.begin()); }
  bool is_along_one_axis() const { return powers[axis()] == degree(); }
};
using Polynomial = std::vector<Monomial>;

class Expander {
 public:
  explicit Expander(const UnrolledFold& fold) : hoisted_(fold.hoisted) {}

  std::optional<GaussianForm> form_of(const StepTerms& terms) {
    const std::vector<Id> roots = mapped(terms.summands, [&](const Summand& term) {
      return term.b == kAbsent ? term.a : graph().apply(Opcode::kMul, {term.a, term.b});
    });
    const auto is_leaf = [&](Id id) { return !graph()[id].varies_by_pair(); };
    for (const Id id : graph().below(roots, is_leaf)) {
      Polynomial expansion = is_leaf(id) ? leaf(id) : expanded(id);
      if (expansion.empty() || expansion.size() > kMostMonomials) return std::nullopt;
      expansions_.emplace(id, std::move(expansion));
    }
    const auto is_moment = [](const Monomial& term) {
      return term.gaussians == 1 && term.degree() <= 2 && term.is_along_one_axis();
    };
    for (const Id root : roots) {
      if (!std::ranges::all_of(expansions_.at(root), is_moment)) return std::nullopt;
    }
    if (exponent_.size() != axes_.size() || roots.empty()) return std::nullopt;
    return written(roots);
  }

 private:
  static constexpr size_t kMostMonomials = 512;

  Graph& graph() { return hoisted_.graph; }
  Monomial one() { return {{Term(graph(), graph().constant(1)), {graph(), graph().constant(1)}}}; }

  Polynomial leaf(Id id) {
    Monomial value = one();
    value.factors[graph()[id].has(kColumns) ? kColumnSide : kRowSide] = {graph(), id};
    return {value};
  }

  static Polynomial added(Polynomial sum, const Polynomial& terms) {
    for (const Monomial& term : terms) {
      const auto like = std::ranges::find_if(sum, [&](const Monomial& other) {
        return other.factors[kColumnSide].id() == term.factors[kColumnSide].id() &&
               other.powers == term.powers && other.gaussians == term.gaussians;
      });
      if (like == sum.end())
        sum.push_back(term);
      else
        like->factors[kRowSide] = like->factors[kRowSide] + term.factors[kRowSide];
    }
    return sum;
  }

  static Polynomial opposite(Polynomial terms) {
    for (Monomial& term : terms) term.factors[kRowSide] = -term.factors[kRowSide];
    return terms;
  }

  static Polynomial multiplied(const Polynomial& first, const Polynomial& second) {
    Polynomial product;
    for (const Monomial& a : first) {
      for (Monomial b : second) {
        for (const Side side : {kRowSide, kColumnSide})
          b.factors[side] = a.factors[side] * b.factors[side];
        for (size_t k = 0; k < b.powers.size(); ++k) b.powers[k] += a.powers[k];
        b.gaussians += a.gaussians;
        if (product.size() <= kMostMonomials) product = added(std::move(product), {b});
      }
    }
    return product;
  }

  // Empty for a node that has no such form.
  Polynomial expanded(Id id) {
    const Node node = graph()[id];
    const auto operand = [&](int i) -> const Polynomial& {
      return expansions_.at(node.operands[i]);
    };
    switch (unguarded(node.op)) {
      case Opcode::kAdd:
        return added(operand(0), operand(1));
      case Opcode::kSub:
        return hoisted_.places_across(id) ? difference(id)
                                          : added(operand(0), opposite(operand(1)));
      case Opcode::kNeg:
        return opposite(operand(0));
      case Opcode::kMul:
        return multiplied(operand(0), operand(1));
      case Opcode::kMulAdd:
        return added(multiplied(operand(0), operand(1)), operand(2));
      case Opcode::kDiv: {
        const Term divisor(graph(), node.operands[1]);
        if (graph()[divisor.id()].varies_by_pair()) return {};
        return multiplied(operand(0), leaf((1 / divisor).id()));
      }
      case Opcode::kQuickExp2:
        return gaussian(operand(0));
      default:
        return {};
    }
  }

  Polynomial difference(Id id) {
    const std::array<int, 2> places = hoisted_.places_across(id).value();
    const size_t axis = std::ranges::find(axes_, places) - axes_.begin();
    if (axis == GaussianForm::kMostDimensions) return {};
    if (axis == axes_.size()) axes_.push_back(places);
    Monomial term = one();
    term.powers[axis] = 1;
    return graph()[graph()[id].operands[0]].has(kColumns) ? opposite({term}) : Polynomial{term};
  }

  Polynomial gaussian(const Polynomial& exponent) {
    if (!exponent_.empty()) return {};
    exponent_ = exponent;
    std::ranges::sort(exponent_, {}, &Monomial::axis);
    for (int k = 0; k < std::ssize(exponent_); ++k) {
      const Monomial& term = exponent_[k];
      if (term.axis() != k || term.powers[k] != 2 || term.degree() != 2) return {};
    }
    Monomial term = one();
    term.gaussians = 1;
    return {term};
  }

  GaussianForm written(const std::vector<Id>& roots) const {
    GaussianForm form{.dimensions = static_cast<int>(axes_.size())};
    std::vector<Id> fields;
    KernelGraph finish;
    const Terms row = finish.inputs(hoisted_.values[kRowSide].size());
    Terms moments;
    Terms sums;
    for (const Id root : roots) {
      Term sum = 0;
      for (const Monomial& term : expansions_.at(root)) {
        const int field = place_in(fields, term.factors[kColumnSide].id());
        const size_t moment = place_in(form.moments, {field, term.axis(), term.degree()});
        if (moment == moments.size()) moments.push_back(finish.input());
        const Term factor = hoisted_.copy(term.factors[kRowSide].id(), kRowSide, row, finish.graph);
        sum = mul_add(factor, moments[moment], sum);
      }
      sums.push_back(sum);
    }
    form.sums = finish.kernel(sums);
    form.fields = static_cast<int>(fields.size());
    for (const Side side : {kRowSide, kColumnSide}) {
      KernelGraph opening;
      const Terms values = opening.inputs(hoisted_.values[side].size());
      Terms results = mapped(axes_, [&](const auto& places) { return values[places[side]]; });
      for (const Monomial& term : exponent_)
        results.push_back(hoisted_.copy(term.factors[side].id(), side, values, opening.graph));
      for (size_t i = 0; side == kColumnSide && i < fields.size(); ++i)
        results.push_back(hoisted_.copy(fields[i], side, values, opening.graph));
      form.of_side[side] = opening.kernel(results);
    }
    return form;
  }

  Hoisted hoisted_;
  std::unordered_map<Id, Polynomial> expansions_;
  /// The places of each axis's coordinates among the hoisted values, by Side.
  std::vector<std::array<int, 2>> axes_;
  Polynomial exponent_;
};

}  // namespace

std::optional<GaussianForm> gaussian_form_of(const FoldCode& code) {
  const UnrolledFold& fold = *code.unrolled;
  if (fold.terms.key != kAbsent) return std::nullopt;
  return Expander(fold).form_of(fold.terms);
}

}  // namespace lanefold::detail::graph
