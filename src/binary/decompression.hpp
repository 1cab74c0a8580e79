#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "binary/source.hpp"

namespace glowplug {

enum class Codec { deflate, gzip, bzip2, zstd };

// By the magic number. Bare deflate has none.
std::optional<Codec> codec_of(std::string_view start);

class Decompressor {
 public:
  // Reads `input` from its start to its end. Streams that follow one another, as pbzip2 writes them, count as one.
  static std::unique_ptr<Decompressor> open(Codec codec, Source& input);
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;
  virtual ~Decompressor() = default;

  // Fills `output`, or less of it at the end. Throws if the input is corrupt or stops short.
  std::size_t read(std::span<char> output);

 protected:
  explicit Decompressor(Source& input) : input_(input) {}

  struct Step {
    std::size_t consumed = 0;
    std::size_t produced = 0;
    bool ends_stream = false;
  };
  virtual Step step(std::string_view input, std::span<char> output) = 0;
  virtual void start_next_stream() = 0;

 private:
  Source& input_;
  std::uint64_t position_ = 0;
  bool is_between_streams_ = false;
};

}  // namespace glowplug
