#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "probe/protocol.hpp"

// How the records of python/glowplug/_agent/protocol.py become bytes. records.py is the agent's side.
//
//   word     = any bytes but zero, then a zero      a text, a number, or the name of a choice
//   optional = "0" | "1" value
//   list     = count value*
//   record   = its fields' values, in order
//   family   = the member's name, then that record
namespace glowplug::protocol {

struct Writer {
  std::string bytes;
  void add(std::string_view word) { bytes.append(word.substr(0, word.find('\0'))).push_back('\0'); }
};

// After a failure it gives empty words, and every list ends.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}
  std::string_view next();
  void fail() { has_failed_ = true; }
  [[nodiscard]] bool has_failed() const { return has_failed_; }
  [[nodiscard]] bool has_read_all() const { return !has_failed_ && rest_.empty(); }

 private:
  std::string_view rest_;
  bool has_failed_ = false;
};

void put(Writer& out, const std::string& it);
void put(Writer& out, std::int64_t it);
void put(Writer& out, double it);
void put(Writer& out, bool it);
void get(Reader& in, std::string& it);
void get(Reader& in, std::int64_t& it);
void get(Reader& in, double& it);
void get(Reader& in, bool& it);

template <typename T>
concept Choice = requires(T it) { names_like(it); };

template <Choice T>
std::optional<T> choice_named(std::string_view name) {
  const auto names = names_like(T());
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (names[index] == name) return static_cast<T>(index);
  }
  return std::nullopt;
}

template <Choice T>
void put(Writer& out, T it) {
  out.add(name_of(it));
}

template <Choice T>
void get(Reader& in, T& it) {
  const auto found = choice_named<T>(in.next());
  found ? void(it = *found) : in.fail();
}

template <typename T>
void put(Writer& out, const std::vector<T>& it) {
  put(out, static_cast<std::int64_t>(it.size()));
  for (const T& item : it) put(out, item);
}

template <typename T>
void get(Reader& in, std::vector<T>& it) {
  constexpr std::size_t most_reserved_bytes = 16 << 20;
  std::int64_t count = 0;
  get(in, count);
  it.reserve(std::clamp<std::int64_t>(count, 0, most_reserved_bytes / sizeof(T)));  // the count may be garbage
  while (count-- > 0 && !in.has_failed()) get(in, it.emplace_back());
}

template <typename T>
void put(Writer& out, const std::optional<T>& it) {
  put(out, it.has_value());
  if (it) put(out, *it);
}

template <typename T>
void get(Reader& in, std::optional<T>& it) {
  if (in.next() == "1") get(in, it.emplace());
}

template <typename T>
std::string encode(const T& value) {
  Writer out;
  put(out, value);
  return std::move(out.bytes);
}

// Nothing unless the bytes are exactly one such value.
template <typename T>
std::optional<T> decode(std::string_view bytes) {
  Reader in(bytes);
  std::optional<T> value(std::in_place);
  get(in, *value);
  if (!in.has_read_all()) value.reset();
  return value;
}

}  // namespace glowplug::protocol
