#pragma once

#include <functional>
#include <string>
#include <vector>

#include "binary/archive_reader.hpp"

// Wheels and .conda packages. They are listed once, and then any thread can read any member.
namespace glowplug {

struct ZipMember {
  ArchiveReader::Header header;
  Extent packed;  // from its data to the next member's, so members that overlap cannot be made to unpack without end
};

struct ZipListing {
  std::vector<ZipMember> members;  // in the order of their data, without folders
  std::string damage;              // why the list ends early, if it does
};

bool is_zip(std::string_view start);

ZipListing list_zip(Source& archive);

void read_zip_member(Source& archive, const ZipMember& member, const std::function<void(Source&)>& use);

}  // namespace glowplug
