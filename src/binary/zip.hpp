#pragma once

#include <functional>
#include <string>
#include <vector>

#include "binary/source.hpp"

// Reading only, with ZIP64: wheels and .conda packages. Records are laid out as in PKWARE's APPNOTE.TXT, section 4.3.
namespace glowplug {

struct ZipMember {
  std::string name;
  std::uint64_t header_offset = 0;
  std::uint64_t packed_size = 0;
  std::uint64_t size = 0;
  std::uint32_t crc = 0;
  int method = 0;
  bool is_encrypted = false;
  bool is_link = false;  // its content is the target
};

bool is_zip(std::string_view start);

// In the order of their data, without folders.
std::vector<ZipMember> list_zip(Source& archive);

void read_zip_member(Source& archive, const ZipMember& member, const std::function<void(Source&)>& use);

}  // namespace glowplug
