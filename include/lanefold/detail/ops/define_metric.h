// A metric as its author writes it, and the kernels that it comes down to.
#pragma once

#include "lanefold/detail/ops/signature.h"

namespace lanefold {
namespace detail {
struct NotGiven {};
}  // namespace detail

/// A metric derives from this, and redefines the members that it needs. The one that it must add is
/// `terms(x, y)`: for one feature of the two rows, a value for each of up to four sums. Every
/// function takes the metric's parameters last. Gradients are derived from them.
struct MetricRules {
  using Reducer = reducers::Sum;
  /// (sums...) -> the distance. Without it, the one sum is the distance.
  static constexpr detail::NotGiven finish(auto...) { return {}; }

  // Each row can be prepared first, from the sum of `row_term` over its features.
  /// (x) -> a value.
  static constexpr detail::NotGiven row_term(auto...) { return {}; }
  /// (x, row sum) -> what `terms` gets in place of x.
  static constexpr detail::NotGiven prepare(auto...) { return {}; }

  // Promises, which let a schedule save work.
  /// Exchanging x and y changes no term.
  static constexpr bool kSymmetric = false;
  /// If not 0, `finish` is the root of this degree of one sum that is never negative.
  static constexpr double kRootDegree = 0;
};

namespace detail {

template <class Formula, class... A>
auto result_on(List<A...>) -> decltype(Formula{}(A{}...));

template <class Formula, class T, size_t kArguments>
inline constexpr bool kIsGiven =
    !std::is_same_v<decltype(result_on<Formula>(Repeat<expr::Arg<0, T>, kArguments>{})), NotGiven>;

constexpr auto first_value(auto result) {
  return unpack(result, [](auto first, auto... /*rest*/) { return first; });
}

/// The rules in the shapes that kernels call. Adding 0 turns a distance of -0 into 0, so that equal
/// distances have equal bits, by which searches order them.
template <class Rules>
struct MetricFormulas {
  using Reducer = typename Rules::Reducer;

  struct Terms {
    constexpr auto operator()(auto... all) const -> decltype(Rules::terms(all...)) {
      return Rules::terms(all...);
    }
  };
  struct Finish {
    constexpr auto operator()(auto... all) const { return Rules::finish(all...); }
  };
  struct RowTerm {
    constexpr auto operator()(auto... all) const { return Rules::row_term(all...); }
  };
  struct Prepare {
    constexpr auto operator()(auto... all) const { return Rules::prepare(all...); }
  };

  struct Step {
    constexpr auto operator()(auto sum, auto x, auto y, auto /*scale*/, auto... p) const {
      return Reducer::step(sum, first_value(Rules::terms(x, y, p...)));
    }
  };
  struct FinishWhole {
    constexpr auto operator()(auto sum, [[maybe_unused]] auto... p) const {
      if constexpr (!std::is_same_v<decltype(Rules::finish(sum, p...)), NotGiven>)
        return first_value(Rules::finish(Reducer::finish(sum), p...)) + 0;
      else
        return Reducer::finish(sum) + 0;
    }
  };
};

struct Itself {
  constexpr auto operator()(auto x, auto... /*parameters*/) const { return x; }
};

template <class Rules, class Stored, size_t kParams>
struct TracedMetric {
  using T = Computed<Stored>;
  using F = MetricFormulas<Rules>;
  using Reducer = typename Rules::Reducer;
  template <class Formula, size_t kInputs>
  using Traced = decltype(traced_on<Formula>(Repeat<T, kInputs + kParams>{}));

  template <class... Term>
  static auto each_of(expr::Node<op::Outputs, void, Term...>) -> std::index_sequence_for<Term...>;
  using Sums = decltype(each_of(typename AsOutputs<Traced<typename F::Terms, 2>>::Type{}));

