// Searches on real threads, which the thread sanitizer watches, and the parts that they are made
// of.
#include <algorithm>
#include <future>
#include <random>

#include "backend/cpu/search/loops.h"
#include "ops/search/search.h"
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
    EXPECT_EQ(indices_of(index.count_within(in.x1, 0.3)),
              indices_of(count_within(in.x1, in.x2, 0.3)));
  }
}

// Each change adds or removes two copies of the query, so a search must count an even number.
TEST(Search, ASearchSeesAllOfAChangeOrNone) {
  const Inputs in({{1, 3}, {2000, 3}});
  const ConstView twice(in.x1.data, TensorSpec(DType::kFloat32, {2, 3}, {0, 1}));
  for (const SearchMethod method : {SearchMethod::kTree, SearchMethod::kScreen}) {
    Index index(in.x2, {.method = method});
    const Index before = index;
    const auto change = [&] {
      for (int step = 0; step < 150; ++step) {
        const int64_t first = index.add(twice);
        const std::array<int64_t, 2> ids = {first, first + 1};
        if (step % 3 != 0) index.remove({ids.data(), {2}});
      }
    };
    const auto copies_in = [&](const Index& searched) {
      return indices_of(searched.count_within(in.x1, 0))[0];
    };
    std::array writers = {std::async(std::launch::async, change),
                          std::async(std::launch::async, change)};
    for (int step = 0; step < 200; ++step) ASSERT_EQ(copies_in(index) % 2, 0);
    for (auto& writer : writers) writer.get();
    EXPECT_EQ(copies_in(index), 200);
    EXPECT_EQ(index.size(), 2200);
    EXPECT_EQ(copies_in(before), 0);
  }
}

TEST(Search, PairsAndSamplesAreTheSameOnAnyNumberOfThreads) {
  const Inputs in({{1, 3}, {9000, 3}});
  const Inputs clouds({{6, 3000, 3}, {1, 3}});
  constexpr double kCell[] = {2, 0, 0, 1, 2, 0, 0, 0, 2};
  const auto results_on = [&](int threads) {
    const int before = get_num_threads();
    set_num_threads(threads);
    const Pairs found = pairs(in.x2, 0.2, "j", {.cell = ConstView(kCell, {3, 3})});
    const std::array results = {indices_of(found.j.value()),
                                indices_of(farthest_points(clouds.x1, 100).index),
                                indices_of(farthest_points(in.x2, 100).index)};
    set_num_threads(before);
    return results;
  };
  const std::array alone = results_on(1);
  ASSERT_GT(alone[0].size(), 9000);
  EXPECT_EQ(results_on(3), alone);
}

TEST(Search, ClustersAreTheSameOnAnyNumberOfThreads) {
  const Inputs in({{40, 3}, {20000, 3}});
  const auto results_on = [&](int threads) {
    const int before = get_num_threads();
    set_num_threads(threads);
    const std::array results = {indices_of(spanning_tree(in.x2, {.min_samples = 4}).edges),
                                indices_of(dbscan(in.x2, 0.1).labels),
                                indices_of(kmeans(in.x2, in.x1, {.iterations = 4}).labels)};
    set_num_threads(before);
    return results;
  };
  const std::array alone = results_on(1);
  ASSERT_GT(std::ranges::max(alone[1]), 0);
  EXPECT_EQ(results_on(3), alone);
}

TEST(Search, EachQueryMayHaveItsOwnRadius) {
  constexpr float kLine[] = {0, 1, 3};
  constexpr float kRadii[] = {3, 0, 2};
  const ConstView x(kLine, {3, 1});
  const ConstView radii(kRadii, {3});
  EXPECT_EQ(indices_of(radius(x, x, kInf, {.radii = radii}).starts),
            (std::vector<int64_t>{0, 3, 4, 6}));
  EXPECT_EQ(indices_of(Index(x).count_within(x, 1, {.radii = radii})),
            (std::vector<int64_t>{2, 1, 1}));
}

TEST(Search, AnIndexIsAnOperand) {
  const Inputs in({{100, 40}, {2000, 40}});
  const Index index(in.x2, {.method = SearchMethod::kTree});
  const auto plan = [&](const TensorSpec& x2, double p) {
    return ops::knn().plan({in.x1.spec, x2}, {{"k", 1}, {"p", p}});
  };
  const TensorSpec points = index.points().spec;
  EXPECT_EQ(plan(points, 2).summary().method, "tree");
  // Its structure is for one metric, and for all of the points.
  TensorSpec fewer = points;
  fewer.shape[0] = 1000;
  EXPECT_NE(plan(fewer, 2).summary().method, "tree");
  EXPECT_EQ(indices_of(knn(in.x1, index.points(), 3, {.p = 1}).index),
            indices_of(knn(in.x1, in.x2, 3, {.p = 1}).index));
  EXPECT_TRUE(same_bits(cdist(in.x1, ConstView(in.x2.data, points)), cdist(in.x1, in.x2)));
  EXPECT_EQ(message_of<ValueError>([&] { knn(in.x1, ConstView(in.x2.data, points), 1); }),
            "knn: x2 was planned as an index, so it must be that index's own points");
}

