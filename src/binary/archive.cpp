#include "binary/archive.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "binary/limits.hpp"

namespace glowplug {

bool is_packed(std::string_view start) {
  return !start.empty() && ArchiveReader::recognises(start, ArchiveReader::Input::packed);
}

// Zeros would pass for a tar file with no members.
bool is_sequence(std::string_view start) {
  return !start.empty() && start[0] != '\0' && ArchiveReader::recognises(start, ArchiveReader::Input::sequence);
}

bool is_system_package(std::string_view start) {
  return start.starts_with("!<arch>\ndebian-binary") || start.starts_with("\xed\xab\xee\xdb");
}

bool is_static_archive(std::string_view start) {
  return start.starts_with("!<arch>\n") && !is_system_package(start);
}

std::string_view unread_archive_kind(std::string_view start) {
  using namespace std::string_view_literals;
  if (start.starts_with("7z\xbc\xaf\x27\x1c")) return "a 7z archive";
  if (start.starts_with("Rar!\x1a\x07")) return "a RAR archive";
  if (start.starts_with("MSCF\0\0\0\0"sv)) return "a cabinet file";
  if (start.starts_with("\x89LZO\0"sv)) return "packed with lzop";
  if (start.starts_with("hsqs")) return "a SquashFS image";
  if (start.starts_with("#!/usr/bin/env run-singularity")) return "an Apptainer image";
  const bool is_installer =
      contains(start, "generated using Makeself") || contains(start, "NVIDIA Accelerated Graphics");
  return start.starts_with("#!") && is_installer ? "a self-extracting installer" : "";
}

StreamSource::Open unpacking(Source& packed) {
  return [&packed]() -> StreamSource::Read {
    const auto reader = std::make_shared<ArchiveReader>(packed, ArchiveReader::Input::packed);
    const bool is_empty = !reader->next();
    return [reader, is_empty](std::span<char> output) { return is_empty ? 0 : reader->read(output); };
  };
}

void for_each_member(Source& sequence, const std::function<void(const Member&, Source&)>& visit) {
  ArchiveReader reader(sequence, ArchiveReader::Input::sequence);
  std::uint64_t count = 0;
  while (std::optional<ArchiveReader::Header> header = reader.next()) {
    if (++count > limits::members) throw Error(fmt::format("over the limit of {} members", limits::members));
    if (header->name.size() > limits::name_bytes) {
      throw Error(fmt::format("a member's name is over the limit of {} KiB", limits::name_bytes >> 10));
    }
    if (header->size > limits::member_bytes) {
      throw Error(fmt::format("a member is over the limit of {} GiB", limits::member_bytes >> 30));
    }
    if (!header->is_file && header->link.empty()) continue;
    const Extent extent{reader.position(), header->is_sparse ? 0 : header->size};
    SliceSource content(sequence, extent, "member '" + header->name + "'");
    visit({std::move(*header), extent.offset}, content);
    // libarchive skips a member unseen, and would take the end of a stream that is cut within it for the proper one.
    if (extent.size > 0 && sequence.is_sequential()) content.read({extent.size - 1, 1}, "its end");
  }
}

}  // namespace glowplug
