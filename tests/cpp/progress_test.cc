// Progress callbacks in C++ and C: what they are told, where they run, and how they stop a run.
#include <algorithm>
#include <array>
#include <stdexcept>
#include <thread>

#include "lanefold/c_api.h"
#include "support.h"

namespace lanefold::test {
namespace {

constexpr int64_t kManyPoints = 1000000;

// Asks to stop once it has seen progress, or else at the end.
struct Observer {
  bool operator()(int64_t done, int64_t total) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    EXPECT_FALSE(stopped) << "called again after asking to stop";
    EXPECT_GE(done, last_done);
    EXPECT_LE(done, total);
    stopped = stops && (done == total || (last_done > 0 && done > last_done));
    last_done = done;
    last_total = total;
    return !stopped;
  }

  bool stops = false;
  bool stopped = false;
  int64_t last_done = -1;
  int64_t last_total = -1;
  std::thread::id caller = std::this_thread::get_id();
};

class Reporting : public testing::TestWithParam<int> {
 protected:
  Reporting() {
    set_num_threads(GetParam());
    for (size_t i = 0; i < line_.size(); ++i) line_[i] = static_cast<float>(i);
  }
  ~Reporting() override { set_num_threads(threads_before_); }

  ConstView points(int64_t count) const { return {line_.data(), {count, 1}}; }

  // Enough pairs to need the pool again.
  void expect_library_works(const Progress& progress = nullptr) const {
    const Neighbours found = knn(points(2000), points(2000), 1, {.progress = progress});
    const std::span<int64_t> index = found.index.values<int64_t>();
    for (int64_t i = 0; i < 2000; ++i) ASSERT_EQ(index[i], i);
  }

  const int threads_before_ = this_machine().threads;
  std::vector<float> line_ = std::vector<float>(kManyPoints);
};

TEST_P(Reporting, EndsWithTheTotal) {
  Observer observer;
  expect_library_works(std::ref(observer));
  EXPECT_EQ(observer.last_done, 2000 * 2000);
  EXPECT_EQ(observer.last_total, 2000 * 2000);
}

TEST_P(Reporting, FalseCancels) {
  const ConstView x = points(kManyPoints);
  const ConstView grad(line_.data(), {kManyPoints});
  const std::function<void(const Progress&)> calls[] = {
      [&](const Progress& progress) {
        knn(x, x, 1, {.progress = progress, .method = SearchMethod::kBrute});
      },
      [&](const Progress& progress) {
        softmin(x, x, {.progress = progress, .method = SumMethod::kBrute});
      },
      [&](const Progress& progress) {
        softmin_backward(grad, x, x, {.progress = progress, .method = SumMethod::kBrute});
      },
      [&](const Progress& progress) {
        softmin(x, x, {.temperature = 1e9, .progress = progress, .method = SumMethod::kTree});
      }};
  for (const auto& call : calls) {
    Observer observer{.stops = true};
    EXPECT_THROW(call(std::ref(observer)), Cancelled);
    EXPECT_LT(observer.last_done, observer.last_total);
    expect_library_works();
  }
}

TEST_P(Reporting, StartsAtOnceHoweverManyPairsThereAre) {
  constexpr int64_t kRows = kManyPoints + 5;
  constexpr int64_t kColumns = (int64_t{1} << 38) + 3;
  const ConstView x1(line_.data(), {3, kRows, 1}, {0, 0, 1});
  const ConstView x2(line_.data(), {kColumns, 1}, {0, 1});
  const Progress stop = [&](int64_t /*done*/, int64_t total) {
    EXPECT_EQ(total, 3 * kRows * kColumns);
    return false;
  };
  EXPECT_THROW(softmin(x1, x2, {.progress = stop}), Cancelled);
}

TEST_P(Reporting, ExceptionPropagates) {
  const Progress fail = [](int64_t, int64_t) -> bool { throw std::out_of_range("enough"); };
  for (const ConstView& x : {points(kManyPoints), points(3)}) {
    EXPECT_EQ(message_of<std::out_of_range>([&] { knn(x, x, 1, {.progress = fail}); }), "enough");
    expect_library_works();
  }
}

TEST_P(Reporting, CallbackOfCCancelsAndThePlanRunsAgain) {
  for (const int64_t count : {kManyPoints, int64_t{100}}) {
    std::array<int64_t, 2> shape = {count, 1};
    const DLTensor x = {line_.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), nullptr, 0};
    const DLTensor* inputs[] = {&x, &x};
    lf_operands operands = {inputs, 2, nullptr, 0};
    const lf_attribute cold[] = {{"temperature", LF_REAL, 0, 1e-3, nullptr, 0},
                                 {"method", LF_INTEGER, LF_BRUTE, 0, nullptr, 0}};
    lf_plan* plan = nullptr;
    ASSERT_EQ(lf_plan_create("softmin", &operands, cold, 2, &plan), LF_OK) << lf_last_error();

    DLTensor out;
    size_t bytes = 0;
    ASSERT_EQ(lf_plan_output(plan, 0, &out), LF_OK);
    ASSERT_EQ(lf_plan_workspace_size(plan, &bytes), LF_OK);
    std::vector<float> results(count);
    std::vector<std::byte> workspace(bytes);
    out.data = results.data();
    const DLTensor* outputs[] = {&out};
    operands = {inputs, 2, outputs, 1};
    const auto run = [&](lf_progress progress, Observer* observer) {
      return lf_plan_run_with_progress(plan, &operands, workspace.data(), bytes, nullptr, progress,
                                       observer);
    };
    const lf_progress observe = [](void* context, int64_t done, int64_t total) {
      return (*static_cast<Observer*>(context))(done, total) ? 1 : 0;
    };

    Observer impatient{.stops = true};
    EXPECT_EQ(run(observe, &impatient), LF_CANCELLED);
    EXPECT_TRUE(std::string_view(lf_last_error()).starts_with("softmin: ")) << lf_last_error();
    EXPECT_EQ(impatient.last_total, count * count);
    if (count == kManyPoints) {
      EXPECT_LT(impatient.last_done, impatient.last_total);
    } else {
      Observer patient;
      for (const lf_progress progress : {observe, lf_progress{}}) {
        std::ranges::fill(results, -1);
        EXPECT_EQ(run(progress, &patient), LF_OK);
        EXPECT_EQ(std::ranges::count(results, 0), count);
      }
      EXPECT_EQ(patient.last_done, count * count);
    }
    lf_plan_destroy(plan);
  }
}

INSTANTIATE_TEST_SUITE_P(Threads, Reporting, testing::Values(1, 3));

}  // namespace
}  // namespace lanefold::test
