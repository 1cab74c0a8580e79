#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "base/error.hpp"

namespace glowplug {

// The only way that parsers look at untrusted bytes: a read past the end throws.
class Bytes {
 public:
  Bytes() = default;
  explicit Bytes(std::string_view text) : text_(text) {}

  [[nodiscard]] std::string_view text() const { return text_; }
  [[nodiscard]] std::uint64_t size() const { return text_.size(); }

  [[nodiscard]] Bytes part(std::uint64_t offset, std::uint64_t count) const {
    if (offset > size() || count > size() - offset) throw Error("corrupt: a field lies outside its table");
    return Bytes(text_.substr(offset, count));
  }

  [[nodiscard]] std::uint8_t u8(std::uint64_t offset) const { return number<std::uint8_t>(offset); }
  [[nodiscard]] std::uint16_t u16(std::uint64_t offset) const { return number<std::uint16_t>(offset); }
  [[nodiscard]] std::uint32_t u32(std::uint64_t offset) const { return number<std::uint32_t>(offset); }
  [[nodiscard]] std::uint64_t u64(std::uint64_t offset) const { return number<std::uint64_t>(offset); }

  // Up to the next NUL, or to the end if there is none.
  [[nodiscard]] std::string_view c_string(std::uint64_t offset) const {
    if (offset > size()) throw Error("corrupt: a name lies outside its string table");
    const std::string_view rest = text_.substr(offset);
    return rest.substr(0, rest.find('\0'));
  }

 private:
  template <typename Number>
  [[nodiscard]] Number number(std::uint64_t offset) const {
    static_assert(std::endian::native == std::endian::little);
    Number value = 0;
    std::memcpy(&value, part(offset, sizeof value).text_.data(), sizeof value);
    return value;
  }

  std::string_view text_;
};

}  // namespace glowplug
