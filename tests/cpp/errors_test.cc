// Bad arguments to the C++ calls: the exception, its message, and outputs left alone.
#include "support.h"

namespace lanefold::test {
namespace {

class Errors : public testing::Test {
 protected:
  void TearDown() override { EXPECT_TRUE(untouched(results_)); }

  template <class Kind>
  std::string forward(Items<OptionalInput> inputs, Items<Attribute> attributes = {}) const {
    return message_of<Kind>([&] { ops::cdist().into({results_.dist}, inputs, attributes); });
  }
  template <class Kind>
  std::string forward_into(const View& out) const {
    return message_of<Kind>([&] { ops::cdist().into({out}, {x1_, x2_}); });
  }
  template <class Kind>
  std::string backward(Items<OptionalInput> inputs, Items<Attribute> attributes = {}) const {
    return message_of<Kind>([&] {
      ops::cdist_backward().into({results_.grad_x1, results_.grad_x2}, inputs, attributes);
    });
  }

  const Problem problem_{{4, 3}, {5, 3}};
  const Inputs inputs_{problem_};
  const Results results_{problem_};
  const Tensor& x1_ = inputs_.x1;
  const Tensor& x2_ = inputs_.x2;
  const Tensor& grad_ = inputs_.grad;
  float* const data_ = x1_.values<float>().data();
};

TEST_F(Errors, MixedDtypes) {
  EXPECT_EQ(forward<TypeError>({x1_, Tensor(DType::kFloat64, {5, 3})}),
            "cdist: x1 and x2 need the same dtype, got float32 and float64");
  EXPECT_EQ(backward<TypeError>({grad_, x1_, x2_, Tensor(DType::kFloat16, {4, 5})}),
            "cdist_backward: grad and dist need the same dtype, got float32 and float16");
}

TEST_F(Errors, Integers) {
  EXPECT_EQ(forward<TypeError>({Tensor(DType::kInt32, {4, 3}), Tensor(DType::kInt32, {5, 3})}),
            "cdist: x1 must be float16, bfloat16, float32 or float64, got int32");
}

TEST_F(Errors, Shapes) {
  EXPECT_EQ(forward<ValueError>({x1_, ConstView(data_, {5, 2})}),
            "cdist: x1 and x2 need the same last dimension, got (4, 3) and (5, 2)");
  EXPECT_EQ(forward<ValueError>({ConstView(data_, {-4, 3}), x2_}),
            "cdist: the sizes of x1 must be 0 or more, got (-4, 3)");
  EXPECT_EQ(backward<ValueError>({x1_, x1_, x2_}),
            "cdist_backward: grad must have the result's shape (4, 5), got (4, 3)");
  EXPECT_EQ(message_of<ValueError>([] { return Dims(std::vector<int64_t>(17, 1)); }),
            "a tensor has at most 16 dimensions, got 17");
}

TEST_F(Errors, Strides) {
  EXPECT_EQ(forward<ValueError>({ConstView(data_, {4, 3}, {1}), x2_}),
            "cdist: x1 needs one stride for each axis of (4, 3), got 1");
  for (const int64_t stride : {INT64_MAX, INT64_MIN, int64_t{1} << 58}) {
    EXPECT_TRUE(forward<ValueError>({ConstView(data_, {4, 3}, {stride, 1}), x2_})
                    .starts_with("cdist: the byte strides of x1 reach past any memory"))
        << stride;
  }
}

TEST_F(Errors, InputLists) {
  EXPECT_EQ(forward<ValueError>({x1_}), "cdist: the input x2 is missing");
  EXPECT_EQ(forward<ValueError>({x1_, x2_, x2_}), "cdist: expected 2 inputs, got 3");
  EXPECT_EQ(forward<ValueError>({x1_, ConstView(nullptr, x2_.spec)}),
            "cdist: x2 has shape (5, 3) but its data is null");
}

TEST_F(Errors, Attributes) {
  EXPECT_EQ(forward<ValueError>({x1_, x2_}, {{"p", -1.0}}), "cdist: p must be 0 or more, got -1");
  EXPECT_EQ(forward<ValueError>({x1_, x2_}, {{"q", 1.0}}), "cdist: there is no attribute 'q'");
  EXPECT_EQ(forward<TypeError>({x1_, x2_}, {{"p", true}}),
            "cdist: p must be a real number, got a bool");
  EXPECT_EQ(forward<TypeError>({x1_, x2_}, {{"root", 0.5}}),
            "cdist: root must be true or false, got a real number");
}

TEST_F(Errors, Outputs) {
  float* const out = results_.dist.values<float>().data();
  EXPECT_EQ(forward_into<ValueError>({out, {5, 4}}),
            "cdist: out must have shape (4, 5), got (5, 4)");
  EXPECT_EQ(forward_into<TypeError>({out, TensorSpec(DType::kFloat16, {4, 5})}),
            "cdist: out must be float32, got float16");
  EXPECT_EQ(forward_into<ValueError>({out, {4, 5}, {4, 1}}),
            "cdist: out must not overlap itself, got shape (4, 5) with byte strides (16, 4)");
  EXPECT_EQ(backward<ValueError>({grad_, x1_, x2_}, {{"needs_x2", false}}),
            "cdist_backward: grad_x2 was given, but this call does not compute it");
  EXPECT_EQ(message_of<ValueError>(
                [&] { ops::cdist_backward().into({results_.grad_x1}, {grad_, x1_, x2_}); }),
            "cdist_backward: the output grad_x2 is missing");
}

TEST_F(Errors, ResultsTooLarge) {
  const auto message = [&](int64_t rows) {
    const ConstView many(data_, {rows, 3}, {0, 1});
    return message_of<MemoryError>([&] { cdist(many, many); });
  };
  EXPECT_EQ(message(int64_t{1} << 28),
            "cdist: cannot allocate out of shape (268435456, 268435456)");
  EXPECT_EQ(message(int64_t{1} << 32),
            "cdist: out of shape (4294967296, 4294967296) is too large to address");
}

TEST_F(Errors, TooManyPairsEvenInAnEmptyBatch) {
  const ConstView x(data_, {0, int64_t{1} << 33, 1});
  EXPECT_EQ(message_of<MemoryError>([&] { pdist(x); }),
            "pdist: the pairs of x with shape (0, 8589934592, 1) are too many to count");
}

TEST_F(Errors, ImpossibleMachines) {
  for (const Machine& machine : {Machine{.threads = 0}, {.l1_bytes = 0}, {.l2_bytes = -1}}) {
    EXPECT_EQ(message_of<ValueError>([&] { problem_.forward(machine); }),
              "cdist: the machine needs a known target, and threads and caches of at least 1");
  }
}

TEST_F(Errors, ValuesOfAnotherType) {
  EXPECT_EQ(message_of<TypeError>([&] { x1_.values<double>(); }),
            "Tensor: its values are float32, not float64");
}

TEST_F(Errors, UnknownOperator) {
  EXPECT_EQ(&find_operator("cdist_backward"), &ops::cdist_backward());
  EXPECT_EQ(message_of<ValueError>([] { find_operator("cdits"); }),
            "find_operator: there is no operator 'cdits'");
}

}  // namespace
}  // namespace lanefold::test
