#include "probe/python/traces.hpp"

#include <unistd.h>

#include <cstdio>
#include <cstring>

#include "probe/protocol.hpp"

namespace glowplug::probe {
namespace {

char** entry_of(std::string_view name) {
  char** entry = environ;
  while (*entry != nullptr && (!std::string_view(*entry).starts_with(name) || (*entry)[name.size()] != '=')) ++entry;
  return entry;
}

void remove_variable(std::string_view name) {
  char** entry = entry_of(name);
  if (*entry != nullptr) std::memset(*entry, 0, std::strlen(*entry));
  for (; *entry != nullptr; ++entry) entry[0] = entry[1];
}

}  // namespace

char* value_of(std::string_view name) {
  char* entry = *entry_of(name);
  return entry != nullptr ? entry + name.size() + 1 : nullptr;
}

void remove_traces(int library_fd) {
  remove_variable(protocol::probe_variable);
  remove_variable(protocol::return_variable);
  ::close(library_fd);
  char ours[32];
  const int length = std::snprintf(ours, sizeof ours, "/proc/self/fd/%d", library_fd);
  char* list = value_of("LD_PRELOAD");
  char* start = list != nullptr ? std::strstr(list, ours) : nullptr;
  if (start == nullptr) return;
  char* end = start + length;
  if (start == list && *end == '\0') return remove_variable("LD_PRELOAD");
  *end != '\0' ? ++end : --start;
  const std::size_t rest = std::strlen(end);
  std::memmove(start, end, rest);
  std::memset(start + rest, 0, end - start);
}

}  // namespace glowplug::probe
