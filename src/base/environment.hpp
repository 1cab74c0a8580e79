#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/text.hpp"

namespace glowplug {

// A list of NAME=value entries, in the order and with the oddities that exec() would pass on.
class Environment {
 public:
  Environment() = default;
  explicit Environment(Strings entries) : entries_(std::move(entries)) {}
  static Environment current();

  [[nodiscard]] std::optional<std::string> get(std::string_view name) const;
  // The value, or "" if it is unset.
  [[nodiscard]] std::string text(std::string_view name) const { return get(name).value_or(""); }
  // Set to anything but "", "0", "false", "no" or "off".
  [[nodiscard]] bool is_on(std::string_view name) const;
  [[nodiscard]] Strings names() const;
  [[nodiscard]] const Strings& entries() const { return entries_; }

  void set(std::string_view name, std::string_view value);
  void unset(std::string_view name);

 private:
  Strings entries_;
};

}  // namespace glowplug
