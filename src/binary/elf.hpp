#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/text.hpp"
#include "binary/source.hpp"

// 64-bit little-endian ELF: what x86-64 and AArch64 programs, and cubins, are.
namespace glowplug {

namespace elf_machine {
constexpr int x86_64 = 62;
constexpr int aarch64 = 183;
constexpr int cuda = 190;
#ifdef __x86_64__
constexpr int host = x86_64;
#else
constexpr int host = aarch64;
#endif
}  // namespace elf_machine

struct ElfHeader {
  int machine = 0;
  bool is_object = false;  // not linked yet
  int abi_version = 0;
  std::uint32_t version = 0;
  std::uint32_t flags = 0;
  Extent segment_table;
  Extent section_table;
  std::uint32_t names_index = 0;
};

struct ElfSection {
  std::string name;  // cut short if it is very long
  Extent extent;
  bool is_data = false;  // in the file, loaded into memory, and not code
};

// What the dynamic loader reads.
struct Linkage {
  int machine = 0;
  bool is_program = false;  // it names an interpreter
  std::string soname;
  Strings needed;
  Strings rpath;  // as written, with $ORIGIN; empty if there is a RUNPATH, which overrides it
  Strings runpath;
  bool skips_default_folders = false;       // -z nodeflib
  std::map<std::string, Strings> versions;  // "libc.so.6": {"GLIBC_2.17", ...}
};

// True of the first bytes of a 64-bit little-endian ELF file.
bool is_elf(std::string_view start);

ElfHeader read_elf_header(Source& source);
std::vector<ElfSection> read_elf_sections(Source& source, const ElfHeader& header);
// Empty but for `machine` if the file is not linked dynamically.
Linkage read_linkage(Source& source);

// These tell a sequential source which parts the two calls above will come back for.
void keep_for_sections(Source& source, const ElfHeader& header);
void keep_for_linkage(Source& source);

}  // namespace glowplug
