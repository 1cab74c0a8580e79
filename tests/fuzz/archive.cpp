// Every kind of archive, and the decompression around it or in it.
#include "binary/archive.hpp"

#include "binary/zip.hpp"
#include "exercise.hpp"

// A damaged member does not keep the others from being read.
static void read_member(glowplug::Source& file, const glowplug::ZipMember& member) {
  try {
    read_zip_member(file, member, glowplug::fuzz::read_and_judge);
  } catch (const glowplug::Error&) {
    return;
  }
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace glowplug;
  MemorySource file(fuzz::text_of(data, size));
  try {
    if (is_zip(fuzz::text_of(data, size))) {
      for (const ZipMember& member : list_zip(file).members) read_member(file, member);
    } else {
      StreamSource stream(unpacking(file), {});
      for_each_member(stream, [](const Member&, Source& content) { fuzz::read_and_judge(content); });
    }
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
