#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/text.hpp"

namespace glowplug {

// An ordered list of keys and values, in which keys may repeat. It is encoded as "key=value\0" entries, so a value
// holds any bytes but zero, as paths, arguments and variables do.
class Message {
 public:
  using Entry = std::pair<std::string, std::string>;

  Message() = default;
  explicit Message(std::string_view kind) { add("kind", kind); }
  static Message decode(std::string_view bytes);
  [[nodiscard]] std::string encode() const;

  Message& add(std::string_view key, std::string_view value);
  Message& add(std::string_view key, std::int64_t value) { return add(key, std::to_string(value)); }
  Message& add_all(std::string_view key, const auto& values) {
    for (const auto& value : values) add(key, value);
    return *this;
  }
  Message& append(const Message& other);

  [[nodiscard]] std::string kind() const { return text("kind"); }
  [[nodiscard]] bool has(std::string_view key) const;
  // The last value, or "" or 0.
  [[nodiscard]] std::string text(std::string_view key) const;
  [[nodiscard]] std::int64_t number(std::string_view key) const { return parse_integer(text(key)).value_or(0); }
  [[nodiscard]] Strings all(std::string_view key) const;
  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }

 private:
  std::vector<Entry> entries_;
};

}  // namespace glowplug
