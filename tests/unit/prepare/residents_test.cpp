#include "prepare/residents.hpp"

#include <gtest/gtest.h>

namespace glowplug {
namespace {

TEST(Residents, TheLeastRecentlyUsedMakeWay) {
  const std::vector<protocol::Resident> held{{.snapshot = "old", .memory_mib = 600, .idle_s = 9},
                                             {.snapshot = "new", .memory_mib = 600, .idle_s = 1},
                                             {.is_spare = true, .pid = 3, .idle_s = 5, .gpus = {"a"}},
                                             {.is_spare = true, .pid = 4, .idle_s = 2, .gpus = {"a"}},
                                             {.is_spare = true, .pid = 5, .idle_s = 7, .gpus = {"b"}}};
  EXPECT_EQ(surplus(held, 4, 9000).spares, std::vector<std::int64_t>{3});
  EXPECT_EQ(surplus(held, 4, 9000).templates, Strings());
  EXPECT_EQ(surplus(held, 4, 1000).templates, Strings{"old"});
  EXPECT_EQ(surplus(held, 1, 9000).templates, Strings{"old"});
}

}  // namespace
}  // namespace glowplug
