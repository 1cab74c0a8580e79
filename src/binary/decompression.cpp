#include "binary/decompression.hpp"

#include <bzlib.h>
#include <fmt/format.h>
#include <zstd.h>

#define ZLIB_CONST
#include <zlib.h>

#include <new>

namespace glowplug {
namespace {

class CodecReader : public Decompressor {
 public:
  std::size_t read(std::span<char> output) final;

 protected:
  explicit CodecReader(Source& input) : input_(input) {}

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

std::size_t CodecReader::read(std::span<char> output) {
  std::size_t filled = 0;
  while (filled < output.size()) {
    if (is_between_streams_) {
      if (!codec_of(input_.read_up_to(position_, 4).text())) break;  // the end, or padding
      start_next_stream();
    }
    constexpr std::uint64_t block = 64 << 10;
    const std::string_view input = input_.read_up_to(position_, block - position_ % block).text();
    const Step done = step(input, output.subspan(filled));
    if (done.consumed == 0 && done.produced == 0 && !done.ends_stream) {
      throw Error("truncated: the compressed data stops short");
    }
    position_ += done.consumed;
    filled += done.produced;
    is_between_streams_ = done.ends_stream;
  }
  return filled;
}

class GzipReader final : public CodecReader {
 public:
  explicit GzipReader(Source& input) : CodecReader(input) {
    constexpr int with_gzip_header = 16;
    if (inflateInit2(&state_, MAX_WBITS + with_gzip_header) != Z_OK) throw std::bad_alloc();
  }
  ~GzipReader() override { inflateEnd(&state_); }

 private:
  Step step(std::string_view input, std::span<char> output) override {
    state_.next_in = reinterpret_cast<const Bytef*>(input.begin());
    state_.avail_in = input.size();
    state_.next_out = reinterpret_cast<Bytef*>(output.data());
    state_.avail_out = output.size();
    const int status = inflate(&state_, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
      throw Error(fmt::format("corrupt gzip data: {}", state_.msg != nullptr ? state_.msg : zError(status)));
    }
    return {input.size() - state_.avail_in, output.size() - state_.avail_out, status == Z_STREAM_END};
  }
  void start_next_stream() override { inflateReset(&state_); }

  z_stream state_{};
};

class Bzip2Reader final : public CodecReader {
 public:
  explicit Bzip2Reader(Source& input) : CodecReader(input) { start(); }
  ~Bzip2Reader() override { BZ2_bzDecompressEnd(&state_); }

 private:
  void start() {
    if (BZ2_bzDecompressInit(&state_, 0, 0) != BZ_OK) throw std::bad_alloc();
  }
  Step step(std::string_view input, std::span<char> output) override {
    state_.next_in = const_cast<char*>(input.begin());  // it is only read
    state_.avail_in = input.size();
    state_.next_out = output.data();
    state_.avail_out = output.size();
    const int status = BZ2_bzDecompress(&state_);
    if (status != BZ_OK && status != BZ_STREAM_END) throw Error("corrupt bzip2 data");
    return {input.size() - state_.avail_in, output.size() - state_.avail_out, status == BZ_STREAM_END};
  }
  void start_next_stream() override {
    BZ2_bzDecompressEnd(&state_);
    start();
  }

  bz_stream state_{};
};

class ZstdReader final : public CodecReader {
 public:
  explicit ZstdReader(Source& input) : CodecReader(input) {
    if (!context_) throw std::bad_alloc();
  }

 private:
  Step step(std::string_view input, std::span<char> output) override {
    ZSTD_inBuffer from{input.begin(), input.size(), 0};
    ZSTD_outBuffer to{output.data(), output.size(), 0};
    const std::size_t status = ZSTD_decompressStream(context_.get(), &to, &from);
    if (ZSTD_isError(status) != 0) throw Error(fmt::format("corrupt zstd data: {}", ZSTD_getErrorName(status)));
    return {from.pos, to.pos, status == 0};
  }
  void start_next_stream() override {}

  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
};

}  // namespace

std::optional<Codec> codec_of(std::string_view start) {
  if (start.starts_with("\x1f\x8b\x08")) return Codec::gzip;
  if (start.starts_with("BZh") && start.size() > 3 && start[3] >= '1' && start[3] <= '9') return Codec::bzip2;
  if (start.starts_with("\x28\xb5\x2f\xfd")) return Codec::zstd;
  return std::nullopt;
}

std::unique_ptr<Decompressor> Decompressor::open(Codec codec, Source& input) {
  if (codec == Codec::bzip2) return std::make_unique<Bzip2Reader>(input);
  if (codec == Codec::zstd) return std::make_unique<ZstdReader>(input);
  return std::make_unique<GzipReader>(input);
}

}  // namespace glowplug
