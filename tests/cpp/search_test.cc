// Searches on real threads, which the thread sanitizer watches, and the loop that finds medians.
#include <algorithm>
#include <future>
#include <random>

#include "backend/cpu/search/loops.h"
#include "support.h"

namespace lanefold::test {
namespace {

std::vector<int64_t> indices_of(const Tensor& index) {
  return {index.values<int64_t>().begin(), index.values<int64_t>().end()};
}

TEST(Search, EveryMethodAgreesOnAnyNumberOfThreads) {
  for (const Problem& problem : {Problem{{700, 3}, {5000, 3}}, Problem{{20, 40, 2}, {20, 300, 2}},
                                 Problem{{2, 64}, {3000, 64}}}) {
    const Inputs in(problem);
    const Neighbours wanted = knn(in.x1, in.x2, 5, {.method = SearchMethod::kBrute});
    for (const int64_t method : {2, 3}) {
      const Plan plan = ops::nearest().plan({in.x1.spec, in.x2.spec},
                                            {{"k", 5}, {"method", method}}, {}, with_threads(3));
      const Tensor distances(DType::kFloat32, wanted.dist.spec.shape);
      const Tensor indices(DType::kInt64, wanted.dist.spec.shape);
      std::vector<std::byte> workspace(plan.workspace_bytes());
      plan.run({in.x1.data, in.x2.data, nullptr, nullptr, nullptr, nullptr},
               {distances.data, indices.data}, workspace);
      EXPECT_EQ(indices_of(indices), indices_of(wanted.index)) << problem << method;
    }
  }
}

TEST(Search, AKeyOfAnyRankIsThatOfASort) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): tests are seeded.
  for (int target = 0; target <= static_cast<int>(this_machine().target); ++target) {
    const auto select = detail::cpu::rank_loop<float>(static_cast<CpuTarget>(target));
    for (int64_t count = 1; count <= 70; ++count) {
      for (const unsigned kinds : {1, 3, 1000}) {
        std::vector<float> keys(count);
        for (float& key : keys) key = static_cast<float>(random() % kinds) - 1;
        std::vector<float> sorted = keys;
        std::ranges::sort(sorted);
        for (int64_t rank = 0; rank < count; ++rank) {
          const auto [key, ties] = select(std::vector(keys).data(), count, rank);
          ASSERT_EQ(key, sorted[rank]) << target << ' ' << count << ' ' << rank;
          ASSERT_EQ(ties, std::count(sorted.begin(), sorted.begin() + rank, key));
        }
      }
    }
  }
}

TEST(Search, AnIndexServesSeveralThreads) {
  const Inputs in({{100, 3}, {2000, 3}});
  const NeighbourRows wanted = radius(in.x1, in.x2, 0.3, {.method = SearchMethod::kBrute});
  ASSERT_GT(wanted.index.spec.count(), 100);
  for (const SearchMethod method : {SearchMethod::kTree, SearchMethod::kScreen}) {
    const Index index(in.x2, {.method = method});
    auto other = std::async(std::launch::async, [&] { return index.radius(in.x1, 0.3); });
    EXPECT_EQ(indices_of(index.radius(in.x1, 0.3).index), indices_of(wanted.index));
    EXPECT_EQ(indices_of(other.get().index), indices_of(wanted.index));
    EXPECT_EQ(message_of<ValueError>([&] { knn(in.x1, in.x2, 1, {.metric = index.metric()}); }),
              "knn: with an index as the metric, x2 must be that index's own points");
  }
}

TEST(Search, ErrorsNameTheFunctionThatWasCalled) {
  const std::vector<float> values(4);
  const ConstView x(values.data(), {2, 2});
  EXPECT_EQ(message_of<ValueError>([&] { knn(x, x, -1, {.max_distance = 1}); }),
            "knn: k must be 0 or more, got -1");
  EXPECT_EQ(message_of<ValueError>([&] { radius(x, x, -1); }),
            "radius: r must be 0 or more, got -1");
}

TEST(KernelMatmul, LengthscalesAddNoAxis) {
  const std::vector<float> ones(4, 1);
  const ConstView x(ones.data(), {2, 2});
  EXPECT_EQ(kernel_matmul(x, x, x, {.lengthscales = ConstView(ones.data(), {1, 2})}).spec.shape,
            (Dims{2, 2}));
  EXPECT_THROW(kernel_matmul(x, x, x, {.lengthscales = x}), ValueError);
}

}  // namespace
}  // namespace lanefold::test
