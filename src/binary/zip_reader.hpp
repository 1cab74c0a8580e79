#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "binary/source.hpp"

struct archive;

namespace glowplug {

// libarchive's zip reader, on a Source and with exceptions.
class ZipReader {
 public:
  enum class Start {
    directory,  // the input is a whole zip file
    header,     // the input begins with a member's header
  };

  struct Header {
    std::string name;
    std::string link;    // the target, if it is one
    std::string method;  // as libarchive names it: "deflation", "uncompressed"
    std::string damage;  // how the header contradicts the directory
    std::uint64_t size = 0;
    bool is_folder = false;
    bool is_encrypted = false;
  };

  ZipReader(Source& input, Start start);
  ZipReader(const ZipReader&) = delete;
  ZipReader& operator=(const ZipReader&) = delete;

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
  std::unique_ptr<archive, int (*)(archive*)> archive_;
  std::uint64_t position_ = 0;
  std::uint64_t run_start_ = 0;  // where reading began after the last jump
  bool reads_directory_ = false;
  bool has_run_out_ = false;
  std::exception_ptr input_failure_;  // it cannot be thrown through C
};

}  // namespace glowplug
