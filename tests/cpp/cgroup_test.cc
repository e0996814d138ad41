// The CPU quota and the free memory, read from made-up cgroup trees.
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "core/platform/platform.h"

namespace lanefold::test {
namespace {

namespace fs = std::filesystem;

class Cgroup : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = testing::TempDir() + "lanefold-XXXXXX";
    ASSERT_NE(mkdtemp(name.data()), nullptr);
    folder_ = name;
  }
  void TearDown() override { fs::remove_all(folder_); }

  void write(const fs::path& file, const char* text) const {
    const fs::path path = folder_ / "mount" / file;
    fs::create_directories(path.parent_path());
    std::ofstream(path) << text << '\n';
  }

  detail::platform::Cgroups groups(const char* membership) const {
    std::ofstream(folder_ / "membership") << membership;
    return {folder_ / "membership", folder_ / "mount"};
  }
  std::optional<int> cpus(const char* membership) const { return cgroup_cpus(groups(membership)); }

  fs::path folder_;
};

TEST_F(Cgroup, Version2RoundsUp) {
  for (const auto& [text, expected] : {std::pair{"200000 100000", 2},
                                       {"200001 100000", 3},
                                       {"1000 100000", 1},
                                       {"200000 50000", 4}}) {
    write("job/cpu.max", text);
    EXPECT_EQ(cpus("0::/job\n"), expected) << text;
  }
}

TEST_F(Cgroup, TheTightestAncestorWins) {
  write("a/cpu.max", "800000 100000");
  write("a/b/cpu.max", "300000 100000");
  write("a/b/c/cpu.max", "500000 100000");
  write("a/b/c/d/cpu.max", "max 100000");
  write("a/sibling/cpu.max", "100000 100000");
  EXPECT_EQ(cpus("0::/a/b/c/d\n"), 3);
  EXPECT_EQ(cpus("0::/a\n"), 8);
}

TEST_F(Cgroup, AContainerSeesItsOwnGroupAtTheMount) {
  write("cpu.max", "400000 100000");
  EXPECT_EQ(cpus("0::/\n"), 4);
  EXPECT_EQ(cpus("0::/path/on/the/host\n"), 4);
}

TEST_F(Cgroup, Version1ReadsOnlyTheCpuController) {
  write("cpu,cpuacct/job/cpu.cfs_quota_us", "250000");
  write("cpu,cpuacct/job/cpu.cfs_period_us", "100000");
  write("cpuset/job/cpu.cfs_quota_us", "100000");
  write("cpuset/job/cpu.cfs_period_us", "100000");
  EXPECT_EQ(cpus("5:cpuset:/job\n4:cpu,cpuacct:/job\n0::/job\n"), 3);
  write("cpu,cpuacct/job/cpu.cfs_quota_us", "-1");
  EXPECT_EQ(cpus("5:cpuset:/job\n4:cpu,cpuacct:/job\n"), std::nullopt);
}

TEST_F(Cgroup, Version1IsFoundUnderAnyUsualName) {
  for (const fs::path folder : {"cpu", "cpu,cpuacct", "cpuacct,cpu"}) {
    write(folder / "job/cpu.cfs_quota_us", "300000");
    write(folder / "job/cpu.cfs_period_us", "100000");
    for (const char* line : {"4:cpu:/job", "4:cpu,cpuacct:/job", "4:cpuacct,cpu:/job"})
      EXPECT_EQ(cpus(line), 3) << line << " in " << folder;
    fs::remove_all(folder_ / "mount");
  }
}

TEST_F(Cgroup, APathMayHoldColons) {
  write("pod:runtime:id/cpu.max", "600000 100000");
  EXPECT_EQ(cpus("0::/pod:runtime:id"), 6);
}

TEST_F(Cgroup, UnusableQuotasMeanNoLimit) {
  for (const char* text :
       {"max 100000", "", "100000", "100000 0", "0 100000", "words", "9223372036854775807 1"}) {
    write("cpu.max", text);
    EXPECT_EQ(cpus("0::/\n"), std::nullopt) << text;
  }
}

TEST_F(Cgroup, MalformedLinesAreSkipped) {
  write("cpu.max", "200000 100000");
  EXPECT_EQ(cpus("\nwords\n0:\n"), std::nullopt);
  EXPECT_EQ(cpus("\nwords\n0:\n0::/\n"), 2);
}

TEST_F(Cgroup, MemoryIsWhatTheTightestAncestorHasLeft) {
  write("job/memory.max", "9000");
  write("job/memory.stat", "anon 7000\ninactive_anon 2000\nactive_anon 1000\ninactive_file 5000");
  write("job/step/memory.max", "max");
  write("job/step/task/memory.max", "7000");
  EXPECT_EQ(cgroup_free_bytes(groups("0::/job/step/task\n")), 6000);
  EXPECT_EQ(cgroup_free_bytes(groups("0::/other\n")), INT64_MAX);
  write("memory/job/memory.limit_in_bytes", "4000");
  EXPECT_EQ(cgroup_free_bytes(groups("3:memory:/job\n0::/\n")), 4000);
}

TEST_F(Cgroup, MissingFilesMeanNoLimit) {
  EXPECT_EQ(detail::platform::cgroup_cpus({folder_ / "absent", folder_}), std::nullopt);
  EXPECT_EQ(cpus("0::/job\n"), std::nullopt);
}

}  // namespace
}  // namespace lanefold::test
