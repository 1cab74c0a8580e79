#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "binary/fatbin.hpp"

// What is inside one cubin or one piece of PTX.
namespace glowplug {

// What the start of one image says.
struct ImageFacts {
  bool has_code = true;  // true unless the image proves otherwise
  bool only_returns = false;
  Strings kernels;
  Version toolkit;
};

// Decompresses no more than the start of the image.
ImageFacts read_image_facts(Source& source, const Image& image);

// True of the first bytes of a PTX file.
bool is_ptx(std::string_view start);

// For an image that is a file of its own. Both throw if it is damaged.
Image describe_cubin(Source& source);
Image describe_ptx(Source& source);

}  // namespace glowplug
