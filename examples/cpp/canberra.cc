// A metric that lanefold lacks, on the tiles and threads of its own cdist.
#include <lanefold/define.h>

#include <cmath>
#include <cstdio>

namespace lf = lanefold;

constexpr auto kTerm = [](auto x, auto y) {
  return where(x == 0 && y == 0, 0, abs(x - y) / (abs(x) + abs(y)));
};
LANEFOLD_OPERATOR(canberra, lf::pairwise<lf::kFloats>("canberra", kTerm, lf::reducers::Sum{}));

int main() {
  constexpr int64_t kP = 70;
  constexpr int64_t kR = 45;
  constexpr int64_t kM = 19;
  std::vector<double> x1(kP * kM);
  std::vector<double> x2(kR * kM);
  double angle = 0;
  for (double& value : x1) value = std::round(3 * std::sin(++angle));
  for (double& value : x2) value = std::round(3 * std::sin(++angle));

  const lf::ConstView rows(x1.data(), {kP, kM});
  const lf::ConstView columns(x2.data(), {kR, kM});
  const lf::Tensor dist = canberra()({rows, columns})[0].value();

  int wrong = 0;
  for (int64_t pair = 0; pair < kP * kR; ++pair) {
    double exact = 0;
    for (int64_t k = 0; k < kM; ++k) {
      const double x = x1[(pair / kR * kM) + k];
      const double y = x2[(pair % kR * kM) + k];
      if (x != y) exact += std::abs(x - y) / (std::abs(x) + std::abs(y));
    }
    if (!(std::abs(dist.values<double>()[pair] - exact) <= 1e-13 * exact)) ++wrong;
  }
  std::printf("canberra: %d wrong distances\n", wrong);
  return wrong == 0 ? 0 : 1;
}
