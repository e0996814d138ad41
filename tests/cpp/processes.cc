#include "processes.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <thread>

namespace lanefold::test {
namespace {

namespace fs = std::filesystem;

constexpr int kReturnedFalse = 77;
constexpr unsigned kSecondsOfAHang = 120;

// An exception must not unwind into the parent's tests, hence noexcept.
// NOLINTNEXTLINE(bugprone-exception-escape)
[[noreturn]] void run_and_exit(const std::function<bool()>& body) noexcept {
  const testing::TestResult& result =
      *testing::UnitTest::GetInstance()->current_test_info()->result();
  const int inherited = result.total_part_count();
  const bool returned = body();
  for (int i = inherited; i < result.total_part_count(); ++i)
    std::cerr << result.GetTestPartResult(i);
  if (result.total_part_count() != inherited) std::_Exit(EXIT_FAILURE);
  std::_Exit(returned ? EXIT_SUCCESS : kReturnedFalse);
}

bool is_running(const fs::path& thread) {
  std::string stat;
  std::getline(std::ifstream(thread / "stat"), stat);  // id (name) state ...
  return !stat.empty() && stat[stat.rfind(')') + 2] != 'S';
}

}  // namespace

void in_fresh_process(const std::function<void()>& body) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // This style executes the program again.
  const auto run = [&] {
    body();
    return true;
  };
  EXPECT_EXIT(run_and_exit(run), testing::ExitedWithCode(EXIT_SUCCESS), "");
}

bool in_forked_child(const std::function<bool()>& body) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(kSecondsOfAHang);
    run_and_exit(body);
  }
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) != child) {
    ADD_FAILURE() << "cannot run a child";
    return false;
  }
  EXPECT_FALSE(WIFSIGNALED(status))
      << (WTERMSIG(status) == SIGALRM ? "the child hung" : "the child crashed");
  EXPECT_TRUE(WEXITSTATUS(status) == EXIT_SUCCESS || WEXITSTATUS(status) == kReturnedFalse);
  return status == 0;
}

int thread_count() {
  return static_cast<int>(std::distance(fs::directory_iterator("/proc/self/task"), {}));
}

void wait_until_other_threads_sleep() {
  const std::string own = std::to_string(gettid());
  for (const fs::directory_entry& thread : fs::directory_iterator("/proc/self/task")) {
    while (thread.path().filename() != own && is_running(thread.path()))
      std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

}  // namespace lanefold::test
