#include "warm/bundle.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include "base/error.hpp"
#include "warm/cache.hpp"

namespace glowplug::warm {
namespace {

// Its checksums are right, so only the check of names stands between an entry and the rest of the disk.
TEST(Bundle, ANameThatLeadsOutOfTheCacheIsRefusedBeforeAnythingIsWritten) {
  const fs::path folder = fs::path(testing::TempDir()) / ("bundle-" + std::to_string(::getpid()));
  fs::create_directories(folder);
  const Environment environment({"GLOWPLUG_HOME=" + (folder / "state").string(), "HOME=" + folder.string()});
  const auto import_with = [&](const std::string& kind, const std::string& name) {
    BundleWriter writer(folder / "bundle", {});
    writer.add({.kind = "bytecode", .name = std::string(32, 'a')}, "sound");
    writer.add({.kind = kind, .name = name}, "");
    writer.finish();
    return import_cache(folder / "bundle", environment);
  };
  for (const char* kind : {"profile", "bytecode", "kernel"}) {
    for (const std::string& name :
         Strings{"", "..", "../../x", folder / "x", "a/b/..", std::string(32, 'a') + "/../x"}) {
      EXPECT_THROW(import_with(kind, name), Error) << kind << " " << name;
    }
  }
  EXPECT_EQ(list_folder(folder), Strings{"bundle"});
  EXPECT_EQ(import_with("of a later version", "x").left.size(), 1U);
  EXPECT_EQ(try_read_file(folder / "state/cache/bytecode-1" / std::string(32, 'a')), "sound");
  fs::remove_all(folder);
}

}  // namespace
}  // namespace glowplug::warm
