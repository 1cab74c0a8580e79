#pragma once

#include <functional>
#include <string>

#include "binary/source.hpp"

// POSIX ustar, with the long names and sizes of GNU tar and pax.
namespace glowplug {

struct TarMember {
  std::string name;
  std::string link;  // the target of a link, relative to the link's folder; empty for a file
};

bool is_tar(std::string_view start);

// Visits files and links in order.
void for_each_tar_member(Source& archive, const std::function<void(const TarMember&, Source& content)>& visit);

}  // namespace glowplug
