#include "binary/static_archive.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "binary/limits.hpp"

namespace glowplug {
namespace {

constexpr std::string_view magic = "!<arch>\n";
constexpr std::uint64_t header_size = 60;

// GNU ar ends a name with a slash, and writes a long one as "/OFFSET" into the member called "//".
std::string full_name(std::string_view name, std::string_view long_names) {
  const auto offset = name.starts_with('/') ? parse_integer(name.substr(1)) : std::nullopt;
  if (offset >= 0 && static_cast<std::uint64_t>(*offset) < long_names.size()) name = long_names.substr(*offset);
  return printable(name.substr(0, name.find('/')));
}

}  // namespace

bool is_static_archive(std::string_view start) {
  return start.starts_with(magic);
}

void for_each_object(Source& archive, const std::function<void(Source& object, std::uint64_t offset)>& visit) {
  std::string long_names;
  std::uint64_t count = 0;
  for (std::uint64_t at = magic.size(); at < archive.size();) {
    if (++count > limits::members) throw Error(fmt::format("over the limit of {} members", limits::members));
    const std::string_view header = archive.read({at, header_size}, "a member's header").text();
    const std::string name(trim(header.substr(0, 16)));
    const auto size = parse_integer(trim(header.substr(48, 10)));
    if (!header.ends_with("`\n") || !size || *size < 0) {
      throw Error(fmt::format("corrupt: there is no member's header at offset {}", at));
    }
    const Extent extent{at + header_size, static_cast<std::uint64_t>(*size)};
    try {
      SliceSource member(archive, extent, "it");
      if (name == "//") {
        long_names = member.read_up_to(0, limits::table_bytes).text();
      } else if (name != "/" && name != "/SYM64/") {
        visit(member, extent.offset);
      }
    } catch (const Error& error) {
      throw Error(fmt::format("member '{}': {}", full_name(name, long_names), error.what()));
    }
    at = extent.end() + extent.end() % 2;
  }
}

}  // namespace glowplug
