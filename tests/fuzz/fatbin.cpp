// Fat binaries with the images in them, and PTX.
#include "exercise.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  glowplug::MemorySource file(glowplug::fuzz::text_of(data, size));
  glowplug::fuzz::read_and_judge(file);
  return 0;
}
