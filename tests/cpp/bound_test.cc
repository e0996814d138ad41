// No computed value of a formula leaves the interval that `bound` gives it.
#include "graph/bound.h"

#include <gtest/gtest.h>

#include <random>

#include "backend/cpu/codec.h"
#include "backend/cpu/fold/loops.h"
#include "graph/fold_writer.h"

namespace lanefold::detail::graph {
namespace {

constexpr int kBoxInputs = 3;
constexpr int64_t kBoxLanes = 64;

template <class T>
struct alignas(64) BoxLanes : std::array<T, kBoxLanes> {};

// The kernel's results for each lane of its inputs.
template <class T>
class LaneRunner {
 public:
  explicit LaneRunner(const Kernel& kernel) : results_(kernel.code.results.size()) {
    std::vector<cpu::LanePlace> places;
    for (int i = 0; i < kernel.inputs + std::ssize(results_); ++i) {
      const bool is_input = i < kernel.inputs;
      places.push_back(
          {is_input ? 0 : 1, (is_input ? i : i - kernel.inputs) * int64_t{sizeof(BoxLanes<T>)}});
    }
    Machine machine = this_machine();
    machine.generates_code = false;
    loop_ = cpu::lane_loop(kernel, places, kBoxLanes,
                           sizeof(T) == 4 ? DType::kFloat32 : DType::kFloat64, machine);
  }

  const std::vector<BoxLanes<T>>& operator()(const std::vector<BoxLanes<T>>& inputs) {
    loop_.kernel({bytes_of(inputs.data()), bytes_of(results_.data()), nullptr}, 1);
    return results_;
  }

 private:
  std::vector<BoxLanes<T>> results_;
  cpu::Made<cpu::LaneKernel> loop_;
};

template <class T>
class BoxTrial {
 public:
  explicit BoxTrial(uint32_t seed) : random_(seed) {}

  /// Returns how many values had an interval with finite ends.
  int64_t check(Opcode featured) {
    std::vector<Term> numbers = formula_.inputs(kBoxInputs);
    for (int i = 0; i < 6; ++i)
      numbers.push_back(node_of(i % 3 == 0 ? featured : any_op(), numbers));
    KernelGraph boxes;
    std::unordered_map<Id, Interval> given;
    for (const Id input : formula_.taken) {
      const Term low = boxes.input();
      given.emplace(input, Interval::stored(low, boxes.input()));
    }
    std::vector<Id> roots;
    roots.reserve(numbers.size());
    for (const Term& number : numbers) roots.push_back(number.id());
    std::vector<Term> facts;
    for (const Interval& x : bound(formula_.graph, roots, given, boxes.graph, sizeof(T) == 8)) {
      facts.insert(facts.end(), {x.low, x.high, x.is_unknown.value_or(0), x.is_nan.value_or(0),
                                 x.gap.value_or(0)});
    }
    LaneRunner<T> values(formula_.kernel(numbers));
    LaneRunner<T> intervals(boxes.kernel(facts));
    const std::vector<BoxLanes<T>> ends = draw_boxes();
    int64_t known = 0;
    const auto& all = intervals(ends);
    for (int round = 0; round < 12; ++round) {
      const auto& found = values(points_in(ends));
      for (size_t i = 0; i < found.size(); ++i)
        known += compare(found[i], &all[5 * i], formula_.graph[roots[i]].op);
    }
    return known;
  }

  static std::vector<Opcode> all_ops() {
    using enum Opcode;
    std::vector ops = {kAdd, kSub,    kMul,      kDiv,      kNeg,   kAbs,   kSqrt,
                       kFma, kMulAdd, kQuickMin, kQuickMax, kWhere, kRarely};
    for (auto op = kMin; op < kDerivedAs; op = static_cast<Opcode>(static_cast<int>(op) + 1)) {
      if (op != kCountAsReal) ops.push_back(op);
    }
    return ops;
  }

 private:
  size_t below(size_t count) { return random_() % count; }
  Opcode any_op() { return all_ops()[below(below(2) == 0 ? 4 : all_ops().size())]; }

  Term condition_of(const std::vector<Term>& numbers) {
    const auto comparison = [&] {
      const auto op = static_cast<Opcode>(static_cast<size_t>(Opcode::kEqual) + below(3));
      const Term a = numbers[below(numbers.size())];
      return apply(op, {a, operand_of(numbers)});
    };
    const Term first = below(2) == 0 ? comparison() : !comparison();
    const auto op = static_cast<Opcode>(static_cast<size_t>(Opcode::kAnd) + below(4));
    return op == Opcode::kNot ? first : apply(op, {first, comparison()});
  }

  Term operand_of(const std::vector<Term>& numbers) {
    constexpr double kConstants[] = {0, 1, -1, 0.5, 2.5, 5, 6, -3, -6, HUGE_VAL, -HUGE_VAL};
    if (below(4) == 0) return kConstants[below(std::size(kConstants))];
    return numbers[below(2) == 0 ? numbers.size() - 1 : below(numbers.size())];
  }

