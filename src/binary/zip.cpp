#include "binary/zip.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>

#include "binary/limits.hpp"
#include "binary/stream_source.hpp"

namespace glowplug {
namespace {

constexpr std::string_view member_magic = "PK\x03\x04";
constexpr std::string_view entry_magic = "PK\x01\x02";
constexpr std::string_view end_magic = "PK\x05\x06";
constexpr std::string_view end64_magic = "PK\x06\x06";
constexpr std::string_view locator_magic = "PK\x06\x07";

Extent find_directory(Source& archive) {
  constexpr std::uint64_t end_size = 22;
  constexpr std::uint64_t locator_size = 20;
  constexpr std::uint64_t longest_comment = 0xffff;
  const std::uint64_t tail_size = std::min(archive.size(), locator_size + end_size + longest_comment);
  const Bytes tail = archive.read({archive.size() - tail_size, tail_size}, "the end of the zip file");
  const auto end = tail_size < end_size ? std::string_view::npos : tail.text().rfind(end_magic, tail_size - end_size);
  if (end == std::string_view::npos) throw Error("truncated: the zip file has no directory at its end");
  if (end < locator_size || !tail.text().substr(end - locator_size).starts_with(locator_magic)) {
    return {tail.u32(end + 16), tail.u32(end + 12)};
  }
  const Bytes end64 = archive.read({tail.u64(end - locator_size + 8), 56}, "the ZIP64 end record");
  if (!end64.text().starts_with(end64_magic)) throw Error("corrupt: the ZIP64 end record is missing");
  return {end64.u64(48), end64.u64(40)};
}

// A field too large for 32 bits is all ones, and stands in an extra record instead.
void read_wide_fields(Bytes extra, ZipMember& member) {
  constexpr std::uint16_t zip64_record = 1;
  for (std::uint64_t at = 0; at + 4 <= extra.size(); at += 4 + extra.u16(at + 2)) {
    if (extra.u16(at) != zip64_record) continue;
    std::uint64_t next = at + 4;
    for (std::uint64_t* field : {&member.size, &member.packed_size, &member.header_offset}) {
      if (*field == 0xffffffff) *field = extra.u64(std::exchange(next, next + 8));
    }
  }
}

}  // namespace

bool is_zip(std::string_view start) {
  return start.starts_with(member_magic) || start.starts_with(end_magic);
}

std::vector<ZipMember> list_zip(Source& archive) {
  const Extent extent = find_directory(archive);
  archive.require(extent, "the zip directory");
  if (extent.size > limits::table_bytes) {
    throw Error(fmt::format("the zip directory is over the limit of {} MiB", limits::table_bytes >> 20));
  }
  const Bytes directory = archive.read(extent, "the zip directory");
  std::vector<ZipMember> members;
  for (std::uint64_t at = 0; at < directory.size();) {
    constexpr std::uint64_t entry_size = 46;
    const Bytes entry = directory.part(at, entry_size);
    if (!entry.text().starts_with(entry_magic)) throw Error("corrupt: the zip directory has a damaged entry");
    ZipMember member{.name = std::string(directory.part(at + entry_size, entry.u16(28)).text()),
                     .header_offset = entry.u32(42),
                     .packed_size = entry.u32(20),
                     .size = entry.u32(24),
                     .crc = entry.u32(16),
                     .method = entry.u16(10),
                     .is_encrypted = (entry.u16(8) & 1) != 0,
                     .is_link = S_ISLNK(entry.u16(40))};
    read_wide_fields(directory.part(at + entry_size + entry.u16(28), entry.u16(30)), member);
    at += entry_size + entry.u16(28) + entry.u16(30) + entry.u16(32);
    if (!member.name.ends_with('/')) members.push_back(std::move(member));
  }
  std::ranges::sort(members, {}, &ZipMember::header_offset);
  // Members that share their data are how a small file is made to unpack without end.
  const auto overlap = [](const ZipMember& left, const ZipMember& right) {
    return left.packed_size >= right.header_offset - left.header_offset;
  };
  if (std::ranges::adjacent_find(members, overlap) != members.end()) throw Error("corrupt: zip members overlap");
  return members;
}

void read_zip_member(Source& archive, const ZipMember& member, const std::function<void(Source&)>& use) {
  if (member.is_encrypted) throw Error("it is encrypted");
  constexpr std::uint64_t header_size = 30;
  const Bytes header = archive.read({member.header_offset, header_size}, "its header");
  if (!header.text().starts_with(member_magic)) throw Error("corrupt: its header is damaged");
  const std::uint64_t start = member.header_offset + header_size + header.u16(26) + header.u16(28);
  SliceSource packed(archive, {start, member.packed_size}, "its data");
  if (member.method == 0) return use(packed);

  static const std::map<int, Codec> codecs{{8, Codec::deflate}, {12, Codec::bzip2}, {93, Codec::zstd}};
  if (!codecs.contains(member.method)) {
    throw Error(fmt::format("zip method {} is not supported; unpack it first", member.method));
  }
  StreamSource unpacked(packed, {.codec = codecs.at(member.method), .size = member.size, .crc = member.crc});
  use(unpacked);
}

}  // namespace glowplug
