#include "probe/follow/traces.hpp"

#include <unistd.h>

#include <cstring>

namespace glowplug::probe {
namespace {

template <typename Entry>
Entry* entry_of(Entry* entry, std::string_view name) {
  while (*entry != nullptr && (std::strncmp(*entry, name.data(), name.size()) != 0 || (*entry)[name.size()] != '='))
    ++entry;
  return entry;
}

void remove_variable(std::string_view name) {
  char** entry = entry_of(environ, name);
  if (*entry != nullptr) std::memset(*entry, 0, std::strlen(*entry));
  for (; *entry != nullptr; ++entry) entry[0] = entry[1];
}

}  // namespace

char* value_in(char* const* variables, std::string_view name) {
  char* entry = variables != nullptr ? *entry_of(variables, name) : nullptr;
  return entry != nullptr ? entry + name.size() + 1 : nullptr;
}

void remove_traces(std::string_view variable, const char* library) {
  remove_variable(variable);
  char* list = value_in(environ, "LD_PRELOAD");
  char* start = list != nullptr ? std::strstr(list, library) : nullptr;
  if (start == nullptr) return;
  char* end = start + std::strlen(library);
  if (start == list && *end == '\0') return remove_variable("LD_PRELOAD");
  *end != '\0' ? ++end : --start;
  const std::size_t rest = std::strlen(end);
  std::memmove(start, end, rest + 1);
  std::memset(start + rest, 0, end - start);
}

}  // namespace glowplug::probe
