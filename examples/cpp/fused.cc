// knn, softmin and pdist, with their gradients. docs/cpp.md quotes this program.
#include <lanefold/lanefold.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <vector>

namespace lf = lanefold;

namespace {

bool holds(const lf::Tensor& tensor, const std::vector<double>& expected) {
  return std::ranges::equal(tensor.values<float>(), expected,
                            [](double got, double want) { return std::abs(got - want) < 1e-5; });
}

}  // namespace

int main() try {
  const float a[] = {0, 0};
  const float b[] = {6, 8, 3, 4, 0, 5};
  const float ones[] = {1, 1, 1};
  const lf::ConstView x1(a, {1, 2});
  const lf::ConstView x2(b, {3, 2});
  const lf::Progress show = [](int64_t done, int64_t total) {
    std::printf("%.0f%%\n", 100 * static_cast<double>(done) / static_cast<double>(total));
    return true;
  };

  const lf::Neighbours near = lf::knn(x1, x2, 2, {.progress = show});
  const lf::PairGradients of_near =
      lf::knn_backward(lf::ConstView(ones, {1, 2}), x1, x2, near.index);

  const lf::SoftminOptions cold{.temperature = 0.01};
  const lf::Tensor soft = lf::softmin(x1, x2, cold);
  const lf::SoftminGradients of_soft = lf::softmin_backward(lf::ConstView(ones, {1}), x1, x2, cold);

  const lf::Tensor pairs = lf::pdist(x2, {.p = 1});
  const lf::Tensor of_pairs = lf::pdist_backward(lf::ConstView(ones, {3}), x2, {.p = 1});

  const lf::KernelOptions wide{.kernel = lf::KernelFunction::kExponential, .lengthscale = 5};
  const lf::Tensor smooth = lf::kernel_matmul(x1, x2, lf::ConstView(ones, {3}), wide);

  const bool right = holds(smooth, {std::exp(-2) + (2 * std::exp(-1))}) &&
                     holds(near.dist, {5, 5}) && holds(of_near.x1.value(), {-0.6, -1.8}) &&
                     holds(soft, {5 - (0.01 * std::log(2))}) &&
                     holds(of_soft.x1.value(), {-0.3, -0.9}) && holds(pairs, {7, 9, 4}) &&
                     holds(of_pairs, {2, 2, 0, -2, -2, 0});
  std::puts(right ? "All results are right." : "A result is wrong.");
  return right ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
