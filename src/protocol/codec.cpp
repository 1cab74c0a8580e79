#include "protocol/codec.hpp"

#include <charconv>

namespace glowplug::protocol {
namespace {

template <typename Number>
void put_number(Writer& out, Number it) {
  char text[32];
  out.add({text, std::to_chars(text, text + sizeof text, it).ptr});
}

template <typename Number>
void get_number(Reader& in, Number& it) {
  const std::string_view word = in.next();
  const auto [end, error] = std::from_chars(word.begin(), word.end(), it);
  if (error != std::errc() || end != word.end()) in.fail();
}

}  // namespace

std::string_view Reader::next() {
  const std::size_t end = rest_.find('\0');
  if (end == std::string_view::npos) fail();
  if (has_failed_) return {};
  const std::string_view word = rest_.substr(0, end);
  rest_.remove_prefix(end + 1);
  return word;
}

void put(Writer& out, const std::string& it) {
  out.add(it);
}

void put(Writer& out, std::int64_t it) {
  put_number(out, it);
}

void put(Writer& out, double it) {
  put_number(out, it);
}

void put(Writer& out, bool it) {
  out.add(it ? "1" : "0");
}

void get(Reader& in, std::string& it) {
  it = in.next();
}

void get(Reader& in, std::int64_t& it) {
  get_number(in, it);
}

void get(Reader& in, double& it) {
  get_number(in, it);
}

void get(Reader& in, bool& it) {
  it = in.next() == "1";
}

}  // namespace glowplug::protocol
