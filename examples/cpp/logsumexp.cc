// A reducer with a state of two values: log(sum(exp(x))) of finite x, in one pass, with no
// overflow.
#include <lanefold/define.h>

#include <cfloat>
#include <cmath>
#include <cstdio>

namespace lf = lanefold;

// The state stands for sum * exp(peak).
struct LogSumExp {
  static constexpr auto init(auto /*x*/) {
    return outputs(lf::expr::constant<float>(-FLT_MAX), lf::expr::constant<float>(0));
  }
  static constexpr auto merge(auto peak, auto sum, auto other_peak, auto other_sum) {
    const auto ratio = exp(-abs(peak - other_peak));
    return outputs(max(peak, other_peak),
                   where(peak > other_peak, sum + (other_sum * ratio), other_sum + (sum * ratio)));
  }
  static constexpr auto step(auto peak, auto sum, auto x) { return merge(peak, sum, x, 1); }
  static constexpr auto finish(auto peak, auto sum) { return peak + log(sum); }
};

constexpr lf::DTypeSet kDTypes = {lf::DType::kBFloat16, lf::DType::kFloat32};
constexpr auto kItself = [](auto x) { return x; };
LANEFOLD_OPERATOR(logsumexp, lf::reduction<kDTypes>("logsumexp", {"x"}, kItself, LogSumExp{}));

int main() {
  constexpr int64_t kRows = 7;
  constexpr int64_t kColumns = 5001;
  const lf::Tensor x(lf::DType::kFloat32, {kRows, kColumns});
  float angle = 0;
  for (float& value : x.values<float>()) value = 200 + (5 * std::sin(++angle));

  const lf::Tensor out = logsumexp()({x}, {{"axis", -1}})[0].value();

  int wrong = 0;
  for (int64_t row = 0; row < kRows; ++row) {
    double sum = 0;
    for (const double value : x.values<float>().subspan(row * kColumns, kColumns))
      sum += std::exp(value);
    if (!(std::abs(out.values<float>()[row] - std::log(sum)) <= 1e-4)) ++wrong;
  }
  std::printf("logsumexp: %d wrong rows\n", wrong);
  return wrong == 0 ? 0 : 1;
}
