#pragma once

#include <cstddef>
#include <span>

#include "probe/snapshot/format.hpp"
#include "probe/snapshot/memory.hpp"

namespace glowplug::snapshot {

// A view of a snapshot's tables, which lie in memory as they do in the file.
struct Tables {
  const Header* header = nullptr;

  [[nodiscard]] std::span<const File> files() const {
    return {at<File>(address_of(header) + sizeof(Header)), header->file_count};
  }
  [[nodiscard]] std::span<const Region> regions() const {
    return {at<Region>(address_of(files().data()) + files().size_bytes()), header->region_count};
  }
  [[nodiscard]] const char* path_of(const File& file) const {
    return at<char>(address_of(regions().data()) + regions().size_bytes() + file.path_offset);
  }
  [[nodiscard]] std::uint64_t checksum() const {
    const Address start = address_of(header);
    return checksum_of({start + offsetof(Header, region_count), start + table_bytes(*header)});
  }
};

}  // namespace glowplug::snapshot
