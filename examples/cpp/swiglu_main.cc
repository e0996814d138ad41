// Calls the operator in swiglu.cc on the CPU, and on a CUDA device if there is one.
#include <lanefold/lanefold.h>

#include <cmath>
#include <cstdio>

#ifdef EXAMPLES_CUDA
#include <cuda_runtime.h>
#endif

namespace lf = lanefold;

const lf::Operator& swiglu();

namespace {

constexpr int64_t kRows = 100;
constexpr int64_t kColumns = 301;

bool is_right(const char* device, const lf::Tensor& x, const lf::Tensor& gate,
              const lf::Tensor& out) {
  int wrong = 0;
  for (int64_t i = 0; i < kRows * kColumns; ++i) {
    const double g = gate.values<float>()[i % kColumns];
    const double exact = x.values<float>()[i] * g / (1 + std::exp(-1.5 * g));
    if (!(std::abs(out.values<float>()[i] - exact) <= 1e-6 * std::abs(exact))) ++wrong;
  }
  std::printf("swiglu on %s: %d wrong values\n", device, wrong);
  return wrong == 0;
}

#ifdef EXAMPLES_CUDA
lf::Tensor copy_to(lf::Device device, const lf::Tensor& from) {
  lf::Tensor to(from.spec.dtype, from.spec.shape, device);
  const size_t bytes = from.spec.count() * lf::size_of(from.spec.dtype);
  const cudaError_t status = cudaMemcpy(to.data, from.data, bytes, cudaMemcpyDefault);
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
  return to;
}
#endif

}  // namespace

int main() try {
  const lf::Tensor x(lf::DType::kFloat32, {kRows, kColumns});
  const lf::Tensor gate(lf::DType::kFloat32, {kColumns});
  float angle = 0;
  for (float& value : x.values<float>()) value = std::sin(++angle);
  for (float& value : gate.values<float>()) value = 4 * std::sin(++angle);

  const lf::Tensor out = swiglu()({x, gate}, {{"beta", 1.5}})[0].value();
  if (!is_right("the CPU", x, gate, out)) return 1;

#ifdef EXAMPLES_CUDA
  if (lf::cuda_state().devices > 0) {
    const lf::Device card = lf::Device::cuda();
    const auto results = swiglu()({copy_to(card, x), copy_to(card, gate)}, {{"beta", 1.5}});
    if (!is_right("cuda:0", x, gate, copy_to(lf::Device{}, results[0].value()))) return 1;
  } else {
    std::printf("not run on CUDA: %s\n", lf::cuda_state().problem.c_str());
  }
#endif
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
