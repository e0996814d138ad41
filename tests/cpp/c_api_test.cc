#include "lanefold/c_api.h"

#include <set>
#include <thread>

#include "formula_support.h"

namespace lanefold::test {
namespace {

constexpr DLDataType kSingle = {kDLFloat, 32, 1};

DLTensor dl_tensor(const Tensor& tensor, DLDataType dtype = kSingle) {
  auto* const shape = const_cast<int64_t*>(tensor.spec.shape.begin());
  return {tensor.data, {kDLCPU, 0}, tensor.spec.rank(), dtype, shape, nullptr, 0};
}

lf_attribute integer(const char* name, int64_t value) {
  return {name, LF_INTEGER, value, 0, nullptr, 0};
}
lf_attribute real(const char* name, double value) { return {name, LF_REAL, 0, value, nullptr, 0}; }
lf_attribute none(const char* name) { return {name, LF_NONE, 0, 0, nullptr, 0}; }
lf_attribute integers(const char* name, const int64_t* values, size_t count) {
  return {name, LF_INTEGERS, 0, 0, values, count};
}

// The arguments of one call, which a test may spoil before it plans or runs.
struct CCall {
  CCall(const char* name, std::vector<DLTensor> tensors, std::vector<lf_attribute> values = {})
      : op(name), inputs(std::move(tensors)), attributes(std::move(values)) {}
  CCall(const CCall&) = delete;
  CCall& operator=(const CCall&) = delete;
  ~CCall() { lf_plan_destroy(plan); }

  const lf_operands* operands() {
    pointers.clear();
    for (const DLTensor& input : inputs) pointers.push_back(&input);
    for (const DLTensor& output : outputs) pointers.push_back(&output);
    lists = {pointers.data(), inputs.size(), pointers.data() + inputs.size(), outputs.size()};
    return &lists;
  }
  lf_status create() {
    lf_plan_destroy(plan);
    return lf_plan_create(op, operands(), attributes.data(), attributes.size(), &plan);
  }
  /// Plans, and allocates what the plan asks for.
  void prepare(DType dtype = DType::kFloat32) {
    ASSERT_EQ(create(), LF_OK) << lf_last_error();
    for (DLTensor output; lf_plan_output(plan, outputs.size(), &output) == LF_OK;) {
      EXPECT_EQ(output.data, nullptr);
      // Indices, the flags of dbscan, and the inertia of kmeans.
      const DType own = output.dtype.code == kDLInt                                ? DType::kInt64
                        : output.dtype.code == 6 /* kDLBool */                     ? DType::kBool
                        : output.dtype.code == kDLFloat && output.dtype.bits == 64 ? DType::kFloat64
                                                                                   : dtype;
      output.data = results.emplace_back(own, Dims(std::span(output.shape, output.ndim))).data;
      outputs.push_back(output);
    }
    size_t bytes = 0;
    ASSERT_EQ(lf_plan_workspace_size(plan, &bytes), LF_OK);
    workspace.resize(bytes);
  }
  lf_status run() {
    return lf_plan_run(plan, operands(), workspace.data(), workspace.size(), nullptr);
  }