  // kRarely stands for a difference that is wrapped into a period.
  Term node_of(Opcode op, const std::vector<Term>& numbers) {
    const Term a = numbers[below(numbers.size())];
    const Term b = operand_of(numbers);
    if (op == Opcode::kRarely)
      return below(2) == 0 ? a - apply(Opcode::kRint, {a})
                           : a - (b * apply(Opcode::kRint, {a / b}));
    if (op == Opcode::kWhere) return where(condition_of(numbers), a, b);
    if (op == Opcode::kFma || op == Opcode::kMulAdd)
      return apply(op, {a, below(2) == 0 ? a : b, operand_of(numbers)});
    const auto reads_second = [](const Instruction& step) {
      return step.op == Opcode::kInput && step.payload == 1;
    };
    const bool takes_two =
        op >= Opcode::kMin
            ? std::ranges::any_of(primitives_of(op, false).instructions, reads_second)
            : op < Opcode::kNeg || op > Opcode::kSqrt;
    return takes_two ? apply(op, {a, b}) : apply(op, {a});
  }

  T number() {
    using Limits = std::numeric_limits<T>;
    const T special[] = {
        0,           1,  T{0.5}, Limits::infinity(),   Limits::max(), Limits::min(),
        T{103.9721}, 88, 709,    Limits::denorm_min(), T{745.13},     127,
        T{10.05}};
    const T unit = std::uniform_real_distribution<T>(0, 1)(random_);
    const size_t kind = below(8);
    const T size = kind == 0   ? special[below(std::size(special))]
                   : kind == 1 ? std::ldexp(unit, static_cast<int>(below(280)) - 150)
                               : unit * (kind < 5 ? 1 : 8);
    return below(3) == 0 ? -size : size;
  }

  // Boxes of a few ULP find the places where a function is not monotonic.
  std::vector<BoxLanes<T>> draw_boxes() {
    std::vector<BoxLanes<T>> ends(2 * kBoxInputs);
    for (size_t i = 0; i < ends.size(); i += 2) {
      for (int64_t lane = 0; lane < kBoxLanes; ++lane) {
        const T first = number();
        const size_t kind = below(20);
        T second = kind < 6 || std::isinf(first) ? number() : kind < 10 ? first + T{0.3} : first;
        for (size_t step = 12; step < kind; ++step) second = std::nextafter(second, T{INFINITY});
        std::tie(ends[i][lane], ends[i + 1][lane]) = std::minmax(first, second);
        if (below(40) == 0) ends[i][lane] = -(ends[i + 1][lane] = below(2) == 0 ? NAN : INFINITY);
      }
    }
    return ends;
  }

  std::vector<BoxLanes<T>> points_in(const std::vector<BoxLanes<T>>& ends) {
    std::vector<BoxLanes<T>> points(kBoxInputs);
    for (size_t i = 0; i < points.size(); ++i) {
      for (int64_t lane = 0; lane < kBoxLanes; ++lane) {
        const T low = ends[2 * i][lane];
        const T high = ends[(2 * i) + 1][lane];
        const T between = std::lerp(low, high, std::uniform_real_distribution<T>(0, 1)(random_));
        const T choices[] = {low, high, 0, -T{0}, number(), between, between, between};
        T& point = points[i][lane] = choices[below(std::size(choices))];
        if (!(point >= low && point <= high)) point = low;
        if (std::isnan(low + high) && below(4) == 0) point = NAN;
      }
    }
    return points;
  }

  static int64_t compare(const BoxLanes<T>& values, const BoxLanes<T>* facts, Opcode op) {
    int64_t known = 0;
    for (int64_t lane = 0; lane < kBoxLanes; ++lane) {
      const T value = values[lane];
      const auto fact = [&](int which) { return facts[which][lane]; };
      const bool is_inside = value >= fact(0) && value <= fact(1) && std::abs(value) >= fact(4);
      if ((fact(2) == 0 && !is_inside) || (fact(3) != 0 && !std::isnan(value))) {
        ADD_FAILURE() << "opcode " << static_cast<int>(op) << " gave " << value << " for ["
                      << fact(0) << ", " << fact(1) << "], gap " << fact(4) << ", NaN " << fact(3);
        break;
      }
      known += fact(2) == 0 && std::isfinite(fact(1) - fact(0)) && op != Opcode::kInput ? 1 : 0;
    }
    return known;
  }

  std::mt19937 random_;
  KernelGraph formula_;
};

template <class T>
void check_random_formulas() {
  constexpr int kFormulas = 24;
  uint32_t seed = 0;
  for (const Opcode op : BoxTrial<T>::all_ops()) {
    int64_t known = 0;
    for (int i = 0; i < kFormulas && !testing::Test::HasFailure(); ++i) {
      SCOPED_TRACE(++seed);
      known += BoxTrial<T>(seed).check(op);
    }
    // An interval that says nothing would always hold.
    ASSERT_GT(known, kBoxLanes * kFormulas * 12 * 6 / 4) << "opcode " << static_cast<int>(op);
  }
}

TEST(Bound, HoldsEveryValueOfRandomFormulasInFloat32) { check_random_formulas<float>(); }
TEST(Bound, HoldsEveryValueOfRandomFormulasInFloat64) { check_random_formulas<double>(); }

}  // namespace
}  // namespace lanefold::detail::graph
