#include "host/library_resolution.hpp"

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <link.h>

#include <span>

namespace glowplug {
namespace {

TEST(LibraryResolution, TriesPlacesInTheLoadersOrder) {
  std::map<std::string, int> machines;
  for (const char* folder : {"/app/own", "/variable", "/cached", "/usr/lib"}) {
    machines[std::string(folder) + "/libx.so"] = elf_machine::host;
  }
  std::map<std::string, Linkage> programs{{"/app/rpath", {.rpath = {"$ORIGIN/own"}}},
                                          {"/app/runpath", {.runpath = {"$ORIGIN/own"}}},
                                          {"/app/strict", {.skips_default_folders = true}}};
  const LibrarySearch search{.library_path = {"/variable"},
                             .cache = {{"libx.so", "/cached/libx.so"}},
                             .default_folders = {"/usr/lib"},
                             .open = [&](const std::string& path) -> std::optional<Linkage> {
                               if (programs.contains(path)) return programs.at(path);
                               if (machines.contains(path)) return Linkage{.machine = machines.at(path)};
                               return std::nullopt;
                             }};
  const auto found_by = [&](const char* program) {
    return resolve_library("libx.so", open_library(program, search), search).path;
  };
  EXPECT_EQ(found_by("/app/rpath"), "/app/own/libx.so");
  EXPECT_EQ(found_by("/app/runpath"), "/variable/libx.so");
  machines["/variable/libx.so"] = elf_machine::cuda;
  EXPECT_EQ(found_by("/app/runpath"), "/app/own/libx.so");
  machines.erase("/app/own/libx.so");
  EXPECT_EQ(found_by("/app/runpath"), "/cached/libx.so");
  machines.erase("/cached/libx.so");
  EXPECT_EQ(found_by("/app/runpath"), "/usr/lib/libx.so");
  EXPECT_EQ(found_by("/app/strict"), "");
}

TEST(LibraryResolution, AgreesWithTheLoaderOnThisProcess) {
  const LibrarySearch search = LibrarySearch::of_this_machine(Environment::current());
  const std::vector<Library> order = load_order(open_library("/proc/self/exe", search), search);
  ASSERT_GT(order.size(), 2U);
  for (const Library& library : std::span(order).subspan(1)) {
    void* handle = ::dlopen(library.name.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    link_map* loaded = nullptr;
    ASSERT_TRUE(handle != nullptr && ::dlinfo(handle, RTLD_DI_LINKMAP, &loaded) == 0) << library.name;
    EXPECT_EQ(real_path(library.path), real_path(loaded->l_name));
  }
  EXPECT_TRUE(search.cache.contains("libc.so.6"));
  EXPECT_TRUE(parse_loader_cache(first_bytes("/etc/ld.so.cache", 60)).empty());
}

}  // namespace
}  // namespace glowplug