  const char* op;
  std::vector<DLTensor> inputs;
  std::vector<lf_attribute> attributes;
  std::vector<DLTensor> outputs;
  std::vector<Tensor> results;
  std::vector<std::byte> workspace;
  lf_plan* plan = nullptr;
  std::vector<const DLTensor*> pointers;
  lf_operands lists{};
};

testing::AssertionResult refused(lf_status status, lf_status expected, std::string_view words) {
  if (status == expected && std::string_view(lf_last_error()).find(words) != std::string_view::npos)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "status " << status << ": " << lf_last_error();
}

class CApi : public testing::Test {
 protected:
  const Inputs in{{{2, 70, 3}, {50, 3}}};
  const DLTensor x1 = dl_tensor(in.x1);
  const DLTensor x2 = dl_tensor(in.x2);
  const DLTensor grad = dl_tensor(in.grad);
};

TEST_F(CApi, EveryOperatorEqualsItsCppCall) {
  std::set<std::string> seen;
  const auto check = [&](CCall call, Items<OptionalInput> inputs, Items<Attribute> attributes) {
    seen.insert(call.op);
    call.prepare();
    ASSERT_EQ(call.run(), LF_OK) << lf_last_error();
    auto expected = find_operator(call.op)(inputs, attributes);
    while (!expected.back()) expected.pop_back();
    ASSERT_EQ(call.results.size(), expected.size());
    for (size_t k = 0; k < expected.size(); ++k)
      EXPECT_TRUE(same_bits(call.results[k], expected[k].value())) << call.op;
  };
  const Inputs other({in.x1.spec.shape, {1, 3}}, 2);
  const int64_t axes[] = {0, -1};
  check({"cdist", {x1, x2}, {real("p", 1.5), integer("root", 0)}}, {in.x1, in.x2},
        {{"p", 1.5}, {"root", false}});
  check({"cdist_backward", {grad, x1, x2}, {integer("p", 3)}}, {in.grad, in.x1, in.x2}, {{"p", 3}});
  check({"hypot", {x1, dl_tensor(other.x2)}}, {in.x1, other.x2}, {});
  check({"abs", {x1}}, {in.x1}, {});
  check({"neg", {x1}}, {in.x1}, {});
  check({"cross", {x1, dl_tensor(other.x1)}, {none("axis")}}, {in.x1, other.x1}, {});
  check({"sum", {x1}}, {in.x1}, {});
  check({"sum", {x1}, {integers("axis", axes, 2), integer("keepdims", 1)}}, {in.x1},
        {{"axis", Dims{0, 2}}, {"keepdims", true}});
  check({"vector_norm", {x1}, {real("p", kInf), integer("axis", 1)}}, {in.x1},
        {{"p", kInf}, {"axis", 1}});
  const Tensor pairs = ops::pdist()({in.x2})[0].value();
  check({"pdist", {x2}}, {in.x2}, {});
  check({"pdist_backward", {dl_tensor(pairs), x2}}, {pairs, in.x2}, {});
  const auto nearest = ops::knn()({in.x1, in.x2}, {{"k", 4}});
  const DLTensor index = dl_tensor(nearest[1].value(), {kDLInt, 64, 1});
  check({"knn", {x1, x2}, {integer("k", 4)}}, {in.x1, in.x2}, {{"k", 4}});
  check({"knn_backward", {dl_tensor(nearest[0].value()), x1, x2, index}},
        {nearest[0].value(), in.x1, in.x2, nearest[1].value()}, {});
  check({"nearest", {x1, x2}, {integer("k", 4), integer("method", LF_TREE)}}, {in.x1, in.x2},
        {{"k", 4}});
  check({"count_within", {x1, x2}, {real("r", 0.5)}}, {in.x1, in.x2}, {{"r", 0.5}});
  check({"radius_starts", {x1, x2}, {real("r", 0.5)}}, {in.x1, in.x2}, {{"r", 0.5}});
  const NeighbourRows within = radius(in.x1, in.x2, 0.5);
  check({"radius_backward",
         {dl_tensor(within.dist), x1, x2, dl_tensor(within.index, {kDLInt, 64, 1}),
          dl_tensor(within.starts, {kDLInt, 64, 1})}},
        {within.dist, in.x1, in.x2, within.index, within.starts}, {});
  seen.insert("radius");  // Its inputs have gaps, which only the fuzzer's calls can hold.
  check({"farthest_points", {x1}, {integer("k", 9), integer("start", 2)}}, {in.x1},
        {{"k", 9}, {"start", 2}});
  const Tensor offsets(DType::kInt64, {3});
  std::ranges::copy(std::array{0, 20, 50}, static_cast<int64_t*>(offsets.data));
  check({"farthest_points_packed",
         {x2, dl_tensor(offsets, {kDLInt, 64, 1})},
         {integer("k", 9), integer("total", 18)}},
        {in.x2, offsets}, {{"k", 9}, {"total", 18}});
  check({"pairs", {x2}, {real("r", 0.5), integer("capacity", 99), integer("needs_d", 0)}}, {in.x2},
        {{"r", 0.5}, {"capacity", 99}, {"needs_d", false}});
  check({"spanning_tree", {x2}, {integer("min_samples", 3)}}, {in.x2}, {{"min_samples", 3}});
  check({"dbscan", {x2}, {real("r", 0.5)}}, {in.x2}, {{"r", 0.5}});
  check({"kmeans", {x2, dl_tensor(other.x2)}}, {in.x2, other.x2}, {});
  const Tensor rows = ops::softmin()({in.x1, in.x2})[0].value();
  check({"softmin", {x1, x2}, {real("temperature", 0.5)}}, {in.x1, in.x2}, {{"temperature", 0.5}});
  check({"kernel_matmul", {x1, x2, x2}, {integer("kernel", 2), real("lengthscale", 9)}},
        {in.x1, in.x2, in.x2}, {{"kernel", 2}, {"lengthscale", 9.0}});
  check({"softmin_backward", {dl_tensor(rows), x1, x2}}, {rows, in.x1, in.x2}, {});
  lf_attribute metric{};
  ASSERT_EQ(lf_metric_attribute("chebyshev", &metric), LF_OK);
  check({"cdist", {x1, x2}, {metric}}, {in.x1, in.x2}, {{"p", kInf}});
  size_t count = 0;
  for (; const char* const name = lf_operator_name(count); ++count) {
    if (seen.contains(name)) continue;
    // One that is not listed above must take like tensors, as an elementwise one does.
    const size_t inputs = find_operator(name).schema().inputs.size();
    check({name, std::vector(inputs, x1)}, std::vector<OptionalInput>(inputs, in.x1), {});
  }
  EXPECT_EQ(count, operators().size());
  EXPECT_EQ(lf_version(), version());
}

TEST_F(CApi, Complex32) {
  const Tensor z =
      tensor_of(std::vector(301, Complex32{nearest<Float16>(600), nearest<Float16>(-800)}));
  CCall abs("abs", {dl_tensor(z, {kDLComplex, 32, 1})});
  abs.prepare(DType::kFloat16);
  EXPECT_EQ(abs.outputs[0].dtype.code, kDLFloat);
  EXPECT_EQ(abs.outputs[0].dtype.bits, 16);
  ASSERT_EQ(abs.run(), LF_OK);
  EXPECT_TRUE(same_bits(abs.results[0], tensor_of(std::vector(301, nearest<Float16>(1000)))));
  CCall neg("neg", abs.inputs);
  neg.prepare(DType::kComplex32);
  ASSERT_EQ(neg.run(), LF_OK);
  EXPECT_EQ(at<Complex32>(neg.results[0], 300).real.bits, nearest<Float16>(-600).bits);
  EXPECT_EQ(at<Complex32>(neg.results[0], 300).imag.bits, nearest<Float16>(800).bits);
}

TEST_F(CApi, FollowsStridesAndOffsets) {
  float from[] = {1, 2, 3};
  float to[6] = {};
  int64_t length = 3;
  int64_t backwards = -1;
  int64_t apart = 2;
  CCall call("neg", {{from, {kDLCPU, 0}, 1, kSingle, &length, &backwards, 2 * sizeof(float)}});
  call.outputs = {{to, {kDLCPU, 0}, 1, kSingle, &length, &apart, sizeof(float)}};
  call.prepare();
  ASSERT_EQ(call.run(), LF_OK);
  EXPECT_TRUE(std::ranges::equal(to, std::vector<float>{0, -3, 0, -2, 0, -1}));
}

TEST_F(CApi, LeavesOutAnOutputThatIsNotNeeded) {
  CCall call("cdist_backward", {grad, x1, x2}, {integer("needs_x1", 0)});
  call.prepare();
  DLTensor output;
  EXPECT_TRUE(refused(lf_plan_output(call.plan, 0, &output), LF_VALUE_ERROR, "does not compute"));
  const Tensor result(DType::kFloat32, in.x2.spec.shape);
  call.outputs = {x1, dl_tensor(result)};
  EXPECT_TRUE(refused(call.run(), LF_VALUE_ERROR, "grad_x1 was given"));
  call.pointers[3] = nullptr;
  ASSERT_EQ(
      lf_plan_run(call.plan, &call.lists, call.workspace.data(), call.workspace.size(), nullptr),
      LF_OK);
  EXPECT_TRUE(
      same_bits(result, cdist_backward(in.grad, in.x1, in.x2, {.needs_x1 = false}).x2.value()));
}

TEST_F(CApi, APlanUsesAnIndexWithoutItsData) {
  const Inputs cloud({{50, 3}, {5000, 3}});
  const DLTensor points = dl_tensor(cloud.x2);
  lf_index* index = nullptr;
  ASSERT_EQ(lf_index_create(&points, nullptr, 0, &index), LF_OK);
  const std::vector attributes = {integer("k", 2), integer("method", LF_TREE)};
  CCall plain("nearest", {dl_tensor(cloud.x1), points}, attributes);
  CCall indexed("nearest", plain.inputs, attributes);
  ASSERT_EQ(lf_index_operands(index, &indexed.inputs[1], &indexed.attributes.emplace_back()),
            LF_OK);
  void* const own = std::exchange(indexed.inputs[1].data, nullptr);
  plain.prepare();
  indexed.prepare();
  EXPECT_LT(indexed.workspace.size() + (sizeof(float) * 5000 * 3), plain.workspace.size());
  indexed.inputs[1].data = points.data;
  EXPECT_TRUE(refused(indexed.run(), LF_VALUE_ERROR, "that index's own points"));
  indexed.inputs[1].data = own;
  ASSERT_EQ(indexed.run(), LF_OK);
  ASSERT_EQ(plain.run(), LF_OK);
  EXPECT_TRUE(same_bits(indexed.results[0], plain.results[0]));
  lf_index_destroy(index);
}

TEST_F(CApi, RefusesNullPointers) {
  const auto null = [](lf_status status) { return refused(status, LF_VALUE_ERROR, "null"); };
  CCall call("cdist", {x1, x2});
  call.prepare();
  lf_plan* plan = call.plan;
  const lf_operands hollow = {nullptr, 2, nullptr, 0};
  EXPECT_TRUE(null(lf_plan_create(nullptr, call.operands(), nullptr, 0, &plan)));
  EXPECT_EQ(plan, nullptr);
  EXPECT_TRUE(null(lf_plan_create("cdist", nullptr, nullptr, 0, &plan)));
  EXPECT_TRUE(null(lf_plan_create("cdist", &hollow, nullptr, 0, &plan)));
  EXPECT_TRUE(null(lf_plan_create("cdist", call.operands(), nullptr, 1, &plan)));
  EXPECT_TRUE(null(lf_plan_create("cdist", call.operands(), nullptr, 0, nullptr)));
  EXPECT_TRUE(null(CCall("sum", {x1}, {integer(nullptr, 1)}).create()));
  EXPECT_TRUE(null(CCall("sum", {x1}, {integers("axis", nullptr, 1)}).create()));
  DLTensor output;
  size_t bytes = 0;
  EXPECT_TRUE(null(lf_plan_output(nullptr, 0, &output)));
  EXPECT_TRUE(null(lf_plan_output(call.plan, 0, nullptr)));
  EXPECT_TRUE(null(lf_plan_workspace_size(nullptr, &bytes)));
  EXPECT_TRUE(null(lf_plan_workspace_size(call.plan, nullptr)));
  EXPECT_TRUE(null(lf_plan_run(nullptr, call.operands(), nullptr, 0, nullptr)));
  EXPECT_TRUE(null(lf_plan_run(call.plan, nullptr, nullptr, 0, nullptr)));
  EXPECT_TRUE(null(lf_plan_run(call.plan, &hollow, nullptr, 0, nullptr)));
  call.outputs[0].data = nullptr;
  EXPECT_TRUE(null(call.run()));
  call.outputs[0].data = call.results[0].data;
  call.inputs[1].data = nullptr;
  EXPECT_TRUE(null(call.run()));
  call.inputs[1].byte_offset = 64;
  EXPECT_TRUE(null(call.run()));
  call.inputs[1].shape = nullptr;
  EXPECT_TRUE(null(call.run()));
  lf_plan_destroy(nullptr);
}

TEST_F(CApi, RefusesAShortWorkspaceBeforeWriting) {
  CCall call("cdist", {x1, x2});
  call.prepare();
  ASSERT_FALSE(call.workspace.empty());
  std::ranges::fill(call.results[0].values<float>(), -1);
  EXPECT_TRUE(
      refused(lf_plan_run(call.plan, call.operands(), nullptr, call.workspace.size(), nullptr),
              LF_VALUE_ERROR, "workspace"));
  call.workspace.pop_back();
  EXPECT_TRUE(refused(call.run(), LF_VALUE_ERROR, "workspace"));
  EXPECT_EQ(std::ranges::max(call.results[0].values<float>()), -1);
}

TEST_F(CApi, RefusesTensorsThatDifferFromThePlan) {
  CCall call("cdist", {x1, x2});
  call.prepare();
  const auto with_x2 = [&](auto change) {
    change(call.inputs[1] = x2);
    return call.run();
  };
  int64_t columns[] = {1, 50};
  int64_t rows[] = {3, 1};
  EXPECT_EQ(with_x2([&](DLTensor& x) { x.strides = rows; }), LF_OK);
  EXPECT_TRUE(refused(with_x2([&](DLTensor& x) { x.strides = columns; }), LF_VALUE_ERROR,
                      "x2 was planned"));
  EXPECT_TRUE(refused(with_x2([&](DLTensor& x) { x = x1; }), LF_VALUE_ERROR, "(2, 70, 3)"));
  EXPECT_TRUE(refused(with_x2([](DLTensor& x) { x.dtype.bits = 16; }), LF_TYPE_ERROR, "float16"));
  EXPECT_TRUE(refused(with_x2([](DLTensor& x) { x.device.device_type = kDLCUDA; }), LF_TYPE_ERROR,
                      "cuda:0"));
  EXPECT_TRUE(refused(with_x2([&](DLTensor& x) { x.data = call.results[0].data; }), LF_VALUE_ERROR,
                      "overlap"));
  call.outputs.clear();
  EXPECT_TRUE(refused(call.run(), LF_VALUE_ERROR, "out is missing"));
}

TEST_F(CApi, RefusesBadCalls) {
  const auto abs_of = [&](auto change) {
    DLTensor x = x2;
    change(x);
    return CCall("abs", {x}).create();
  };
  int64_t huge[17] = {int64_t{1} << 40, int64_t{1} << 40};
  EXPECT_TRUE(refused(abs_of([](DLTensor& x) { x.ndim = -1; }), LF_VALUE_ERROR, "dimensions"));
  EXPECT_TRUE(refused(abs_of([](DLTensor& x) { x.ndim = 17; }), LF_VALUE_ERROR, "dimensions"));
  EXPECT_TRUE(
      refused(abs_of([](DLTensor& x) { x.dtype.lanes = 4; }), LF_TYPE_ERROR, "unknown dtype"));
  EXPECT_TRUE(refused(abs_of([](DLTensor& x) { x.device.device_type = kDLMetal; }), LF_TYPE_ERROR,
                      "device"));
  EXPECT_TRUE(refused(abs_of([&](DLTensor& x) { x.shape = huge; }), LF_MEMORY_ERROR, "too large"));
  EXPECT_TRUE(refused(CCall("cosine", {x1}).create(), LF_VALUE_ERROR, "no operator 'cosine'"));
  EXPECT_TRUE(refused(CCall("abs", {x1, x2}).create(), LF_VALUE_ERROR, "got 2"));
  EXPECT_TRUE(refused(CCall("cdist", {x1}).create(), LF_VALUE_ERROR, "x2 is missing"));
  EXPECT_TRUE(
      refused(CCall("cdist", {x1, x2}, {real("p", -2)}).create(), LF_VALUE_ERROR, "p must"));
  EXPECT_TRUE(refused(CCall("cdist", {x1, x2}, {none("p")}).create(), LF_TYPE_ERROR, "p must"));
  EXPECT_TRUE(refused(CCall("sum", {x1}, {integers("axis", huge, 17)}).create(), LF_VALUE_ERROR,
                      "more than 16"));
  EXPECT_TRUE(refused(CCall("sum", {x1}, {{"axis", 9, 0, 0, nullptr, 0}}).create(), LF_VALUE_ERROR,
                      "unknown kind"));
  lf_attribute metric{"metric", LF_METRIC, 1000, 0, nullptr, 0};
  EXPECT_TRUE(
      refused(CCall("cdist", {x1, x2}, {metric}).create(), LF_VALUE_ERROR, "not filled in"));
  EXPECT_TRUE(refused(lf_metric_attribute("near", &metric), LF_VALUE_ERROR, "cityblock"));
  EXPECT_TRUE(refused(lf_metric_attribute(nullptr, &metric), LF_VALUE_ERROR, "name is null"));
  EXPECT_TRUE(refused(lf_set_num_threads(0), LF_VALUE_ERROR, "got 0"));
}

TEST_F(CApi, EachThreadKeepsItsOwnMessage) {
  ASSERT_EQ(CCall("first", {x1}).create(), LF_VALUE_ERROR);
  std::thread([&] {
    EXPECT_STREQ(lf_last_error(), "");
    EXPECT_TRUE(refused(CCall("second", {x1}).create(), LF_VALUE_ERROR, "'second'"));
  }).join();
  EXPECT_TRUE(refused(CCall("abs", {x1}).create(), LF_OK, "'first'"));
}

}  // namespace
}  // namespace lanefold::test
