#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "binary/source.hpp"

namespace glowplug {

// Compressed bytes, read as if they were a file, in little memory. It remembers the latest bytes and those that it was
// asked to keep; a read further back starts the decompression again.
class StreamSource final : public Source {
 public:
  struct Options {
    std::optional<std::uint64_t> size;  // if unknown, the end is found by meeting it
    std::uint64_t look_back = 256 << 10;
  };

  // Fills its argument, or less of it at the end. Throws if the input is corrupt or stops short.
  using Read = std::function<std::size_t(std::span<char>)>;
  using Open = std::function<Read()>;

  StreamSource(Open open, const Options& options);

  [[nodiscard]] std::uint64_t size() const override;
  [[nodiscard]] bool is_sequential() const override { return true; }
  void keep(Extent extent) override;

  // Decompresses all that is left of a stream of unknown size, and returns that size.
  std::uint64_t measure();

 private:
  struct Kept {
    Extent wanted;
    std::string bytes;  // as far as the stream has come
  };

  std::uint64_t bytes_within(Extent extent) override;
  std::string_view fetch(Extent extent) override;
  void restart();
  // False if the stream ends first. Bytes from `hold_from` on stay in the window.
  bool advance_to(std::uint64_t end, std::uint64_t hold_from);
  bool decompress_more(std::uint64_t count);
  void copy_into(Kept& kept) const;

  Open open_;
  Options options_;
  Read read_;
  std::string buffer_;
  Extent window_;  // the part of the stream that is in the buffer
  std::deque<Kept> kept_;
  int restarts_ = 0;
  std::optional<std::string> failure_;
};

}  // namespace glowplug