// It keeps no list, and needs every pair: it adds up the squares of their columns.
struct SquaredColumns : detail::Consumer {
  SquaredColumns() : Consumer({}) {}

  void take(detail::Query& query) const override {
    for (; query.size > 0; --query.size)
      query.counted += query.entries[query.size - 1].column * query.entries[query.size - 1].column;
  }
  void close(std::span<detail::Query> queries,
             const detail::HostOperands& /*operands*/) const override {
    for (detail::Query& query : queries) {
      take(query);
      detail::write_at(query.results[1], query.counted);
    }
  }
};

void check_new_consumer(std::optional<double> limit) {
  const Operator op =
      detail::built_in("squares", ops::nearest().schema(), nullptr, [&](const Call& call) {
        return detail::plan_search(call, std::make_shared<SquaredColumns>(), limit);
      });
  for (const Problem& problem : {Problem{{300, 3}, {3000, 3}}, Problem{{2, 2}, {9000, 2}}}) {
    const Inputs in(problem);
    // A tree must not pass over copies of a point, as it may for the nearest k.
    std::fill_n(in.x2.values<float>().begin(), 600, in.x1.values<float>()[0]);
    std::fill_n(in.x1.values<float>().begin(), problem.x1[1], in.x1.values<float>()[0]);
    for (const char* const metric : {"euclidean", "cosine"}) {
      const Tensor matrix = cdist(in.x1, in.x2, {.metric = metric});
      std::vector<int64_t> wanted(problem.x1[0]);
      for (int64_t i = 0, columns = problem.x2[0]; i < matrix.spec.count(); ++i)
        wanted[i / columns] +=
            !limit || matrix.values<float>()[i] <= *limit ? (i % columns) * (i % columns) : 0;
      for (const int64_t method : {1, 2, 3}) {
        const Plan plan = op.plan({in.x1.spec, in.x2.spec},
                                  {{"k", 1}, {"method", method}, {"metric", Metric(metric)}}, {},
                                  with_threads(3));
        const Tensor unused(DType::kFloat32, {problem.x1[0], 1});
        const Tensor sums(DType::kInt64, {problem.x1[0], 1});
        std::vector<std::byte> workspace(plan.workspace_bytes());
        plan.run({in.x1.data, in.x2.data, nullptr, nullptr, nullptr, nullptr},
                 {unused.data, sums.data}, workspace);
        EXPECT_EQ(indices_of(sums), wanted) << problem << metric << method;
      }
    }
  }
}

TEST(Search, AnySourceFeedsANewConsumer) {
  check_new_consumer(0.75);
  check_new_consumer({});
}

TEST(Tree, CarriesDataOnItsNodesAndGivesRangesOfPoints) {
  using detail::spatial::Tree;
  constexpr int64_t kPoints = 1000;
  const auto place = [](int64_t row) { return static_cast<float>(row * 377 % kPoints); };
  std::vector<float> spare(3 * kPoints);
  for (int32_t row = 0; row < kPoints; ++row) {
    spare[2L * row] = place(row);
    spare[(2L * row) + 1] = std::bit_cast<float>(row);
  }
  const Tensor memory(DType::kUInt8, {Tree<float>::footprint(1).bytes(kPoints, 1)});
  Tree<float> tree(static_cast<std::byte*>(memory.data), 1, kPoints);
  *tree.frame = {.scale = 1, .slack = 0, .is_verbatim = true, .count = kPoints};
  tree.split(spare.data(), 3, detail::cpu::rank_loop<float>(this_machine().target), nullptr);

  std::vector<int64_t> row_sums(size_t{2} << tree.depth);
  const auto add_rows = [&](int64_t node, float below) {
    int64_t sum = 0;
    for (int64_t i = tree.positions(node).first; i < tree.positions(node).end(); ++i)
      sum += tree.record(i)[0] < below ? tree.row(i) : 0;
    return sum;
  };
  tree.traverse(
      3, [](int64_t) {}, [&](int64_t node) { row_sums[node] = add_rows(node, INFINITY); },
      [&](int64_t node) { row_sums[node] = row_sums[2 * node] + row_sums[(2 * node) + 1]; });

  constexpr float kBelow = 613;
  int64_t found = 0;
  int visited = 0;
  for (detail::spatial::TreeCursor cursor;; ++visited) {
    const int64_t node = cursor.node();
    const bool straddles = tree.box(node)[0] < kBelow && tree.box(node)[1] >= kBelow;
    if (straddles && !tree.is_leaf(node)) {
      cursor.enter(2 * node);
      continue;
    }
    found += straddles ? add_rows(node, kBelow) : tree.box(node)[1] < kBelow ? row_sums[node] : 0;
    if (!cursor.skip()) break;
  }
  int64_t wanted = 0;
  for (int64_t row = 0; row < kPoints; ++row) wanted += place(row) < kBelow ? row : 0;
  EXPECT_EQ(found, wanted);
  EXPECT_LE(visited, 2 * tree.depth);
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
