#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "binary/source.hpp"

struct archive;

namespace glowplug {

// libarchive's reader, on a Source and with exceptions.
class ArchiveReader {
 public:
  enum class Input {
    zip,         // a whole zip file
    zip_member,  // a part of one, which begins with a member's header
    sequence,    // a tar, ar or cpio file that is not packed
    packed,      // one nameless member, under any layers of compression or in an rpm's wrapping
  };

  struct Header {
    std::string name;
    std::string link;    // the target, from the link's own folder, if it is one
    std::string method;  // in a zip file, as libarchive names it: "deflation", "uncompressed"
    std::string damage;  // how the header contradicts the directory
    std::uint64_t size = 0;
    bool is_file = false;
    bool is_sparse = false;
    bool is_encrypted = false;
  };

  // By a file's first KiB. Most files of a folder are asked about, so it throws nothing.
  static bool recognises(std::string_view start, Input kind);

  // Throws unless the input is of that kind.
  ArchiveReader(Source& input, Input kind);
  ArchiveReader(const ArchiveReader&) = delete;
  ArchiveReader& operator=(const ArchiveReader&) = delete;

  std::optional<Header> next();
  // After next(), where the member's data begins.
  [[nodiscard]] std::uint64_t position() const;
  // Fills `output` with the member's content, or less of it at the end.
  std::size_t read(std::span<char> output);

 private:
  std::string_view next_block();
  std::int64_t jump_to(std::uint64_t position);
  [[nodiscard]] std::string cause() const;
  [[noreturn]] void fail(const std::string& message) const;

  Source& input_;
  Input kind_;
  std::string block_;  // a copy, since the members of a sequence are read from the same source in between
  std::unique_ptr<archive, int (*)(archive*)> archive_;
  std::uint64_t position_ = 0;
  std::uint64_t run_start_ = 0;  // where reading began after the last jump
  bool reads_directory_ = false;
  bool has_run_out_ = false;
  std::exception_ptr input_failure_;  // it cannot be thrown through C
};

}  // namespace glowplug
