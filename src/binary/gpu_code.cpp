#include "binary/gpu_code.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <optional>

#include "binary/archive.hpp"
#include "binary/elf.hpp"
#include "binary/image.hpp"

namespace glowplug {
namespace {

constexpr std::uint64_t block_size = 128 << 10;

// memchr is vectorised in every C library, and the magic's second byte is rare in data.
std::size_t find_magic_in(std::string_view block) {
  for (std::size_t at = 1; (at = block.find(container_magic[1], at)) != std::string_view::npos; ++at) {
    if (block.substr(at - 1).starts_with(container_magic)) return at - 1;
  }
  return std::string_view::npos;
}

std::optional<std::uint64_t> find_magic(Source& source, std::uint64_t from, std::uint64_t end) {
  // Containers mostly follow one another, so start with a short look.
  for (std::uint64_t count = 256; from + container_magic.size() <= end; count = std::min(count * 8, block_size)) {
    const std::string_view block = source.read_up_to(from, std::min(count, end - from)).text();
    if (const auto at = find_magic_in(block); at != std::string_view::npos) return from + at;
    from += block.size() - (container_magic.size() - 1);
  }
  return std::nullopt;
}

// Containers found by their magic alone, since a stream shows its sections only at its end.
struct Candidates {
  std::vector<Container> containers;
  std::map<std::uint64_t, std::string> damage;  // by offset; it matters only where a container must be
  ContainerReader reader;

  void search(Source& source, Extent extent) {
    constexpr std::size_t most_damage = 1000;
    std::uint64_t from = extent.offset;
    while (const auto offset = find_magic(source, from, extent.end())) {
      try {
        containers.push_back(reader.read(source, *offset));
        from = containers.back().extent.end();
      } catch (const Error& error) {
        if (damage.size() == most_damage) throw;
        damage[*offset] = error.what();
        from = *offset + 1;
      }
    }
  }

  // Throws unless the extent is nothing but whole containers and padding.
  void require_only_containers(Source& source, Extent extent) const {
    const auto first_damage = damage.lower_bound(extent.offset);
    if (first_damage != damage.end() && extent.holds(first_damage->first)) throw Error(first_damage->second);
    std::uint64_t at = extent.offset;
    const auto require_padding_until = [&](std::uint64_t end) {
      if (at > end)
        throw Error(fmt::format("corrupt: a fat binary runs past the end of its section at offset {}", end));
      constexpr std::uint64_t too_short_to_hide_one = 64;
      if (end - at < too_short_to_hide_one) return;
      if (source.read_up_to(at, too_short_to_hide_one).text().find_first_not_of('\0') != std::string_view::npos) {
        throw Error(fmt::format("corrupt: there is no fat binary at offset {}, where one should start", at));
      }
    };
    auto container = std::ranges::lower_bound(containers, at, {}, [](const auto& each) { return each.extent.offset; });
    for (; container != containers.end() && extent.holds(container->extent.offset); ++container) {
      require_padding_until(container->extent.offset);
      at = container->extent.end();
    }
    require_padding_until(extent.end());
  }
};

Placement placement_in(const ElfSection& section) {
  if (section.name == ".nv_fatbin") return Placement::registered;
  return section.name == "__nv_relfatbin" ? Placement::relocatable : Placement::embedded;
}

// In the order of the file, and without overlap, so that no byte is searched twice.
std::vector<ElfSection> sections_to_search(Source& source, const ElfHeader& header) {
  std::vector<ElfSection> sections = read_elf_sections(source, header);
  std::erase_if(sections, [](const ElfSection& section) {
    return !section.is_data || section.name.starts_with(".eh_frame") || section.name == ".gcc_except_table";
  });
  std::ranges::sort(sections, {}, [](const ElfSection& section) { return section.extent.offset; });
  const auto overlap = [](const auto& left, const auto& right) { return left.extent.end() > right.extent.offset; };
  if (std::ranges::adjacent_find(sections, overlap) != sections.end()) throw Error("corrupt: ELF sections overlap");
  return sections;
}

GpuCode read_host_elf(Source& source, const ElfHeader& header) {
  Candidates found;
  const bool has_sections = header.section_table.offset != 0;
  const bool searches_all = source.is_sequential() || !has_sections;
  if (source.is_sequential()) keep_for_sections(source, header);
  if (searches_all) found.search(source, {0, source.size()});
  if (!has_sections) return {std::move(found.containers), found.reader.toolkit(), true};

  const std::vector<ElfSection> sections = sections_to_search(source, header);
  GpuCode code;
  for (const ElfSection& section : sections) {
    if (!searches_all) found.search(source, section.extent);
    if (placement_in(section) == Placement::embedded) continue;
    found.require_only_containers(source, section.extent);
    code.uses_runtime = true;
  }
  code.toolkit = found.reader.toolkit();
  auto section = sections.begin();
  for (Container& container : found.containers) {
    while (section != sections.end() && section->extent.end() <= container.extent.offset) ++section;
    if (section == sections.end() || !section->extent.holds(container.extent.offset)) continue;
    container.placement = placement_in(*section);
    code.containers.push_back(std::move(container));
  }
  return code;
}

GpuCode read_lone_image(Source& source, const Image& image) {
  ImageFacts facts = read_image_facts(source, image);
  return {.containers = {{.extent = image.payload,
                          .images = {image},
                          .has_code = facts.has_code,
                          .kernels = std::move(facts.kernels)}},
          .toolkit = facts.toolkit};
}

GpuCode read_fatbin_file(Source& source) {
  Candidates found;
  found.search(source, {0, source.size()});
  found.require_only_containers(source, {0, source.size()});
  if (found.containers.empty()) throw Error("truncated or corrupt: the fat binary has no valid header");
  return {std::move(found.containers), found.reader.toolkit()};
}

bool is_fatbin(std::string_view start) {
  return start.starts_with(container_magic.substr(0, 4));
}

GpuCode read_single_file(Source& source) {
  const std::string_view start = source.read_up_to(0, recognition_bytes).text();
  if (is_fatbin(start)) return read_fatbin_file(source);
  if (!is_elf(start)) {
    const bool is_text = is_ptx(source.read_up_to(0, ptx_recognition_bytes).text());
    return is_text ? read_lone_image(source, describe_ptx(source)) : GpuCode();
  }
  const ElfHeader header = read_elf_header(source);
  return header.machine == elf_machine::cuda ? read_lone_image(source, describe_cubin(source))
                                             : read_host_elf(source, header);
}

GpuCode read_object(const Member& member, Source& object) {
  try {
    return read_single_file(object);
  } catch (const Error& error) {
    throw Error(fmt::format("member '{}': {}", printable(member.header.name), error.what()));
  }
}

GpuCode read_static_archive(Source& source) {
  GpuCode all;
  for_each_member(source, [&](const Member& member, Source& object) {
    GpuCode code = read_object(member, object);
    for (Container& container : code.containers) {
      container.extent.offset += member.offset;
      for (Image& image : container.images) image.payload.offset += member.offset;
      all.containers.push_back(std::move(container));
    }
    all.toolkit = std::max(all.toolkit, code.toolkit);
    all.uses_runtime |= code.uses_runtime;
  });
  return all;
}

}  // namespace

bool may_hold_gpu_code(std::string_view start) {
  return is_elf(start) || is_static_archive(start) || is_fatbin(start) || is_ptx(start);
}

GpuCode read_gpu_code(Source& source) {
  const bool is_archive = is_static_archive(source.read_up_to(0, recognition_bytes).text());
  return is_archive ? read_static_archive(source) : read_single_file(source);
}

}  // namespace glowplug
