#include "binary/image.hpp"

#include <lz4.h>
#include <zstd.h>

#include <algorithm>
#include <memory>

#include "binary/elf.hpp"

namespace glowplug {
namespace {

constexpr std::uint64_t start_size = 128 << 10;  // one zstd block: less would cost the same
constexpr std::size_t most_kernels = 32;
constexpr std::size_t longest_kernel_name = 1024;
constexpr int blackwell_abi = 8;

// Empty if the image cannot be decompressed.
std::string_view start_of(Source& source, const Image& image) {
  const std::uint64_t wanted = std::min(image.size, start_size);
  const std::string_view stored =
      source.read_up_to(image.payload.offset, std::min(image.payload.size, wanted + wanted / 128 + 64)).text();
  if (image.compression == Compression::none || stored.empty()) return stored;
  thread_local std::string start(start_size, '\0');
  if (image.compression == Compression::lz4) {
    const int count = LZ4_decompress_safe_partial(stored.data(), start.data(), static_cast<int>(stored.size()),
                                                  static_cast<int>(wanted), static_cast<int>(wanted));
    return std::string_view(start).substr(0, std::max(count, 0));
  }
  if (image.compression != Compression::zstd) return {};
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(), ZSTD_freeDCtx);
  ZSTD_DCtx_reset(context.get(), ZSTD_reset_session_only);
  ZSTD_inBuffer input{stored.data(), stored.size(), 0};
  ZSTD_outBuffer output{start.data(), wanted, 0};
  ZSTD_decompressStream(context.get(), &output, &input);
  return std::string_view(start).substr(0, output.pos);
}

std::string_view after(std::string_view text, std::string_view marker) {
  const auto found = text.find(marker);
  return found == std::string_view::npos ? std::string_view() : text.substr(found + marker.size());
}

Strings names_after(std::string_view text, std::string_view marker) {
  using namespace std::string_view_literals;
  Strings names;
  while (names.size() < most_kernels && !(text = after(text, marker)).empty()) {
    const std::string_view rest = text.substr(0, longest_kernel_name);
    const std::string_view name = rest.substr(0, rest.find_first_of("( \t\r\n\0"sv));
    if (!name.empty() && std::ranges::count(names, name) == 0) names.emplace_back(name);
  }
  return names;
}

// ptxas writes the section names first, and each function has a section of its own.
ImageFacts cubin_facts(std::string_view start, const Image& image) {
  using namespace std::string_view_literals;
  if (!is_elf(start) || start.size() < 64) return {};
  const Bytes header(start);
  const std::string_view body = start.substr(64);
  const bool names_come_first = body.starts_with("\0.shstrtab\0"sv);
  const auto names_end = names_come_first ? body.find("\0.shstrtab\0"sv, 1) : std::string_view::npos;
  ImageFacts facts{.kernels = names_after(body.substr(0, names_end), "\0.text."sv)};
  facts.has_code = !facts.kernels.empty() || (names_end == std::string_view::npos && start.size() < image.size);
  if (header.u8(8) < blackwell_abi) {
    const std::uint32_t toolkit = header.u32(20);
    if (toolkit >= 50 && toolkit < 130)
      facts.toolkit = {static_cast<int>(toolkit / 10), static_cast<int>(toolkit % 10)};
  } else {
    // The format came with CUDA 12.8 for Blackwell, and with 13.0 for the rest.
    const Version least = image.arch.number < 100 ? Version{13, 0} : Version{12, 8};
    facts.toolkit = std::max(least, leading_version(after(start, "tools, release ")));
  }
  return facts;
}

bool only_returns(std::string_view ptx) {
  if (!contains(ptx, ".entry")) return false;
  while (!(ptx = after(ptx, "{")).empty()) {
    if (trim(ptx.substr(0, ptx.find('}'))) != "ret;") return false;
  }
  return true;
}

ImageFacts ptx_facts(std::string_view start, const Image& image) {
  if (!contains(start, ".target")) return {};
  return {.has_code = contains(start, ".entry") || contains(start, ".func") || start.size() < image.size,
          .only_returns = start.size() >= image.size && only_returns(start),
          .kernels = names_after(start, ".entry "),
          .toolkit = toolkit_of_isa(image.version)};
}

// The words of PTX up to its third directive, without comments.
Strings opening_words(std::string_view text) {
  Strings found;
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  while (found.size() < 4 && !(text = trim(text)).empty()) {
    if (text.starts_with("//")) {
      text = after(text, "\n");
    } else if (text.starts_with("/*")) {
      text = after(text, "*/");
    } else {
      const std::string_view word = text.substr(0, std::max<std::size_t>(1, text.find_first_of(" \t\r\n,/")));
      found.emplace_back(word.substr(0, 32));
      if (found.front() != ".version") break;
      text.remove_prefix(word.size());
    }
  }
  return found;
}

// Newer cubins keep the suffix in notes rather than in the header's flags.
char suffix_in_notes(Source& source, const ElfHeader& header, Arch arch) {
  for (const ElfSection& section : read_elf_sections(source, header)) {
    if (section.name != ".nv.compat" && section.name != ".note.nv.tkinfo") continue;
    const Bytes notes = source.read_up_to(section.extent.offset, std::min(section.extent.size, start_size));
    for (const char suffix : {'a', 'f'}) {
      if (contains(notes.text(), "-arch " + Arch{arch.number, suffix}.name())) return suffix;
    }
    if (section.name == ".nv.compat" && notes.text().starts_with("\x02\x09\x01")) return 'a';
  }
  return 0;
}

}  // namespace

ImageFacts read_image_facts(Source& source, const Image& image) {
  if (image.kind == ImageKind::lto) return {};
  const std::string_view start = start_of(source, image);
  return image.kind == ImageKind::cubin ? cubin_facts(start, image) : ptx_facts(start, image);
}

bool is_ptx(std::string_view start) {
  const Strings opening = opening_words(start);
  return opening.size() >= 2 && leading_version(opening[1]) && (opening.size() == 2 || opening[2] == ".target");
}

Image describe_cubin(Source& source) {
  const ElfHeader header = read_elf_header(source);
  source.require(header.segment_table, "the ELF segment table");
  const bool is_new = header.abi_version >= blackwell_abi;
  Arch arch{static_cast<int>((is_new ? header.flags >> 8 : header.flags) & 0xff)};
  const std::uint32_t one_chip_flag = is_new ? 0x8 : 0x800;
  arch.suffix = suffix_in_notes(source, header, arch);
  if ((header.flags & one_chip_flag) != 0 && arch.number >= 90 && arch.suffix == 0) arch.suffix = 'a';
  if (arch.number < 10) throw Error("corrupt: the cubin names no architecture");
  return {.kind = ImageKind::cubin, .arch = arch, .payload = {0, source.size()}, .size = source.size()};
}

Image describe_ptx(Source& source) {
  const Strings opening = opening_words(source.read_up_to(0, start_size).text());
  const auto arch = opening.size() == 4 ? parse_arch(opening[3]) : std::nullopt;
  if (!arch) throw Error("truncated or corrupt: the PTX names no .target");
  return {.kind = ImageKind::ptx,
          .arch = *arch,
          .version = leading_version(opening[1]),
          .payload = {0, source.size()},
          .size = source.size()};
}

}  // namespace glowplug
