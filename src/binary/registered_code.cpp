#include "binary/registered_code.hpp"

#include <algorithm>

#include "binary/elf.hpp"
#include "binary/gpu_code.hpp"

namespace glowplug {

bool registers_gpu_code(Source& source) {
  if (!is_elf(source.read_up_to(0, recognition_bytes).text())) return false;
  return std::ranges::count(read_elf_sections(source, read_elf_header(source)), ".nv_fatbin", &ElfSection::name) > 0;
}

}  // namespace glowplug
