// A saved process. Integers are the machine's own; a snapshot never leaves its kind of CPU.
//
//   <snapshot> ::= <tables> <padding to a page> <pages> <anything>
//   <tables>   ::= Header File{file_count} Region{region_count} <paths>
//   <paths>    ::= path_bytes bytes: an absolute path for each File, each ending in NUL
//   <pages>    ::= the contents of each Region whose source is `snapshot` or `copy`, up to memory_bytes
//
// Regions are sorted and never overlap; each becomes one mapping. Registers, signal handlers and the like have no
// table: they lie on the saved stack. The header is written last, so a save that was cut short has no magic.
#pragma once

#include <cstdint>

namespace glowplug::snapshot {

constexpr char magic[16] = "glowplug memory";
constexpr std::uint32_t format_version = 1;
constexpr std::uint64_t page_bytes = 4096;

struct Header {
  char magic[16];
  std::uint32_t version;
  std::uint32_t file_count;
  std::uint64_t memory_bytes;  // all that save() wrote, from offset 0, header included
  std::uint64_t checksum;      // of the rest of the tables, from the next field on
  std::uint32_t region_count;
  std::uint32_t path_bytes;
  std::uint64_t stack_pointer;
  std::uint64_t thread_pointer;
  std::uint64_t program_break;
  std::uint64_t cpu_permissions;  // register sets that the process had asked the kernel for
  std::uint64_t vdso_checksum;
};

// A file from which unchanged pages are mapped again.
struct File {
  std::uint64_t bytes;
  std::int64_t modified_seconds;
  std::uint32_t modified_nanoseconds;
  std::uint32_t path_offset;
  std::uint64_t device;  // these two are not checked: they tell which of the loader's records to correct
  std::uint64_t inode;
};

enum class Source : std::uint8_t {
  zeros,
  file,      // mapped from File number `file`, at `offset`
  snapshot,  // mapped privately from the snapshot, at `offset`
  copy,      // read from the snapshot, at `offset`, into anonymous memory
};

namespace mark {
constexpr std::uint16_t shared = 1 << 0;
constexpr std::uint16_t no_reserve = 1 << 1;
constexpr std::uint16_t wipe_on_fork = 1 << 2;
constexpr std::uint16_t dont_fork = 1 << 3;
constexpr std::uint16_t dont_dump = 1 << 4;
constexpr std::uint16_t huge_pages = 1 << 5;
constexpr std::uint16_t no_huge_pages = 1 << 6;
constexpr std::uint16_t droppable = 1 << 7;
constexpr std::uint16_t anonymous = 1 << 8;  // in the saved process, whatever the source is now
constexpr std::uint16_t stack = 1 << 9;
constexpr std::uint16_t vdso = 1 << 10;
constexpr std::uint16_t guard = 1 << 11;  // pages that fault whatever their protection, as below a thread's stack
}  // namespace mark

struct Region {
  std::uint64_t start;
  std::uint64_t end;
  std::uint64_t offset;
  std::uint32_t file;
  Source source;
  std::uint8_t protection;  // PROT_*
  std::uint16_t marks;
};

constexpr bool is_stored(const Region& region) {
  return region.source == Source::snapshot || region.source == Source::copy;
}

constexpr std::uint64_t table_bytes(const Header& header) {
  return sizeof(Header) + header.file_count * sizeof(File) + header.region_count * sizeof(Region) + header.path_bytes;
}

}  // namespace glowplug::snapshot
