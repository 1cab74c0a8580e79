#include "binary/zip_reader.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/format.h>

#include <algorithm>
#include <clocale>
#include <new>

#include "binary/limits.hpp"

namespace glowplug {
namespace {

// libarchive drops a name that the thread's locale cannot hold.
class Utf8Locale {
 public:
  Utf8Locale() : previous_(uselocale(utf8())) {}
  Utf8Locale(const Utf8Locale&) = delete;
  Utf8Locale& operator=(const Utf8Locale&) = delete;
  ~Utf8Locale() { uselocale(previous_); }

 private:
  static locale_t utf8() {
    static const locale_t locale = [] {
      const locale_t plain = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
      return plain != nullptr ? plain : newlocale(LC_CTYPE_MASK, "en_US.UTF-8", nullptr);
    }();
    return locale;
  }
  locale_t previous_;
};

std::string text_or(const char* text, const char* fallback) {
  return text != nullptr ? text : fallback;
}

// From "ZIP 2.0 (deflation)".
std::string method_of(std::string_view format) {
  format.remove_prefix(format.find('(') + 1);
  return std::string(format.substr(0, format.find(')')));
}

}  // namespace

ZipReader::ZipReader(Source& input, Start start)
    : input_(input), archive_(archive_read_new(), archive_read_free), reads_directory_(start == Start::directory) {
  archive* const handle = archive_.get();
  if (handle == nullptr) throw std::bad_alloc();
  if (start == Start::directory) archive_read_support_format_zip_seekable(handle);
  if (start == Start::header) archive_read_support_format_zip_streamable(handle);
  archive_read_set_callback_data(handle, this);
  archive_read_set_read_callback(handle, [](archive*, void* data, const void** bytes) -> la_ssize_t {
    auto& self = *static_cast<ZipReader*>(data);
    try {
      const std::string_view block = self.next_block();
      *bytes = block.begin();
      return std::ssize(block);
    } catch (...) {
      self.input_failure_ = std::current_exception();
      return ARCHIVE_FATAL;
    }
  });
  archive_read_set_skip_callback(handle, [](archive*, void* data, la_int64_t count) -> la_int64_t {
    auto& self = *static_cast<ZipReader*>(data);
    const std::uint64_t from = self.position_;
    return self.jump_to(from + count) - from;
  });
  archive_read_set_seek_callback(handle, [](archive*, void* data, la_int64_t offset, int whence) -> la_int64_t {
    auto& self = *static_cast<ZipReader*>(data);
    return self.jump_to(offset + (whence == SEEK_END ? self.input_.size() : whence == SEEK_CUR ? self.position_ : 0));
  });
  if (archive_read_open1(handle) == ARCHIVE_OK) return;
  fail(reads_directory_ ? "truncated: the zip file has no directory at its end" : "corrupt: its header is damaged");
}

std::optional<ZipReader::Header> ZipReader::next() {
  const Utf8Locale locale;
  archive_entry* entry = nullptr;
  const int status = archive_read_next_header(archive_.get(), &entry);
  reads_directory_ = false;
  if (status == ARCHIVE_EOF) return std::nullopt;
  if (status == ARCHIVE_FATAL) fail(cause());
  const char* const name = archive_entry_pathname(entry);
  const bool is_only_unnamed = status == ARCHIVE_WARN && name == nullptr;
  return Header{.name = text_or(name, "(a name that is not ASCII)"),
                .link = text_or(archive_entry_symlink(entry), ""),
                .method = method_of(archive_format_name(archive_.get())),
                .damage = status == ARCHIVE_OK || is_only_unnamed ? "" : cause(),
                .size = static_cast<std::uint64_t>(archive_entry_size(entry)),
                .is_folder = archive_entry_filetype(entry) == AE_IFDIR,
                .is_encrypted = archive_entry_is_encrypted(entry) != 0};
}

std::uint64_t ZipReader::position() const {
  return archive_filter_bytes(archive_.get(), 0);
}

std::size_t ZipReader::read(std::span<char> output) {
  const la_ssize_t count = archive_read_data(archive_.get(), output.data(), output.size());
  if (count < 0) fail(has_run_out_ ? "truncated: the compressed data stops short" : cause());
  return count;
}

// Most members of a wheel are left after their first bytes, so reads start small.
std::string_view ZipReader::next_block() {
  const std::uint64_t run = position_ - run_start_;
  if (reads_directory_ && run > limits::table_bytes) {
    throw Error(fmt::format("the zip directory is over the limit of {} MiB", limits::table_bytes >> 20));
  }
  const std::string_view block = input_.read_up_to(position_, std::clamp<std::uint64_t>(run, 512, 64 << 10)).text();
  position_ += block.size();
  has_run_out_ = block.empty();
  return block;
}

std::int64_t ZipReader::jump_to(std::uint64_t position) {
  run_start_ = position_ = std::min(position, input_.size());
  return static_cast<std::int64_t>(position_);
}

std::string ZipReader::cause() const {
  const std::string message = text_or(archive_error_string(archive_.get()), "it ends too soon");
  return "corrupt: " + (message.find("CRC") == std::string::npos ? message : "its checksum does not match");
}

void ZipReader::fail(const std::string& message) const {
  if (input_failure_) std::rethrow_exception(input_failure_);
  throw Error(message);
}

}  // namespace glowplug
