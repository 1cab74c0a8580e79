#include "binary/zip.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "binary/stream_source.hpp"

namespace glowplug {
namespace {

constexpr std::string_view member_magic = "PK\x03\x04";
constexpr std::string_view empty_magic = "PK\x05\x06";

StreamSource::Read open_member(Source& from_header, std::uint64_t header_size, const ArchiveReader::Header& listed) {
  const auto reader = std::make_shared<ArchiveReader>(from_header, ArchiveReader::Input::zip_member);
  const auto header = reader->next();
  if (!header || header->method != listed.method || reader->position() != header_size) {
    throw Error("corrupt: its header is damaged");
  }
  return [reader, left = listed.size](std::span<char> output) mutable {
    const std::size_t count = reader->read(output);
    left -= count;
    // The checksum is compared when a read meets the end.
    if (char more = 0; left == 0 && reader->read({&more, 1}) != 0) throw Error("corrupt: it is longer than it says");
    return count;
  };
}

// libarchive says where a member's data begins, but a second reader must start at the header before it.
std::uint64_t size_of_header(Source& archive, std::uint64_t data_offset) {
  for (const std::uint64_t reach : {1 << 10, 129 << 10}) {
    const std::uint64_t size = std::min(reach, data_offset);
    const std::size_t found = archive.read({data_offset - size, size}, "its header").text().rfind(member_magic);
    if (found != std::string_view::npos) return size - found;
  }
  throw Error("corrupt: its header is damaged");
}

}  // namespace

bool is_zip(std::string_view start) {
  return start.starts_with(member_magic) || start.starts_with(empty_magic);
}

ZipListing list_zip(Source& archive) {
  ZipListing listing;
  if (archive.read_up_to(0, empty_magic.size()).text() == empty_magic) return listing;
  std::vector<ZipMember>& members = listing.members;
  try {
    ArchiveReader reader(archive, ArchiveReader::Input::zip);
    while (std::optional<ArchiveReader::Header> header = reader.next()) {
      const std::uint64_t start = std::min(reader.position(), archive.size());
      if (!members.empty()) {
        Extent& previous = members.back().packed;
        if (start < previous.offset) throw Error("corrupt: zip members overlap");
        previous.size = start - previous.offset;
      }
      members.push_back({std::move(*header), {start, archive.size() - start}});
    }
  } catch (const Error& error) {
    listing.damage = error.what();
    if (!members.empty()) listing.damage += fmt::format(", after the member '{}'", members.back().header.name);
  }
  std::erase_if(members, [](const ZipMember& member) {
    return !member.header.is_file && member.header.link.empty() && member.header.damage.empty();
  });
  return listing;
}

void read_zip_member(Source& archive, const ZipMember& member, const std::function<void(Source&)>& use) {
  const ArchiveReader::Header& header = member.header;
  if (header.is_encrypted) throw Error("it is encrypted");
  if (!header.damage.empty()) throw Error(header.damage);
  if (header.method == "uncompressed") {
    SliceSource packed(archive, member.packed, "its data");
    SliceSource content(packed, {0, header.size}, "its data");
    return use(content);
  }
  const std::uint64_t header_size = size_of_header(archive, member.packed.offset);
  SliceSource whole(archive, {member.packed.offset - header_size, header_size + member.packed.size}, "its data");
  StreamSource content([&] { return open_member(whole, header_size, header); }, {.size = header.size});
  use(content);
}

}  // namespace glowplug
