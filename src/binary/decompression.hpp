#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "binary/source.hpp"

namespace glowplug {

enum class Codec { gzip, bzip2, zstd };

// By the magic number.
std::optional<Codec> codec_of(std::string_view start);

class Decompressor {
 public:
  // Reads `input` from its start to its end. Streams that follow one another, as pbzip2 writes them, count as one.
  static std::unique_ptr<Decompressor> open(Codec codec, Source& input);
  Decompressor() = default;
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;
  virtual ~Decompressor() = default;

  // Fills `output`, or less of it at the end. Throws if the input is corrupt or stops short.
  virtual std::size_t read(std::span<char> output) = 0;
};

}  // namespace glowplug
