#pragma once

#include "base/text.hpp"

namespace glowplug {

// Brings what loading these modules and libraries will read into the page cache, many at a time, in order: folders,
// bytecode, and the loader's parts of each library and of the libraries that it needs.
void fetch_files(const Strings& files);

// The same, but it returns at once if they seem to be there already.
void read_ahead(const Strings& files);

// By the name alone: "x.so" or "x.so.1.2".
bool is_library_name(std::string_view path);

}  // namespace glowplug
