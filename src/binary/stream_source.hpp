#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "binary/decompression.hpp"
#include "binary/source.hpp"

namespace glowplug {

// Compressed bytes, read as if they were a file, in little memory. It remembers the latest bytes and those that it was
// asked to keep; a read further back starts the decompression again.
class StreamSource final : public Source {
 public:
  struct Options {
    std::optional<std::uint64_t> size;  // if unknown, a read past the end throws
    std::uint64_t look_back = 256 << 10;
  };

  using Open = std::function<std::unique_ptr<Decompressor>()>;

  StreamSource(Open open, const Options& options);

  [[nodiscard]] std::uint64_t size() const override;
  [[nodiscard]] bool is_sequential() const override { return true; }
  void keep(Extent extent) override;

  // For a stream of unknown size. Both decompress as far as they must.
  bool reaches(std::uint64_t end);
  void verify_rest();

 private:
  struct Kept {
    Extent wanted;
    std::string bytes;  // as far as the stream has come
  };

  std::string_view fetch(Extent extent) override;
  void restart();
  // False if the stream ends first. Bytes from `hold_from` on stay in the window.
  bool advance_to(std::uint64_t end, std::uint64_t hold_from);
  bool decompress_more(std::uint64_t count);
  void copy_into(Kept& kept) const;

  Open open_;
  Options options_;
  std::unique_ptr<Decompressor> decompressor_;
  std::string buffer_;
  Extent window_;  // the part of the stream that is in the buffer
  std::deque<Kept> kept_;
  int restarts_ = 0;
  std::optional<std::string> failure_;
};

}  // namespace glowplug
