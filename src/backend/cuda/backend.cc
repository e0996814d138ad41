#include "backend/cuda/backend.h"

#include "core/message.h"
#include "schedule/backend.h"

namespace lanefold::detail::cuda {
namespace {

// A wrong pointer would stop the device, and with it all CUDA work in the process.
template <class Pointer, class IsHeld>
void check_device_pointers(const PlanState& state, Items<Pointer> pointers,
                           const std::vector<OptionalSpec>& specs,
                           const std::vector<std::string>& names, IsHeld is_held) {
  for (size_t i = 0; i < specs.size(); ++i) {
    const OptionalSpec& spec = specs[i];
    if (!spec || spec->count() == 0) continue;
    if (!is_held(pointers[i]))
      fail<ValueError>(state.origin->op, "the data of ", names[i], " is not on ", state.device);
    if (reinterpret_cast<uintptr_t>(pointers[i]) % size_of(spec->dtype) != 0) {
      fail<ValueError>(state.origin->op, "on a CUDA device ", names[i], " must be aligned to ",
                       size_of(spec->dtype), " bytes");
    }
  }
}

}  // namespace

void CudaBackend::require(const Kernel& kernel) const {
  if (kernel.launch == nullptr)
    fail<TypeError>(op_, "this operator has no CUDA kernels, since nvcc has not compiled it");
}

Guard CudaBackend::guard(When condition, DType probe) const {
  return [=](const std::byte* at, const std::function<void()>& work) {
    // A shut gate leaves the probes behind it unwritten, so the outermost one decides alone.
    if (current_gate.word != nullptr) return work();
    struct Opener {
      ~Opener() { current_gate = {}; }
    } const opener;
    const bool is_double = probe == DType::kFloat64;
    current_gate = {reinterpret_cast<const uint32_t*>(at) + (is_double ? 1 : 0),
                    is_double ? 0x7FF00000U : 0x7F800000U, condition == When::kFinite};
    work();
  };
}

Planned CudaBackend::inspect(int64_t bytes, std::function<void(const std::byte*)> check) const {
  return planned({}, [bytes, check = std::move(check)](const RunArgs& args) {
    if (gpu::is_capturing(args.options.stream)) return;
    std::vector<std::byte> copy(bytes);
    gpu::download(copy.data(), args.inputs[0], bytes, args.options.stream);
    check(copy.data());
  });
}

bool CudaBackend::compiles_formulas() const {
  try {
    if (is_real_) gpu::require_compiler(op_);
  } catch (const TypeError&) {
    return false;
  }
  return true;
}

std::shared_ptr<std::byte> CudaBackend::allocate(int64_t bytes) const {
  const gpu::DeviceScope scope(op_, device_.index);
  void* const memory = gpu::allocate(std::max<int64_t>(bytes, 1));
  if (memory == nullptr) return nullptr;
  return {static_cast<std::byte*>(memory),
          [index = device_.index](void* block) { gpu::release(index, block); }};
}

int64_t CudaBackend::read(const int64_t* value) const {
  const gpu::DeviceScope scope(op_, device_.index);
  int64_t copy = 0;
  gpu::download(&copy, value, sizeof copy, nullptr);
  return copy;
}

const std::byte* CudaBackend::on_host(const TensorSpec& spec, const std::byte* data,
                                      const RunOptions& options,
                                      std::vector<std::byte>& copy) const {
  if (gpu::is_capturing(options.stream)) return nullptr;
  std::array<int64_t, 2> reach = {0, size_of(spec.dtype)};
  for (int axis = 0; axis < spec.rank(); ++axis)
    reach[spec.byte_strides[axis] > 0 ? 1 : 0] += (spec.shape[axis] - 1) * spec.byte_strides[axis];
  copy.resize(reach[1] - reach[0]);
  gpu::download(copy.data(), data + reach[0], reach[1] - reach[0], options.stream);
  return copy.data() - reach[0];
}

void CudaBackend::refuse_method(std::string_view name) const {
  fail<ValueError>(op_, "the method ", name, " cannot serve a CUDA device; use auto or brute");
}

void CudaBackend::require_method(SumMethod method) const {
  if (method == SumMethod::kTree) refuse_method("tree");
  if (method == SumMethod::kGrid) refuse_method("grid");
}

void CudaBackend::require_method(SearchMethod method) const {
  if (method == SearchMethod::kTree) refuse_method("tree");
  if (method == SearchMethod::kScreen) refuse_method("screen");
}

void CudaBackend::run(const PlanState& plan, const RunArgs& args) const {
  const gpu::DeviceScope scope(op_, device_.index, gpu::DeviceScope::Use::kQueuesOnly);
  // Memory that a graph allocates does not exist until the graph runs.
  const bool captured = gpu::is_capturing(args.options.stream);
  const auto is_held = [&](const void* data) {
    return captured || gpu::holds(device_.index, data);
  };
  check_device_pointers(plan, args.inputs, plan.inputs, plan.origin->inputs, is_held);
  check_device_pointers(plan, args.outputs, plan.outputs, plan.origin->outputs, is_held);
  if (args.workspace != nullptr && !is_held(args.workspace))
    fail<ValueError>(op_, "the workspace is not on ", device_);
  try {
    plan.executable->run(args);
  } catch (const DeviceError& error) {
    fail<DeviceError>(op_, error.what());
  }
}

}  // namespace lanefold::detail::cuda
