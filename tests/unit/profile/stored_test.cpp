#include <gtest/gtest.h>

#include <random>

#include "base/error.hpp"
#include "host/settings.hpp"
#include "profile/store.hpp"

namespace glowplug {
namespace {

std::string random_text(std::mt19937& chance, const Strings& parts) {
  std::string text;
  for (auto count = chance() % 30; count > 0; --count) text += parts[chance() % parts.size()];
  return text;
}

TEST(Profile, AnyBytesSurviveTheStore) {
  std::mt19937 chance(1);  // NOLINT(bugprone-random-generator-seed)
  const Strings parts{"\xff", "é", "\"", "\\", "\n", " ", "a", std::string(1, '\0')};
  for (int round = 0; round < 2000; ++round) {
    const std::string text = random_text(chance, parts);
    const Profile profile{.files = {text}, .used_stretches = {{text, text}}};
    ASSERT_TRUE(decode_profile(encode_profile(profile)) == profile) << text;
  }
}

TEST(Profile, VersionOneOpens) {
  const auto profile = decode_profile(R"({"version": 1, "imports": ["torch"], "devices": [1], "added_later": 0,
      "files": ["/\u00c3\u00a9"], "ceiling": {"level": "fork", "why": "because"}})");
  ASSERT_TRUE(profile);
  EXPECT_EQ(profile->files, Strings{"/é"});
  EXPECT_EQ(profile->devices, std::set{1});
  EXPECT_EQ(profile->imports, Strings{"torch"});
  EXPECT_FALSE(decode_profile(R"({"version": 2})"));
}

TEST(Settings, AFlagOutranksAVariableWhichOutranksTheFile) {
  const SettingsFiles files{
      "mine.toml", "\xEF\xBB\xBFversion = 1\r\nlevel = 'plain'\r\nspares = 'Never'\r\nspare_idle = 90\r\nnew = 1"};
  const Environment variables({"GLOWPLUG_LEVEL= Fork "});
  EXPECT_EQ(combine_settings(files, {}, std::nullopt).ceiling.level, Level::plain);
  EXPECT_EQ(combine_settings(files, variables, std::nullopt).ceiling.level, Level::fork);
  const Settings settings = combine_settings(files, variables, Level::rehearsed);
  EXPECT_EQ(settings.ceiling.level, Level::rehearsed);
  EXPECT_EQ(settings.spares, Wish::never);
  EXPECT_EQ(settings.spare_idle_s, 90);
  EXPECT_EQ(settings.unknown, Strings{"new in mine.toml, line 5,"});
}

TEST(Settings, TheAdministratorsAreCeilings) {
  const SettingsFiles files{"", "spares = 'always'\nmax_templates = 1\nspare_idle = '1h'",
                            "spares = 'auto'\nmax_templates = 2\nspare_idle = '1m'\nlevel = 'context'"};
  const Settings settings = combine_settings(files, {}, Level::rehearsed);
  EXPECT_EQ(settings.spares, Wish::automatic);
  EXPECT_EQ(settings.max_templates, 1);
  EXPECT_EQ(settings.spare_idle_s, 60);
  EXPECT_EQ(settings.ceiling.level, Level::context);
  EXPECT_EQ(combine_settings({.administrators_text = "="}, {}, std::nullopt).ceiling.level, Level::plain);
}

TEST(Settings, ABadValueIsRefused) {
  for (const char* text :
       {"spares = never", "spares = true", "max_templates = -1", "spare_idle = 'soon'", "level = 2"}) {
    EXPECT_THROW(combine_settings({"mine.toml", text}, {}, std::nullopt), Error) << text;
  }
}

}  // namespace
}  // namespace glowplug
