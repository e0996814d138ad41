// The ways to call a built-in operator. docs/cpp.md quotes this program.
#include <lanefold/lanefold.h>

#include <cstdio>
#include <vector>

namespace lf = lanefold;

namespace {

bool one_line_calls() {
  const float a[] = {0, 0, 6, 8};
  const float b[] = {3, 4};
  const float ones[] = {1, 1};
  const lf::ConstView x1(a, {2, 2});
  const lf::ConstView x2(b, {1, 2});
  const lf::ConstView grad(ones, {2, 1});

  const lf::Tensor dist = lf::cdist(x1, x2, {.p = 2});
  const lf::PairGradients grads = lf::cdist_backward(grad, x1, x2, {.p = 2, .dist = dist});
  const lf::Tensor norms = lf::vector_norm(x1, {.axis = lf::Dims{1}});

  float out[2];
  lf::ops::cdist().into({lf::View(out, {2, 1})}, {x1, x2}, {{"p", 1.0}});

  return dist.values<float>()[0] == 5 && grads.x1.value().values<float>()[0] < 0 &&
         norms.values<float>()[1] == 10 && out[0] == 7;
}

bool plans() {
  const lf::TensorSpec x1(lf::DType::kFloat32, {2, 2});
  const lf::TensorSpec x2(lf::DType::kFloat32, {1, 2});
  const lf::Plan plan = lf::ops::cdist().plan({x1, x2}, {{"root", false}});
  std::vector<std::byte> workspace(plan.workspace_bytes());

  const float a[] = {0, 0, 1, 1};
  const float b[] = {3, 4};
  float out[2];
  plan.run({a, b}, {out}, workspace);

  int64_t pairs = 0;
  const lf::Progress count = [&](int64_t done, int64_t /*total*/) {
    pairs = done;
    return true;
  };
  plan.run({a, b}, {out}, workspace, {.progress = count});

  return out[0] == 25 && out[1] == 13 && pairs == 2;
}

void on_device(void* stream) {
  const lf::Device gpu = lf::Device::cuda(0);
  const lf::Tensor x(lf::DType::kFloat32, {1000, 3}, gpu);  // Yours to fill, through x.data.
  const lf::Tensor dist(lf::DType::kFloat32, {1000, 1000}, gpu);
  lf::ops::cdist().into({dist}, {x, x}, {}, {.stream = stream});
}

void use_a_plain_loop() {
  lf::set_parallel_for([](int count, void (*task)(void*, int), void* context) {
    for (int i = 0; i < count; ++i) task(context, i);
  });
}

}  // namespace

int main() {
  bool right = one_line_calls();
  use_a_plain_loop();
  right = right && plans();
  if (lf::cuda_state().devices > 0) on_device(nullptr);
  std::puts(right ? "All results are right." : "A result is wrong.");
  return right ? 0 : 1;
}
