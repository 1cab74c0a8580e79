#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "base/text.hpp"
#include "binary/arch.hpp"
#include "binary/cuda_releases.hpp"
#include "binary/source.hpp"

// A fat binary, or container, holds one source file's kernels once for each architecture. Little-endian:
//
//   container = magic:u32 version:u16 header_size:u16 size_of_entries:u64 entry*
//   entry     = kind:u16 _:u16 header_size:u32 padded_size:u64 compressed_size:u32 _:u32 minor:u16 major:u16
//               architecture:u32 _:u64 flags:u64 _:u64 uncompressed_size:u64 ... payload
namespace glowplug {

constexpr std::string_view container_magic{"\x50\xed\x55\xba\x01\x00\x10\x00", 8};

enum class Compression { none, lz4, zstd, unknown };

struct Image {
  ImageKind kind = ImageKind::cubin;
  Arch arch;
  Version version;  // for PTX, of its ISA
  Compression compression = Compression::none;
  Extent payload;          // as stored
  std::uint64_t size = 0;  // uncompressed
};

enum class Placement {
  registered,   // the CUDA runtime hands it to the driver: .nv_fatbin, or a file of its own
  relocatable,  // input to device linking, which the driver repeats if the linked container does not fit
  embedded,     // data that the library picks from and loads by itself
};

struct Container {
  Extent extent;  // in the file; these bytes are what cuModuleLoadData takes
  Placement placement = Placement::registered;
  std::vector<Image> images;
  bool has_code = true;       // false for a stub, which holds data at most
  bool only_returns = false;  // its PTX has kernels, and no instruction but `ret`
  Strings kernels;            // mangled; only a sample of containers is opened, and only a few names are kept
};

// Walks the entries of containers in the order of the file, and looks inside enough of their images to tell stubs.
class ContainerReader {
 public:
  // The container at `offset`. Throws if it is damaged.
  Container read(Source& source, std::uint64_t offset);
  // The newest that built any image so far.
  [[nodiscard]] Version toolkit() const { return toolkit_; }

 private:
  [[nodiscard]] bool should_open(const Image& image) const;
  void open(Source& source, const Image& image, Container& container);

  Version toolkit_;
  std::uint64_t images_read_ = 0;
  int opened_with_code_ = 0;
  bool has_seen_cubin_ = false;
  std::set<std::pair<ImageKind, Arch>> seen_with_code_;
};

}  // namespace glowplug
