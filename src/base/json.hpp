#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace glowplug {

using Json = nlohmann::ordered_json;

// What every public document starts from.
inline Json json_document() {
  return {{"schema", 1}};
}

inline Json or_null(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

// Indented, with a final newline. Bytes that are not UTF-8 become U+FFFD.
std::string json_text(const Json& value);

}  // namespace glowplug
