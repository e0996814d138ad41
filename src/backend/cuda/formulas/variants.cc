// Hands formulas that are made at run time to the schedules, in the form of compiled ones.
#include <tuple>

#include "backend/cuda/backend.h"
#include "backend/cuda/formulas/source.h"
#include "core/cache.h"
#include "core/message.h"

namespace lanefold::detail::cuda {
namespace {

// `lazy` are the two objects that the kernels' contexts point to.
template <class Kind>
Kind variant_of(const graph::Kernel& kernel, DType dtype, const auto& kernels,
                const auto&... lazy) {
  const auto made = std::make_shared<decltype(std::tuple(kernels, lazy...))>(kernels, lazy...);
  Kind variant{operands_of(kernel, dtype), nullptr, &std::get<0>(*made)};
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
  const auto dense = form("Dense");
  const auto strided = form("Strided");
  const MapKernels kernels{dense->kernel(), strided->kernel(), 16 / size_of(dtype)};
  return variant_of<MapVariant>(kernel, dtype, kernels, dense, strided);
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
  const auto fold = pass("FromInputs");
  const auto merge = pass("FromPartials");
  const ReduceKernels kernels{fold->kernel(model.fold.shared_bytes),
                              merge->kernel(model.merge.shared_bytes), model.states};
  return variant_of<ReduceVariant>(kernel, dtype, kernels, fold, merge);
}

}  // namespace lanefold::detail::cuda
