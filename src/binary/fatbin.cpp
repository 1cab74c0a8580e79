#include "binary/fatbin.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "binary/image.hpp"
#include "binary/limits.hpp"

namespace glowplug {
namespace {

constexpr std::uint64_t container_header_size = 16;
constexpr std::uint64_t least_entry_header = 48;
constexpr std::uint64_t full_entry_header = 64;

namespace flag {
constexpr std::uint64_t other_compression = 0x1000;
constexpr std::uint64_t lz4 = 0x2000;
constexpr std::uint64_t zstd = 0x8000;
constexpr std::uint64_t one_chip = 0x100000;
constexpr std::uint64_t one_family = 0x200000;
}  // namespace flag

Error damaged(std::uint64_t container, std::string_view cause) {
  return Error(fmt::format("corrupt: the fat binary at offset {} has {}", container, cause));
}

std::optional<ImageKind> kind_of(std::uint16_t code) {
  if (code == 1) return ImageKind::ptx;
  if (code == 2) return ImageKind::cubin;
  return code == 8 ? std::optional(ImageKind::lto) : std::nullopt;
}

Image parse_entry(Bytes header, ImageKind kind, Extent padded, std::uint64_t container) {
  const std::uint32_t number = header.u32(28);
  if (number < 10 || number > 999) throw damaged(container, fmt::format("an image for architecture {}", number));
  const std::uint64_t flags = header.u64(40);
  Image image{.kind = kind,
              .arch = {static_cast<int>(number)},
              .version = {header.u16(26), header.u16(24)},
              .payload = padded,
              .size = padded.size};
  if ((flags & flag::one_chip) != 0) image.arch.suffix = 'a';
  if ((flags & flag::one_family) != 0) image.arch.suffix = 'f';
  if ((flags & flag::other_compression) != 0) image.compression = Compression::unknown;
  if ((flags & flag::lz4) != 0) image.compression = Compression::lz4;
  if ((flags & flag::zstd) != 0) image.compression = Compression::zstd;
  if (image.compression != Compression::none && header.size() >= full_entry_header) {
    image.payload.size = header.u32(16);
    image.size = header.u64(56);
    if (image.payload.size > padded.size || image.size > limits::member_bytes) {
      throw damaged(container, "a compressed image of an impossible size");
    }
  }
  return image;
}

}  // namespace

// Opening an image costs a hundred times what listing it does. So open whatever is small enough to be a stub, a file's
// first containers, and one for each architecture that leads a container; the rest are taken to hold kernels.
bool ContainerReader::should_open(const Image& image) const {
  constexpr std::uint64_t stub_size = 8 << 10;
  constexpr int first_containers = 16;
  return image.size <= stub_size || opened_with_code_ < first_containers ||
         !seen_with_code_.contains({image.kind, image.arch});
}

void ContainerReader::open(Source& source, const Image& image, Container& container) {
  ImageFacts facts = read_image_facts(source, image);
  container.has_code = facts.has_code;
  container.kernels = std::move(facts.kernels);
  toolkit_ = std::max(toolkit_, facts.toolkit);
  has_seen_cubin_ |= image.kind == ImageKind::cubin;
  if (!facts.has_code) return;
  ++opened_with_code_;
  seen_with_code_.emplace(image.kind, image.arch);
}

Container ContainerReader::read(Source& source, std::uint64_t offset) {
  const Bytes header = source.read({offset, container_header_size}, "a fat binary's header");
  if (!header.text().starts_with(container_magic)) throw damaged(offset, "no valid header");
  const Extent entries{offset + container_header_size, header.u64(8)};
  source.require(entries, "a fat binary");

  Container container{.extent = {offset, container_header_size + entries.size}};
  bool is_decided = false;
  for (std::uint64_t at = entries.offset; at < entries.end();) {
    const std::uint64_t left = entries.end() - at;
    if (left < least_entry_header) throw damaged(offset, "an entry that is cut short");
    if (++images_read_ > limits::images) throw Error(fmt::format("over the limit of {} GPU images", limits::images));
    const Bytes entry = source.read({at, std::min(left, full_entry_header)}, "a fat binary's entry");
    const Extent padded{at + entry.u32(4), entry.u64(8)};
    if (entry.u32(4) < least_entry_header || entry.u32(4) > left || padded.size > left - entry.u32(4)) {
      throw damaged(offset, "an entry that does not fit in it");
    }
    at = padded.end();
    const auto kind = kind_of(entry.u16(0));
    if (!kind) continue;  // such as an index, or a form that a later CUDA adds
    const Bytes fields = entry.part(0, std::min<std::uint64_t>(entry.size(), entry.u32(4)));
    const Image& image = container.images.emplace_back(parse_entry(fields, *kind, padded, offset));
    if (image.kind == ImageKind::lto) continue;
    if (!std::exchange(is_decided, true) && should_open(image)) open(source, image, container);
    constexpr std::uint64_t size_of_a_few_empty_kernels = 1 << 10;
    if (image.kind == ImageKind::ptx && image.size <= size_of_a_few_empty_kernels && container.has_code) {
      container.only_returns = read_image_facts(source, image).only_returns;
    }
    // Only a cubin names its toolkit exactly.
    if (image.kind == ImageKind::cubin && !std::exchange(has_seen_cubin_, true)) {
      toolkit_ = std::max(toolkit_, read_image_facts(source, image).toolkit);
    }
  }
  if (container.images.empty()) container.has_code = false;
  return container;
}

}  // namespace glowplug
