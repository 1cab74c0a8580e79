#include <gtest/gtest.h>

#include "host/jit_cache.hpp"
#include "host/python_install.hpp"

namespace glowplug {
namespace {

TEST(PythonOfCommand, TakesOnlyTheFlagsThatMoveModules) {
  const auto query = [](const Strings& command) { return python_of_command(command, {}).value_or(PythonQuery()); };
  EXPECT_EQ(query({"python", "-uEs", "-W", "error", "-XI", "/no/main.py", "-S"}).flags, (Strings{"-E", "-s"}));
  EXPECT_EQ(query({"python2", "-3", "/no/main.py"}).script_folder, "/no");
  EXPECT_EQ(query({"python", "--check-hash-based-pycs", "never", "/no/main.py"}).script_folder, "/no");
  EXPECT_EQ(query({"python", "-Im", "/no/main.py"}).script_folder, ".");
}

TEST(JitCache, FollowsTheDriversVariables) {
  EXPECT_EQ(find_jit_cache(Environment({"HOME=/home/a"})).place.folder, "/home/a/.nv/ComputeCache");
  EXPECT_EQ(find_jit_cache(Environment({"HOME=/home/a", "CUDA_CACHE_PATH=/c"})).place.folder, "/c");
  EXPECT_TRUE(find_jit_cache(Environment({"HOME=/tmp", "CUDA_CACHE_DISABLE=0"})).is_usable());
  EXPECT_TRUE(find_jit_cache(Environment({"HOME=/tmp", "CUDA_CACHE_DISABLE=2"})).is_usable());
  EXPECT_FALSE(find_jit_cache(Environment({"HOME=/tmp", "CUDA_CACHE_DISABLE=1"})).is_usable());
  EXPECT_FALSE(find_jit_cache(Environment({"CUDA_CACHE_PATH=/dev/null/cache"})).is_usable());
  EXPECT_FALSE(find_jit_cache(Environment()).is_usable());
}

TEST(JitCache, ItsLimitIsInBytesAndCapped) {
  EXPECT_EQ(find_jit_cache(Environment({"CUDA_CACHE_MAXSIZE=4G"})).limit_bytes, 4U);
  EXPECT_EQ(find_jit_cache(Environment({"CUDA_CACHE_MAXSIZE=99999999999"})).limit_bytes, 1ULL << 32);
}

TEST(PythonOfCommand, FindsFlagsAndTheScriptsFolder) {
  const auto query = python_of_command({"python3.12", "-uEs", "-X", "dev", "-Wignore", "/no/such/x.py", "-I"}, {});
  EXPECT_EQ(query->flags, (Strings{"-E", "-s"}));
  EXPECT_EQ(query->script_folder, "/no/such");
  EXPECT_EQ(python_of_command({"python", "-m", "/a/b"}, {})->script_folder, ".");
  EXPECT_EQ(python_of_command({"python", "-Ic", "/a/b"}, {})->flags, Strings{"-I"});
  EXPECT_TRUE(python_of_command({"python", "-X"}, {}));
  EXPECT_FALSE(python_of_command({"/bin/sh", "python"}, {}));
}

}  // namespace
}  // namespace glowplug
