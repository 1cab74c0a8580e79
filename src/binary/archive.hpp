#pragma once

#include <functional>

#include "binary/archive_reader.hpp"
#include "binary/stream_source.hpp"

// Archives that are read from start to end, and the compression around them. zip.hpp has the other kind.
namespace glowplug {

// These look at a file's first KiB.
bool is_packed(std::string_view start);          // gzip, bzip2, xz, zstd and the like, or an rpm
bool is_sequence(std::string_view start);        // tar, ar or cpio, with at least one member
bool is_system_package(std::string_view start);  // .deb or .rpm
bool is_static_archive(std::string_view start);
// "7z", for a kind of archive that glowplug knows but does not read. Else empty.
std::string_view unread_archive_kind(std::string_view start);

// For a StreamSource of what `packed` holds.
StreamSource::Open unpacking(Source& packed);

struct Member {
  ArchiveReader::Header header;
  std::uint64_t offset = 0;
};

// Visits the files and links of a sequence in order.
void for_each_member(Source& sequence, const std::function<void(const Member&, Source& content)>& visit);

}  // namespace glowplug
