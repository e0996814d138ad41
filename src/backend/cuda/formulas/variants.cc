// Hands formulas that are made at run time to the schedules, in the form of compiled ones.
#include "backend/cuda/backend.h"
#include "backend/cuda/formulas/source.h"
#include "core/cache.h"
#include "core/message.h"

namespace lanefold::detail::cuda {
namespace {

// A schedule's two kernels, and what their contexts point to.
template <class Kernels>
struct Made {
  std::shared_ptr<const LazyKernel> first;
  std::shared_ptr<const LazyKernel> second;
  Kernels kernels = {};
};

template <class Kind, class Kernels>
Kind variant_of(const graph::Kernel& kernel, DType dtype,
                const std::shared_ptr<Made<Kernels>>& made) {
  Kind variant{operands_of(kernel, dtype), nullptr, &made->kernels};
  variant.owner = made;
  variant.evaluator = "nvrtc";
  return variant;
}

}  // namespace

std::shared_ptr<const LazyKernel> CudaBackend::lazy_kernel(const graph::Kernel& kernel,
                                                           DType computed, const std::string& body,
                                                           const std::string& more) const {
  if (is_real_) gpu::require_compiler(op_);
  const std::string key =
      join("cuda", device_.index, computed, kernel.inputs, body, more, graph::key_of(kernel.code));
  return cached<LazyKernel>(key, [&] {
    return std::make_shared<LazyKernel>(
        file_of(define_code("Formula", kernel, computed) + more, body));
  });
}

MapVariant CudaBackend::map_variant(const graph::Kernel& kernel, DType dtype) const {
  const auto form = [&](std::string_view name) {
    return lazy_kernel(kernel, compute_dtype(dtype),
                       join("GeneratedMap<Formula, ", type_name(dtype), ">::", name));
  };
  const auto made =
      std::make_shared<Made<MapKernels>>(Made<MapKernels>{form("Dense"), form("Strided")});
  made->kernels = {made->first->kernel(), made->second->kernel(), dense_elements(size_of(dtype)),
                   kStridedElements};
  return variant_of<MapVariant>(kernel, dtype, made);
}

ReduceVariant CudaBackend::reduce_variant(const graph::Kernel& kernel, const Combiner& combiner,
                                          DType dtype) const {
  const ReduceKernels& model = *combiner.of_values.cuda;
  require(model.fold);
  const std::string whole = join("using Whole = GeneratedReduction<Formula, ", type_name(dtype),
                                 ", reducers::", combiner.name, ">;\n");
  const auto pass = [&](std::string_view source) {
    return lazy_kernel(kernel, compute_dtype(dtype), join("Whole::Pass<Whole::", source, ">"),
                       whole);
  };
  const auto made = std::make_shared<Made<ReduceKernels>>(
      Made<ReduceKernels>{pass("FromInputs"), pass("FromPartials")});
  made->kernels = {made->first->kernel(model.fold.shared_bytes),
                   made->second->kernel(model.merge.shared_bytes), model.states};
  return variant_of<ReduceVariant>(kernel, dtype, made);
}

}  // namespace lanefold::detail::cuda
