#include "backend/cuda/runtime/nvrtc.h"

#include <gtest/gtest.h>

namespace lanefold::test {
namespace {

constexpr const char* kSource = "extern \"C\" __global__ void one(float* x) { *x = sinf(*x); }";

TEST(Nvrtc, ACardThatItKnowsGetsMachineCode) {
  EXPECT_EQ(detail::gpu::compile(kSource, 90).substr(1, 3), "ELF");
}

TEST(Nvrtc, ALaterCardGetsPtx) {
  EXPECT_NE(detail::gpu::compile(kSource, 990).find(".entry one"), std::string::npos);
}

}  // namespace
}  // namespace lanefold::test
