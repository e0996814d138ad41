// Seeded inputs for cdist and its gradient, and ways to run them on a chosen machine.
#pragma once

#include <gtest/gtest.h>

#include <limits>
#include <ostream>
#include <string>
#include <vector>

#include "lanefold/lanefold.h"

namespace lanefold::test {

inline constexpr double kInf = std::numeric_limits<double>::infinity();
/// Every inner loop, and both sides of 1 where one loop serves them.
inline constexpr double kEveryNorm[] = {0, 0.5, 1, 1.5, 2, 2.5, 3, 4, 5, 6, 7, kInf};
inline constexpr DType kEveryFloat[] = {DType::kFloat16, DType::kBFloat16, DType::kFloat32,
                                        DType::kFloat64};

struct Problem {
  Dims x1;
  Dims x2;
  double p = 2;
  bool root = true;
  DType dtype = DType::kFloat32;

  Dims pairs() const;
  Plan forward(const Machine& machine) const;
  Plan backward(const Machine& machine) const;
};
std::ostream& operator<<(std::ostream& out, const Problem& problem);
std::string describe(const Machine& machine);

/// One shape for each way to cut up the work, each large enough to wake several threads.
std::vector<Problem> parallel_problems();

/// This machine's target and caches, whatever its cores.
Machine with_threads(int threads);

/// Every supported CPU target.
std::vector<Machine> every_machine();

/// Plans and runs on dense host tensors. Outputs and workspace start as all ones.
std::vector<Tensor> run_operator(const Operator& op, const std::vector<Tensor>& inputs,
                                 Items<Attribute> attributes, const Machine& machine);

enum class Magnitude : uint8_t { kOrdinary, kSubnormal };

/// Differences between the values are exact in the compute type, and some of them are zero.
struct Inputs {
  explicit Inputs(const Problem& problem, uint64_t seed = 1,
                  Magnitude points = Magnitude::kOrdinary);
  Tensor x1;
  Tensor x2;
  Tensor grad;
};

/// Starts as NaN, so that an element which is never written shows.
struct Results {
  explicit Results(const Problem& problem);
  Tensor dist;
  Tensor grad_x1;
  Tensor grad_x2;
};

/// Both plans of a problem.
struct Plans {
  Plans(const Problem& problem, const Machine& machine);
  /// Memory for `run`, filled with NaN.
  std::vector<std::byte> workspace() const;
  void run(const Inputs& inputs, const Results& results, std::span<std::byte> scratch) const;

  Plan forward;
  Plan backward;
};

Results compute(const Problem& problem, const Inputs& inputs, const Machine& machine);

testing::AssertionResult same_bits(const Tensor& a, const Tensor& b);
testing::AssertionResult same_bits(const Results& a, const Results& b);
/// Whether the results are as their constructor left them.
bool untouched(const Results& results);

int fraction_bits(DType dtype);
/// Decodes any of the four floats without lanefold's help.
std::vector<long double> widened(const Tensor& tensor);

/// The message of the `Kind` that `call` throws.
template <class Kind, class Call>
std::string message_of(const Call& call) {
  try {
    call();
  } catch (const Kind& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

/// Replaces the thread pool while it lives.
class ScopedParallelFor {
 public:
  explicit ScopedParallelFor(ParallelFor parallel_for) { set_parallel_for(parallel_for); }
  ~ScopedParallelFor() { set_parallel_for(nullptr); }
  ScopedParallelFor(const ScopedParallelFor&) = delete;
  ScopedParallelFor& operator=(const ScopedParallelFor&) = delete;
};

}  // namespace lanefold::test
