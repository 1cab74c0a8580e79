#include "binary/elf.hpp"

#include <elf.h>
#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "binary/limits.hpp"

namespace glowplug {
namespace {

constexpr std::uint64_t segment_size = sizeof(Elf64_Phdr);
constexpr std::uint64_t section_size = sizeof(Elf64_Shdr);

struct Segment {
  std::uint32_t type = 0;
  std::uint64_t address = 0;
  Extent extent;
};

std::string copy_table(Source& source, Extent extent, std::string_view what) {
  source.require(extent, what);
  if (extent.size > limits::table_bytes) {
    throw Error(fmt::format("{} is over the limit of {} MiB", what, limits::table_bytes >> 20));
  }
  return std::string(source.read(extent, what).text());
}

std::vector<Segment> read_segments(Source& source, const ElfHeader& header) {
  if (header.segment_table.size == 0) return {};
  const Bytes table = source.read(header.segment_table, "the ELF segment table");
  std::vector<Segment> segments;
  for (std::uint64_t at = 0; at < table.size(); at += segment_size) {
    segments.push_back({table.u32(at), table.u64(at + 16), {table.u64(at + 8), table.u64(at + 32)}});
  }
  return segments;
}

std::uint64_t offset_of(std::uint64_t address, const std::vector<Segment>& segments) {
  for (const Segment& segment : segments) {
    if (segment.type == PT_LOAD && Extent{segment.address, segment.extent.size}.holds(address)) {
      return segment.extent.offset + (address - segment.address);
    }
  }
  throw Error("corrupt: the dynamic section points outside every ELF segment");
}

// Reads the few strings that are wanted in the order of the file: the table is large, and the source may be a stream.
std::map<std::uint64_t, std::string> read_strings(Source& source, Extent table, std::vector<std::uint64_t> offsets) {
  source.require(table, "the dynamic string table");
  std::ranges::sort(offsets);
  std::map<std::uint64_t, std::string> strings;
  std::uint64_t total = 0;
  for (const std::uint64_t offset : offsets) {
    if (offset >= table.size) throw Error("corrupt: a library's name lies outside the dynamic string table");
    const auto up_to = [&](std::uint64_t count) {
      return source.read_up_to(table.offset + offset, std::min(count, table.size - offset)).c_string(0);
    };
    constexpr std::uint64_t usual = 256;
    std::string_view text = up_to(usual);
    if (text.size() == usual) text = up_to(limits::name_bytes);
    total += text.size();
    if (text.size() == limits::name_bytes || total > limits::table_bytes) {
      throw Error(fmt::format("a name in the dynamic section is over the limit of {} KiB", limits::name_bytes >> 10));
    }
    strings[offset] = text;
  }
  return strings;
}

// Pairs of string offsets: a library, and a symbol version that is needed from it.
std::vector<std::pair<std::uint64_t, std::uint64_t>> read_version_needs(Source& source, std::uint64_t at) {
  std::vector<std::pair<std::uint64_t, std::uint64_t>> needs;
  for (std::uint32_t next = 1; next != 0; at += next) {
    const Bytes library = source.read({at, sizeof(Elf64_Verneed)}, "the table of needed versions");
    const std::uint32_t name = library.u32(4);
    next = library.u32(12);
    std::uint64_t version_at = at;
    for (std::uint32_t step = library.u32(8); step != 0 || version_at == at;) {
      if (step == 0 || needs.size() == limits::dynamic_entries) throw Error("corrupt: the table of needed versions");
      version_at += step;
      const Bytes version = source.read({version_at, sizeof(Elf64_Vernaux)}, "the table of needed versions");
      needs.emplace_back(name, version.u32(8));
      step = version.u32(12);
    }
  }
  return needs;
}

std::multimap<std::uint64_t, std::uint64_t> read_dynamic_tags(Source& source, Extent extent) {
  source.require(extent, "the dynamic section");
  std::multimap<std::uint64_t, std::uint64_t> tags;
  for (std::uint64_t at = 0; extent.size - at >= sizeof(Elf64_Dyn); at += sizeof(Elf64_Dyn)) {
    const Bytes entry = source.read({extent.offset + at, sizeof(Elf64_Dyn)}, "the dynamic section");
    if (entry.u64(0) == DT_NULL) break;
    if (tags.size() == limits::dynamic_entries) {
      throw Error(fmt::format("the dynamic section is over the limit of {} entries", limits::dynamic_entries));
    }
    tags.emplace(entry.u64(0), entry.u64(8));
  }
  return tags;
}

}  // namespace

bool is_elf(std::string_view start) {
  return start.starts_with(ELFMAG "\x02\x01");
}

ElfHeader read_elf_header(Source& source) {
  const Bytes bytes = source.read({0, sizeof(Elf64_Ehdr)}, "the ELF header");
  if (!is_elf(bytes.text())) throw Error("not a 64-bit little-endian ELF file");
  ElfHeader header{.machine = bytes.u16(18),
                   .is_object = bytes.u16(16) == ET_REL,
                   .abi_version = bytes.u8(EI_ABIVERSION),
                   .version = bytes.u32(20),
                   .flags = bytes.u32(48),
                   .segment_table = {bytes.u64(32), bytes.u16(56) * segment_size},
                   .section_table = {bytes.u64(40), bytes.u16(60) * section_size},
                   .names_index = bytes.u16(62)};
  if ((header.segment_table.size != 0 && bytes.u16(54) != segment_size) ||
      (header.section_table.size != 0 && bytes.u16(58) != section_size)) {
    throw Error("corrupt: the ELF header gives the wrong size for a table's entries");
  }
  if (header.section_table.offset != 0) source.require(header.section_table, "the ELF section table");
  return header;
}

std::vector<ElfSection> read_elf_sections(Source& source, const ElfHeader& header) {
  Extent extent = header.section_table;
  if (extent.offset == 0) return {};
  // Counts that do not fit the header's 16 bits stand in the first section.
  const Bytes first = source.read({extent.offset, section_size}, "the ELF section table");
  const std::uint64_t names_index = header.names_index == SHN_XINDEX ? first.u32(40) : header.names_index;
  if (extent.size == 0) extent.size = first.u32(32) * section_size;
  const std::string table_text = copy_table(source, extent, "the ELF section table");
  const Bytes table(table_text);
  if (names_index >= table.size() / section_size) throw Error("corrupt: the ELF sections have no table of names");

  const auto extent_at = [&](std::uint64_t at) { return Extent{table.u64(at + 24), table.u64(at + 32)}; };
  const std::string names = copy_table(source, extent_at(names_index * section_size), "the ELF section names");
  std::vector<ElfSection> sections;
  for (std::uint64_t at = 0; at < table.size(); at += section_size) {
    const std::uint32_t type = table.u32(at + 4);
    if (type == SHT_NULL || type == SHT_NOBITS || extent_at(at).size == 0) continue;
    constexpr std::size_t longest_name = 32;
    const std::string_view name = Bytes(std::string_view(names).substr(0, table.u32(at) + longest_name))  //
                                      .c_string(table.u32(at));
    const bool is_data = type == SHT_PROGBITS && (table.u64(at + 8) & (SHF_ALLOC | SHF_EXECINSTR)) == SHF_ALLOC;
    if (is_data) source.require(extent_at(at), "section " + printable(name));
    sections.push_back({std::string(name), extent_at(at), is_data});
  }
  return sections;
}

Linkage read_linkage(Source& source) {
  const ElfHeader header = read_elf_header(source);
  const std::vector<Segment> segments = read_segments(source, header);
  Linkage linkage{.machine = header.machine,
                  .is_program = std::ranges::count(segments, std::uint32_t{PT_INTERP}, &Segment::type) > 0};
  const auto dynamic = std::ranges::find(segments, std::uint32_t{PT_DYNAMIC}, &Segment::type);
  if (dynamic == segments.end()) return linkage;
  const auto tags = read_dynamic_tags(source, dynamic->extent);
  if (!tags.contains(DT_STRTAB) || !tags.contains(DT_STRSZ)) return linkage;
  const auto value = [&](std::uint64_t tag) { return tags.find(tag)->second; };

  std::vector<std::uint64_t> wanted;
  for (const auto& [tag, offset] : tags) {
    if (tag == DT_NEEDED || tag == DT_SONAME || tag == DT_RPATH || tag == DT_RUNPATH) wanted.push_back(offset);
  }
  std::vector<std::pair<std::uint64_t, std::uint64_t>> needs;
  if (tags.contains(DT_VERNEED)) needs = read_version_needs(source, offset_of(value(DT_VERNEED), segments));
  for (const auto& [library, version] : needs) wanted.insert(wanted.end(), {library, version});
  const auto strings = read_strings(source, {offset_of(value(DT_STRTAB), segments), value(DT_STRSZ)}, wanted);

  for (const auto& [tag, offset] : tags) {
    if (tag == DT_NEEDED) linkage.needed.push_back(strings.at(offset));
    if (tag == DT_SONAME) linkage.soname = strings.at(offset);
    if (tag == DT_RUNPATH) linkage.runpath = split(strings.at(offset), ':');
    if (tag == DT_RPATH && !tags.contains(DT_RUNPATH)) linkage.rpath = split(strings.at(offset), ':');
    if (tag == DT_FLAGS_1) linkage.skips_default_folders = (offset & DF_1_NODEFLIB) != 0;
  }
  for (const auto& [library, version] : needs) linkage.versions[strings.at(library)].push_back(strings.at(version));
  return linkage;
}

void keep_for_sections(Source& source, const ElfHeader& header) {
  constexpr std::uint64_t margin = 128 << 10;  // linkers and patchelf put the section names next to the table
  const std::uint64_t before = std::min(margin, header.section_table.offset);
  source.keep({header.section_table.offset - before, before + header.section_table.size + margin});
}

// The names stand near the start, unless patchelf has moved them to a segment of its own with the dynamic section.
void keep_for_linkage(Source& source) {
  const std::uint64_t reach = std::min<std::uint64_t>(8 << 20, source.size() / 4);
  const std::vector<Segment> segments = read_segments(source, read_elf_header(source));
  source.keep({0, reach});
  const auto dynamic = std::ranges::find(segments, std::uint32_t{PT_DYNAMIC}, &Segment::type);
  if (dynamic == segments.end()) return;
  source.keep({dynamic->extent.offset, std::min(dynamic->extent.size, reach)});
  const auto is_loaded = [](const Segment& segment) { return segment.type == PT_LOAD; };
  const auto last = std::find_if(segments.rbegin(), segments.rend(), is_loaded);
  if (last != segments.rend() && last->extent.size <= reach) source.keep(last->extent);
}

}  // namespace glowplug
