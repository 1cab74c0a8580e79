#include "client/python_command.hpp"

#include <gtest/gtest.h>

namespace glowplug {
namespace {

TEST(PythonCommand, OptionsAreReadAsPythonReadsThem) {
  const auto parse = [](const Strings& command) { return parse_python_arguments("/bin/python", command, {}).python; };
  const auto python = parse({"python", "-uBWerror", "-X", "utf8", "-mtool", "-c", "x"});
  ASSERT_TRUE(python);
  EXPECT_EQ(python->flags, (Strings{"-u", "-B", "-W", "error", "-X", "utf8"}));
  EXPECT_EQ(python->target, "tool");
  EXPECT_EQ(python->argv, (Strings{"-m", "-c", "x"}));
  for (const Strings& command : {Strings{"python"}, {"python", "-c"}, {"python", "-vc", "1"}, {"python", "--help"}}) {
    EXPECT_FALSE(parse(command)) << join(command, " ");
  }
}

}  // namespace
}  // namespace glowplug
