#include "trace/native_lines.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/fd.hpp"
#include "base/process.hpp"
#include "trace/processes.hpp"

namespace glowplug::trace {
namespace {

struct SourcePlace {
  std::string function;
  std::string line;  // "/path/main.cu:12", or empty
};

std::map<std::string, SourcePlace> places_in(const std::string& program, const std::set<std::string>& addresses,
                                             const Environment& environment) {
  std::string tool;
  try {
    tool = find_program("addr2line", environment);
  } catch (const Error&) {
    return {};
  }
  const Fd input = memory_file("addresses", join({addresses.begin(), addresses.end()}, "\n") + "\n");
  const ChildResult answer = in_child(Seconds(5), [&](int output) -> int {
    ::dup2(input.get(), STDIN_FILENO);
    ::dup2(output, STDOUT_FILENO);
    ::dup2(::open("/dev/null", O_WRONLY), STDERR_FILENO);
    exec_program(tool, {tool, "--functions", "--demangle", "--exe=" + program}, environment);
  });
  const Strings lines = split(answer.output, '\n');
  std::map<std::string, SourcePlace> places;
  std::size_t index = 0;
  for (const std::string& address : addresses) {
    if (index + 1 >= lines.size()) break;
    const std::string line = lines[index + 1].substr(0, lines[index + 1].find(" (discriminator"));
    places[address] = {lines[index].substr(0, lines[index].find('(')), contains(line, "?") ? "" : line};
    index += 2;
  }
  return places;
}

// A static runtime, and the code that nvcc writes for a launch, lie in the program too.
bool is_users(const SourcePlace& place) {
  const auto mentions = [](const std::string& text, std::initializer_list<const char*> parts) {
    return std::ranges::any_of(parts, [&](const char* part) { return contains(text, part); });
  };
  return !place.function.starts_with('_') && !place.function.starts_with("cuda") &&
         !mentions(place.function, {"??", "libcudart", " cuda"}) && !mentions(place.line, {"/include/", "tmpxft_"});
}

}  // namespace

void resolve_native_lines(std::vector<Entry>& entries, const Environment& environment) {
  const auto program_of = [](const std::string& where) { return where.substr(0, where.rfind('\n')); };
  const auto addresses_of = [](const std::string& where) { return words(where.substr(where.rfind('\n'))); };
  std::map<std::string, std::set<std::string>> wanted;
  for (const Entry& entry : entries) {
    if (!is_unresolved(entry.where)) continue;
    for (auto& address : addresses_of(entry.where)) wanted[program_of(entry.where)].insert(std::move(address));
  }
  std::map<std::string, std::map<std::string, SourcePlace>> places;
  for (const auto& [program, addresses] : wanted) places[program] = places_in(program, addresses, environment);
  for (Entry& entry : entries) {
    if (!is_unresolved(entry.where)) continue;
    auto& known = places[program_of(entry.where)];
    const Strings addresses = addresses_of(std::exchange(entry.where, ""));
    for (auto address = addresses.begin(); address != addresses.end(); ++address) {
      const SourcePlace& place = known[*address];
      if (place.function.empty() || !is_users(place)) continue;
      entry.where = place.line.empty() ? place.function + "()" : file_name_of(place.line);
      // A kernel's own name stands for nvcc's launcher, and the launch is one frame further out.
      const bool is_launcher = address != addresses.begin() && contains(known[address[-1]].function, "__device_stub");
      if (!is_launcher) break;
    }
  }
}

bool is_unresolved(const std::string& where) {
  return contains(where, "\n") && (where.ends_with(' ') || where.ends_with('\n'));
}

}  // namespace glowplug::trace
