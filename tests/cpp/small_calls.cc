#include "small_calls.h"

#include <algorithm>
#include <array>
#include <memory>
#include <new>

#include "lanefold/c_api.h"
#include "lanefold/lanefold.h"

namespace lanefold::test {
namespace {

constexpr float kPoints[] = {0, 0, 3, 4, 6, 8};
constexpr float kOnes[] = {1, 1, 1, 1, 1, 1, 1, 1, 1};
constexpr int64_t kNearest[] = {1, 0, 1};

ConstView points() { return {kPoints, {3, 2}}; }
ConstView ones(const Dims& shape) { return {kOnes, shape}; }

bool holds(const Tensor& tensor, std::initializer_list<float> values) {
  return std::ranges::equal(tensor.values<float>(), values);
}

bool overlapping_output() {
  std::array<float, 4> line = {1, 2, 3, 4};
  try {
    ops::neg().into({View(&line[1], {3})}, {ConstView(line.data(), {3})});
  } catch (...) {
    if (line != std::array<float, 4>{1, 2, 3, 4}) return false;
    throw;
  }
  return line == std::array<float, 4>{1, -1, -2, -3};
}

bool planning() {
  const Plan plan = ops::cdist_backward().plan({ones({3, 3}).spec, points().spec, points().spec},
                                               {}, {}, {.target = CpuTarget::kBaseline});
  return plan.summary().kernel == "cdist_backward/l2/float32/baseline";
}

bool refusal() {
  try {
    cdist(points(), ones({2, 3}));
  } catch (const ValueError& error) {
    return std::string_view(error.what()) ==
           "cdist: x1 and x2 need the same last dimension, got (3, 2) and (2, 3)";
  }
  return false;
}

bool c_api() {
  int64_t shape[] = {3, 2};
  const DLTensor x = {
      const_cast<float*>(kPoints), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, nullptr, 0};
  std::array<float, 3> distances{};
  const DLTensor out = {distances.data(), {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, shape, nullptr, 0};
  const DLTensor* tensors[] = {&x, &out};
  const lf_operands operands = {&tensors[0], 1, &tensors[1], 1};
  const lf_attribute manhattan = {"p", LF_REAL, 0, 1, nullptr, 0};
  lf_plan* plan = nullptr;
  lf_status status = lf_plan_create("pdist", &operands, &manhattan, 1, &plan);
  if ((status == LF_OK) != (plan != nullptr)) return false;
  const std::unique_ptr<lf_plan, void (*)(lf_plan*)> owner(plan, lf_plan_destroy);
  if (size_t bytes = 0; status == LF_OK && lf_plan_workspace_size(plan, &bytes) == LF_OK) {
    std::vector<std::byte> workspace(bytes);
    const lf_progress go_on = [](void*, int64_t, int64_t) { return 1; };
    status = lf_plan_run_with_progress(plan, &operands, workspace.data(), bytes, nullptr, go_on,
                                       nullptr);
  }
  if (status == LF_MEMORY_ERROR && distances == std::array<float, 3>{} &&
      std::string_view(lf_last_error()) == "out of memory")
    throw std::bad_alloc();
  return status == LF_OK && distances == std::array<float, 3>{7, 14, 7};
}

constexpr SmallCall kSmallCalls[] = {
    {"cdist", [] { return holds(cdist(points(), points()), {0, 5, 10, 5, 0, 5, 10, 5, 0}); }},
    {"cdist_backward",
     [] {
       return holds(cdist_backward(ones({3, 3}), points(), points(), {.p = 1}).x1.value(),
                    {-2, -2, 0, 0, 2, 2});
     }},
    {"pdist", [] { return holds(pdist(points()), {5, 10, 5}); }},
    {"pdist_backward",
     [] { return holds(pdist_backward(ones({3}), points(), {.p = 1}), {-2, -2, 0, 0, 2, 2}); }},
    {"knn", [] { return holds(knn(points(), points(), 2).dist, {0, 5, 0, 5, 0, 5}); }},
    {"knn_backward",
     [] {
       const ConstView index(kNearest, {3, 1});
       return holds(knn_backward(ones({3, 1}), points(), points(), index, {.p = 1}).x2.value(),
                    {-1, -1, 0, 0, 0, 0});
     }},
    {"nearest",
     [] {
       return holds(Index(points(), {.method = SearchMethod::kTree}).knn(points(), 2).dist,
                    {0, 5, 0, 5, 0, 5});
     }},
    {"count_within", [] { return count_within(points(), points(), 5).values<int64_t>()[1] == 3; }},
    {"radius_starts",
     [] { return radius(points(), points(), 5).starts.values<int64_t>()[3] == 7; }},
    {"radius",
     [] {
       return holds(radius(points(), points(), 1, {.method = SearchMethod::kScreen}).dist,
                    {0, 0, 0});
     }},
    {"radius_backward",
     [] {
       constexpr int64_t kStarts[] = {0, 1, 2, 3};
       const PairGradients found =
           radius_backward(ones({3}), points(), points(), ConstView(kNearest, {3}),
                           ConstView(kStarts, {4}), {.p = 1});
       return holds(found.x2.value(), {-1, -1, 0, 0, 0, 0});
     }},
    {"pairs",
     [] {
       constexpr double kSides[] = {20, 20};
       return holds(pairs(points(), 5, "d", {.cell = ConstView(kSides, {2})}).distances.value(),
                    {5, 5, 5, 5});
     }},
    {"farthest_points",
     [] {
       return holds(farthest_points(points(), 3, {.method = SearchMethod::kTree}).dist,
                    {INFINITY, 10, 5});
     }},
    {"farthest_points_packed",
     [] {
       constexpr int64_t kOffsets[] = {0, 1, 3};
       return holds(farthest_points(points(), 2,
                                    {.offsets = ConstView(kOffsets, {3}),
                                     .sample_offsets = ConstView(kOffsets, {3})})
                        .dist,
                    {INFINITY, INFINITY, 5});
     }},
    {"spanning_tree",
     [] { return holds(spanning_tree(points(), {.method = SearchMethod::kTree}).dist, {5, 5}); }},
    {"dbscan",
     [] {
       return std::ranges::equal(dbscan(points(), 5, {.min_samples = 3}).is_core.values<bool>(),
                                 std::array{false, true, false});
     }},
    {"kmeans", [] { return holds(kmeans(points(), ones({1, 2})).centres, {3, 4}); }},
    {"softmin",
     [] { return holds(softmin(points(), points(), {.temperature = 1e-3}), {0, 0, 0}); }},
    {"softmin_backward",
     [] {
       const SoftminOptions cold{.temperature = 1e-3, .bias = ones({3})};
       return holds(softmin_backward(ones({3}), points(), points(), cold).bias.value(),
                    {-1, -1, -1});
     }},
    {"kernel_matmul",
     [] {
       return holds(kernel_matmul(points(), points(), ones({3}), {.lengthscale = 0.01}), {1, 1, 1});
     }},
    {"hypot",
     [] { return holds(hypot(ConstView(&kPoints[2], {1}), ConstView(&kPoints[3], {1})), {5}); }},
    {"abs", [] { return holds(abs(points()), {0, 0, 3, 4, 6, 8}); }},
    {"neg", [] { return holds(neg(points()), {0, 0, -3, -4, -6, -8}); }},
    {"cross", [] { return holds(cross(ConstView(kPoints, {3}), ones({3})), {-3, 3, 0}); }},
    {"sum", [] { return holds(sum(points()), {21}); }},
    {"vector_norm", [] { return holds(vector_norm(ones({9})), {3}); }},
    {"overlapping output", overlapping_output},
    {"planning", planning},
    {"refusal", refusal},
    {"C API", c_api}};

}  // namespace

std::span<const SmallCall> small_calls() { return kSmallCalls; }

const SmallCall& small_call(std::string_view name) {
  for (const SmallCall& call : kSmallCalls) {
    if (call.name == name) return call;
  }
  throw std::out_of_range("there is no small call of " + std::string(name));
}

}  // namespace lanefold::test
