#include "base/environment.hpp"

#include <unistd.h>

#include <algorithm>

namespace glowplug {
namespace {

auto entry_of(std::string_view name) {
  return [name](const std::string& entry) {
    return entry.size() > name.size() && entry[name.size()] == '=' && entry.starts_with(name);
  };
}

}  // namespace

Environment Environment::current() {
  Strings entries;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) entries.emplace_back(*entry);
  return Environment(std::move(entries));
}

std::optional<std::string> Environment::get(std::string_view name) const {
  const auto entry = std::ranges::find_if(entries_, entry_of(name));
  if (entry == entries_.end()) return std::nullopt;
  return entry->substr(name.size() + 1);
}

bool Environment::is_on(std::string_view name) const {
  const std::string value = lowercase(trim(text(name)));
  return !value.empty() && value != "0" && value != "false" && value != "no" && value != "off";
}

Strings Environment::names() const {
  Strings found;
  for (const auto& entry : entries_) found.push_back(entry.substr(0, entry.find('=')));
  return found;
}

void Environment::set(std::string_view name, std::string_view value) {
  std::string replacement = std::string(name) + "=" + std::string(value);
  const auto entry = std::ranges::find_if(entries_, entry_of(name));
  if (entry == entries_.end()) {
    entries_.push_back(std::move(replacement));
  } else {
    *entry = std::move(replacement);
  }
}

void Environment::unset(std::string_view name) {
  std::erase_if(entries_, entry_of(name));
}

}  // namespace glowplug