  static constexpr bool kFinishes = kIsGiven<typename F::Finish, T, Sums::size() + kParams>;
  static constexpr bool kPrepares = kIsGiven<typename F::Prepare, T, 2 + kParams>;
  static constexpr bool kIsOneFold = Sums::size() == 1 && !kPrepares;
  static constexpr Opcode kReduction = std::is_same_v<Reducer, reducers::Sum>   ? Opcode::kSum
                                       : std::is_same_v<Reducer, reducers::Max> ? Opcode::kLargest
                                       : std::is_same_v<Reducer, reducers::Min> ? Opcode::kSmallest
                                                                                : Opcode::kNone;
  static_assert(Sums::size() <= kMaxStates && (kFinishes || Sums::size() == 1),
                "lanefold: a metric has at most 4 sums, and several need a finish");
  static_assert(kPrepares == kIsGiven<typename F::RowTerm, T, 1 + kParams>,
                "lanefold: a metric's row_term and prepare go together");
  static_assert(kIsOneFold || kReduction != Opcode::kNone,
                "lanefold: a metric that has several sums or prepares rows needs Sum, Max or Min");

  static constexpr bool kSumIsDistance =
      !kFinishes && std::is_same_v<Trace<FinishWith<Reducer>, T>, expr::Arg<0, T>>;
  static constexpr Promises kPromises = {.symmetric = Rules::kSymmetric,
                                         .root_degree = kSumIsDistance ? 1 : Rules::kRootDegree};

  /// For a metric that `kIsOneFold`.
  static auto fold() {
    using Initial = Trace<InitOf<Reducer>, T>;
    static_assert(kIsConstant<Initial>,
                  "lanefold: a metric's reducer must start from one constant");
    using Step = Traced<typename F::Step, 4>;
    using Finish = TraceProgram<typename F::FinishWhole, List<T>, Repeat<T, kParams>>;
    static_assert(std::is_same_v<TypeOf<Step>, T> && kWidest<Step> == sizeof(T) &&
                      std::is_same_v<decltype(output_types(Finish{})), List<T>>,
                  "lanefold: a metric must stay in the type of its arguments");
    return Fold<Initial, Step, kParams, TraceProgram<MergeWith<Reducer>, List<T, T>>, Finish>{};
  }
};

template <class Rules, size_t kParams>
struct MetricTracer {
  using Kind = MetricVariant;
  template <class Stored>
  using For = TracedMetric<Rules, Stored, kParams>;
};

template <DTypeSet kDTypes, class Rules, size_t kParams,
          class Terms = typename MetricFormulas<Rules>::Terms>
constexpr auto define_metric(const char* name, const Parameter* parameters) {
  constexpr bool kOnlyFloats = (kDTypes | kFloats).members == kFloats.members;
  static_assert(kOnlyFloats, "lanefold: a pairwise operator needs floating-point dtypes");
  constexpr const char* kInputs[] = {"x1", "x2"};
  return define<kOnlyFloats ? kDTypes : kFloats, MetricTracer<Rules, kParams>, Terms, 2, kParams>(
      name, kInputs, parameters);
}

template <class Formula, class Combiner>
struct OneFormula : MetricRules {
  using Reducer = Combiner;
  static constexpr auto terms(auto... arguments) { return Formula{}(arguments...); }
};

}  // namespace detail

/// An operator shaped like cdist, which also serves as the Metric of knn, pdist and softmin.
template <DTypeSet kDTypes, size_t kParams, std::derived_from<MetricRules> Rules>
constexpr auto pairwise(const char* name, const Parameter (&parameters)[kParams], Rules /*rules*/) {
  return detail::define_metric<kDTypes, Rules, kParams>(name, parameters);
}
template <DTypeSet kDTypes, std::derived_from<MetricRules> Rules>
constexpr auto pairwise(const char* name, Rules /*rules*/) {
  return detail::define_metric<kDTypes, Rules, 0>(name, nullptr);
}

/// The same for a metric that only combines `formula(x, y)` over the features. The reducer's state
/// is one value.
template <DTypeSet kDTypes, size_t kParams, class Formula, class Reducer>
constexpr auto pairwise(const char* name, const Parameter (&parameters)[kParams],
                        Formula /*formula*/, Reducer /*reducer*/) {
  using Rules = detail::OneFormula<Formula, Reducer>;
  return detail::define_metric<kDTypes, Rules, kParams, Formula>(name, parameters);
}
template <DTypeSet kDTypes, class Formula, class Reducer>
constexpr auto pairwise(const char* name, Formula /*formula*/, Reducer /*reducer*/) {
  return detail::define_metric<kDTypes, detail::OneFormula<Formula, Reducer>, 0, Formula>(name,
                                                                                          nullptr);
}

}  // namespace lanefold
