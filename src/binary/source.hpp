#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/fd.hpp"
#include "base/files.hpp"
#include "binary/bytes.hpp"

namespace glowplug {

struct Extent {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  [[nodiscard]] std::uint64_t end() const { return offset + size; }
  [[nodiscard]] bool holds(std::uint64_t position) const { return position >= offset && position - offset < size; }
};

// Bytes that are read piece by piece: a file, a member of an archive, or memory. For one thread.
class Source {
 public:
  Source() = default;
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  virtual ~Source() = default;

  [[nodiscard]] virtual std::uint64_t size() const = 0;
  // True where going back is costly, as in a compressed stream.
  [[nodiscard]] virtual bool is_sequential() const { return false; }
  // Asks a sequential source to remember these bytes as it passes them.
  virtual void keep(Extent /*extent*/) {}

  // Throws, naming `what`, unless the extent lies within the source.
  void require(Extent extent, std::string_view what) const;
  // The view lasts until the next read.
  Bytes read(Extent extent, std::string_view what);
  // Fewer than `count` bytes only at the end.
  Bytes read_up_to(std::uint64_t offset, std::uint64_t count);

 protected:
  // Of an extent within size(), for a source that may end sooner than that.
  virtual std::uint64_t bytes_within(Extent extent) { return extent.size; }
  virtual std::string_view fetch(Extent extent) = 0;
};

class MemorySource final : public Source {
 public:
  explicit MemorySource(std::string_view bytes) : bytes_(bytes) {}
  [[nodiscard]] std::uint64_t size() const override { return bytes_.size(); }

 private:
  std::string_view fetch(Extent extent) override { return bytes_.substr(extent.offset, extent.size); }
  std::string_view bytes_;
};

// Reads rather than maps, so that a file which shrinks or a mount which drops gives an error and not SIGBUS.
class FileSource final : public Source {
 public:
  // Throws unless the path is a readable regular file. The message does not repeat the path.
  explicit FileSource(const fs::path& path);
  [[nodiscard]] std::uint64_t size() const override { return size_; }

 private:
  std::string_view fetch(Extent extent) override;

  Fd file_;
  std::uint64_t size_ = 0;
  std::string buffer_;
  Extent buffered_;
};

// A part of another source, with offsets that start at zero.
class SliceSource final : public Source {
 public:
  SliceSource(Source& whole, Extent extent, std::string_view what) : whole_(whole), extent_(extent) {
    whole.require(extent, what);
  }
  [[nodiscard]] std::uint64_t size() const override { return extent_.size; }
  [[nodiscard]] bool is_sequential() const override { return whole_.is_sequential(); }
  void keep(Extent extent) override { whole_.keep({extent_.offset + extent.offset, extent.size}); }

 private:
  std::string_view fetch(Extent extent) override {
    return whole_.read({extent_.offset + extent.offset, extent.size}, "a member").text();
  }

  Source& whole_;
  Extent extent_;
};

}  // namespace glowplug
