#include "binary/tar.hpp"

#include <fmt/format.h>

#include <charconv>
#include <map>

#include "base/text.hpp"
#include "binary/limits.hpp"

namespace glowplug {
namespace {

constexpr std::uint64_t block_size = 512;

// Octal, or big-endian binary if the first bit is set.
std::uint64_t number_in(Bytes field) {
  std::uint64_t value = 0;
  if ((field.u8(0) & 0x80) != 0) {
    for (std::uint64_t at = 1; at < field.size(); ++at) value = value << 8 | field.u8(at);
    return value;
  }
  const std::string_view digits = trim(field.c_string(0));
  std::from_chars(digits.begin(), digits.end(), value, 8);
  return value;
}

bool has_valid_checksum(Bytes header) {
  constexpr Extent field{148, 8};
  std::uint64_t sum = 0;
  for (std::uint64_t at = 0; at < block_size; ++at) sum += field.holds(at) ? ' ' : header.u8(at);
  return sum == number_in(header.part(field.offset, field.size));
}

// What an earlier record says of the next member: "path", "linkpath" and "size".
using Overrides = std::map<std::string, std::string>;

// Each record is "LENGTH KEY=VALUE\n".
void read_pax_records(std::string_view text, Overrides& overrides) {
  while (!text.empty()) {
    const auto space = text.find(' ');
    const auto equals = text.find('=');
    const std::uint64_t length = parse_integer(text.substr(0, space)).value_or(0);
    if (length > text.size() || space >= equals || equals >= length) throw Error("corrupt: a pax record is damaged");
    overrides[std::string(text.substr(space + 1, equals - space - 1))] = text.substr(equals + 1, length - equals - 2);
    text.remove_prefix(length);
  }
}

TarMember member_of(Bytes header, Overrides overrides) {
  const bool is_posix = header.part(257, 6).c_string(0) == "ustar";
  const std::string_view prefix = is_posix ? header.part(345, 155).c_string(0) : "";
  overrides.try_emplace("path", (fs::path(prefix) / header.part(0, 100).c_string(0)).string());
  overrides.try_emplace("linkpath", header.part(157, 100).c_string(0));
  const fs::path name = fs::path(overrides["path"]).lexically_normal();
  const fs::path link = overrides["linkpath"];
  const bool is_hard_link = header.u8(156) == '1';  // its target counts from the top
  return {name, is_hard_link ? link.lexically_normal().lexically_relative(name.parent_path()) : link};
}

}  // namespace

bool is_tar(std::string_view start) {
  return start.size() >= block_size && start.substr(257).starts_with("ustar");
}

void for_each_tar_member(Source& archive, const std::function<void(const TarMember&, Source&)>& visit) {
  Overrides overrides;
  for (std::uint64_t at = 0, count = 0; count < 2 * limits::members; ++count) {
    const std::string block(archive.read({at, block_size}, "a tar header").text());
    if (block.find_first_not_of('\0') == std::string::npos) return;
    const Bytes header(block);
    if (!has_valid_checksum(header)) throw Error(fmt::format("corrupt: the tar header at offset {} is damaged", at));
    const char type = static_cast<char>(header.u8(156));
    const bool describes_next = type == 'x' || type == 'L' || type == 'K';
    Extent extent{at + block_size, number_in(header.part(124, 12))};
    if (!describes_next && overrides.contains("size")) extent.size = parse_integer(overrides["size"]).value_or(0);
    if (extent.size > limits::member_bytes) {
      throw Error(fmt::format("a member is over the limit of {} GiB", limits::member_bytes >> 30));
    }
    SliceSource content(archive, extent, "a tar member");
    at = extent.offset + (extent.size + block_size - 1) / block_size * block_size;

    if (describes_next) {
      if (extent.size > limits::name_bytes) throw Error("a member's name or attributes are over the limit of 64 KiB");
      const Bytes text = content.read_up_to(0, extent.size);
      if (type == 'x') read_pax_records(text.text(), overrides);
      if (type != 'x') overrides[type == 'L' ? "path" : "linkpath"] = text.c_string(0);
      continue;
    }
    const TarMember member = member_of(header, std::exchange(overrides, {}));
    if (type == '\0' || (type >= '0' && type <= '2')) visit(member, content);
  }
  throw Error(fmt::format("over the limit of {} members", limits::members));
}

}  // namespace glowplug
