#include "client/offspring.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/fd.hpp"
#include "host/state_folders.hpp"

namespace glowplug {
namespace {

constexpr const char* children_subfolder = "children";
constexpr std::size_t most_offspring = 64;

Strings children_of(const std::string& command, const Environment& environment) {
  return words(try_read_file(runtime_folder(environment) / children_subfolder / command).value_or(""));
}

}  // namespace

void note_start_among_offspring(const std::string& command, const std::string& parent, const Environment& environment) {
  ::unlink((runtime_folder(environment) / children_subfolder / command).c_str());
  if (parent.empty()) return;
  const Strings known = children_of(parent, environment);
  if (known.size() >= most_offspring || std::ranges::count(known, command) > 0) return;
  try {
    const fs::path file = private_subfolder(runtime_folder(environment), children_subfolder) / parent;
    write_all(Fd(::open(file.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600)).get(), command + "\n");
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it runs all the same
  }
}

Strings offspring_of(const std::string& command, const Environment& environment) {
  Strings family{command};
  for (std::size_t index = 0; index < std::min(family.size(), most_offspring); ++index) {
    for (const auto& child : children_of(family[index], environment)) {
      if (std::ranges::count(family, child) == 0) family.push_back(child);
    }
  }
  return {family.begin() + 1, family.end()};
}

}  // namespace glowplug
