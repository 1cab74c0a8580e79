#include "client/start_watch.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include "base/process.hpp"
#include "host/kernel_cache.hpp"

namespace glowplug {
namespace {

TEST(StartWatch, IsAddedOnlyAtATerminalOrWithAGpuAndTheProgramSeesNoneOfIt) {
  const fs::path home = fs::path(testing::TempDir()) / ("glowplug-notice-" + std::to_string(::getpid()));
  const auto seen_with = [&](const char* error_file) {
    return in_child(Seconds(10),
                    [&](int output) -> int {
                      ::dup2(::open(error_file, O_RDWR | O_NOCTTY), STDERR_FILENO);
                      ::dup2(output, STDOUT_FILENO);
                      Environment environment({"GLOWPLUG_HOME=" + home.native()});
                      add_start_watch(environment);
                      const char* script = "grep -q stall- /proc/$$/maps && echo loaded; echo ${LD_PRELOAD-unset}";
                      exec_program("/bin/sh", {"sh", "-c", script}, environment);
                    })
        .output;
  };
  EXPECT_EQ(seen_with("/dev/ptmx"), "loaded\nunset\n");
  EXPECT_EQ(seen_with("/dev/null"), may_have_gpu({}) ? "loaded\nunset\n" : "unset\n");
  fs::remove_all(home);
}

}  // namespace
}  // namespace glowplug
