#include "base/message.hpp"

#include <algorithm>
#include <ranges>

namespace glowplug {

Message Message::decode(std::string_view bytes) {
  Message message;
  for (std::size_t end = 0; (end = bytes.find('\0')) != std::string_view::npos; bytes.remove_prefix(end + 1)) {
    const std::string_view entry = bytes.substr(0, end);
    const std::size_t equals = entry.find('=');
    if (equals != std::string_view::npos) message.add(entry.substr(0, equals), entry.substr(equals + 1));
  }
  return message;
}

std::string Message::encode() const {
  std::string bytes;
  for (const auto& [key, value] : entries_) bytes.append(key).append(1, '=').append(value).append(1, '\0');
  return bytes;
}

Message& Message::add(std::string_view key, std::string_view value) {
  entries_.emplace_back(key, value);
  return *this;
}

Message& Message::append(const Message& other) {
  entries_.insert(entries_.end(), other.entries_.begin(), other.entries_.end());
  return *this;
}

bool Message::has(std::string_view key) const {
  return std::ranges::find(entries_, key, &Entry::first) != entries_.end();
}

std::string Message::text(std::string_view key) const {
  for (const auto& [name, value] : std::views::reverse(entries_)) {
    if (name == key) return value;
  }
  return {};
}

Strings Message::all(std::string_view key) const {
  Strings values;
  for (const auto& [name, value] : entries_) {
    if (name == key) values.push_back(value);
  }
  return values;
}

}  // namespace glowplug
