#include "base/text.hpp"

#include <gtest/gtest.h>

#include "base/fd.hpp"
#include "base/process.hpp"

namespace glowplug {

TEST(Text, DurationsAreReadAsPeopleTypeThem) {
  EXPECT_EQ(parse_duration("90"), 90);
  EXPECT_EQ(parse_duration(" 1.5 H "), 5400);
  EXPECT_EQ(parse_duration("10min"), 600);
  for (const char* bad : {"", "h", "-1s", "inf", "3 weeks"}) EXPECT_EQ(parse_duration(bad), std::nullopt) << bad;
}

TEST(Text, AQuotedWordSurvivesARealShell) {
  for (const std::string word : {"", "plain", "a b", "it's", "$(touch x)`y`", "line\nbreak", "*", "~", "\xff"}) {
    const ChildResult result = in_child(Seconds(10), [&](int output) -> int {
      ::dup2(output, STDOUT_FILENO);
      exec_program("/bin/sh", {"sh", "-c", "printf %s " + shell_quote(word)}, Environment());
    });
    EXPECT_EQ(result.output, word);
  }
}

}  // namespace glowplug
