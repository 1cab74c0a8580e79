#include "binary/archive_reader.hpp"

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

// A hard link's target counts from the top. cpio keeps the data with the last of several names, which is then the file.
std::string link_of(archive_entry* entry, const fs::path& name) {
  const char* const hard = archive_entry_hardlink(entry);
  if (hard == nullptr || archive_entry_size(entry) > 0) return text_or(archive_entry_symlink(entry), "");
  return fs::path(hard).lexically_normal().lexically_relative(name.lexically_normal().parent_path());
}

bool is_file(archive_entry* entry) {
  const bool is_only_a_name = archive_entry_nlink(entry) > 1 && archive_entry_size(entry) == 0;
  return archive_entry_filetype(entry) == AE_IFREG && !is_only_a_name;
}

// Only what libarchive does by itself: for some other kinds of compression it would start a program.
void enable_formats(archive* handle, ArchiveReader::Input kind, std::string_view start) {
  using Input = ArchiveReader::Input;
  if (handle == nullptr) throw std::bad_alloc();
  if (kind == Input::zip) archive_read_support_format_zip_seekable(handle);
  if (kind == Input::zip_member) archive_read_support_format_zip_streamable(handle);
  if (kind == Input::sequence) {
    archive_read_support_format_tar(handle);
    archive_read_support_format_ar(handle);
    // The binary form of cpio has a magic number of two bytes, which too many other files start with.
    if (start.starts_with("0707")) archive_read_support_format_cpio(handle);
  }
  if (kind != Input::packed) return;
  for (const auto enable :
       {archive_read_support_filter_gzip, archive_read_support_filter_bzip2, archive_read_support_filter_xz,
        archive_read_support_filter_lzma, archive_read_support_filter_lzip, archive_read_support_filter_zstd,
        archive_read_support_filter_lz4, archive_read_support_filter_compress, archive_read_support_filter_rpm,
        archive_read_support_format_raw, archive_read_support_format_empty}) {
    enable(handle);
  }
}

}  // namespace

bool ArchiveReader::recognises(std::string_view start, Input kind) {
  const std::unique_ptr<archive, int (*)(archive*)> handle(archive_read_new(), archive_read_free);
  enable_formats(handle.get(), kind, start);
  const bool opens = archive_read_open_memory(handle.get(), start.data(), start.size()) == ARCHIVE_OK;
  // Anything opens as it is. Only unpacking can fail, as it must when all but the start is missing.
  return kind == Input::packed ? !opens || archive_filter_count(handle.get()) > 1 : opens;
}

ArchiveReader::ArchiveReader(Source& input, Input kind)
    : input_(input),
      kind_(kind),
      archive_(archive_read_new(), archive_read_free),
      reads_directory_(kind == Input::zip) {
  archive* const handle = archive_.get();
  enable_formats(handle, kind, kind == Input::sequence ? input.read_up_to(0, 4).text() : "");
  archive_read_set_callback_data(handle, this);
  archive_read_set_read_callback(handle, [](archive*, void* data, const void** bytes) -> la_ssize_t {
    auto& self = *static_cast<ArchiveReader*>(data);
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
    auto& self = *static_cast<ArchiveReader*>(data);
    const std::uint64_t from = self.position_;
    return self.jump_to(from + count) - from;
  });
  archive_read_set_seek_callback(handle, [](archive*, void* data, la_int64_t offset, int whence) -> la_int64_t {
    auto& self = *static_cast<ArchiveReader*>(data);
    return self.jump_to(offset + (whence == SEEK_END ? self.input_.size() : whence == SEEK_CUR ? self.position_ : 0));
  });
  if (archive_read_open1(handle) == ARCHIVE_OK) return;
  if (kind == Input::zip) fail("truncated: the zip file has no directory at its end");
  fail(kind == Input::zip_member ? "corrupt: its header is damaged" : cause());
}

std::optional<ArchiveReader::Header> ArchiveReader::next() {
  const Utf8Locale locale;
  archive_entry* entry = nullptr;
  const int status = archive_read_next_header(archive_.get(), &entry);
  reads_directory_ = false;
  if (status == ARCHIVE_EOF && !input_failure_) return std::nullopt;
  // A zip file's directory leads on past a member that has failed. Nothing else has one.
  const bool can_go_on =
      status == ARCHIVE_OK || status == ARCHIVE_WARN || (status == ARCHIVE_FAILED && kind_ == Input::zip);
  if (!can_go_on) fail(cause());
  const bool is_only_unnamed = status == ARCHIVE_WARN && archive_entry_pathname(entry) == nullptr;
  const std::string name = text_or(archive_entry_pathname(entry), "(a name that is not ASCII)");
  return Header{.name = name,
                .link = link_of(entry, name),
                .method = method_of(archive_format_name(archive_.get())),
                .damage = status == ARCHIVE_OK || is_only_unnamed ? "" : cause(),
                .size = static_cast<std::uint64_t>(archive_entry_size(entry)),
                .is_file = is_file(entry),
                .is_sparse = archive_entry_sparse_count(entry) > 0,
                .is_encrypted = archive_entry_is_encrypted(entry) != 0};
}

std::uint64_t ArchiveReader::position() const {
  return archive_filter_bytes(archive_.get(), 0);
}

std::size_t ArchiveReader::read(std::span<char> output) {
  const la_ssize_t count = archive_read_data(archive_.get(), output.data(), output.size());
  if (count < 0) fail(cause());
  return count;
}

// Most members of a wheel are left after their first bytes, so reads start small.
std::string_view ArchiveReader::next_block() {
  const std::uint64_t run = position_ - run_start_;
  if (reads_directory_ && run > limits::table_bytes) {
    throw Error(fmt::format("the zip directory is over the limit of {} MiB", limits::table_bytes >> 20));
  }
  const std::string_view block = input_.read_up_to(position_, std::clamp<std::uint64_t>(run, 512, 64 << 10)).text();
  position_ += block.size();
  has_run_out_ = block.empty();
  if (kind_ != Input::sequence) return block;
  return block_ = block;
}

std::int64_t ArchiveReader::jump_to(std::uint64_t position) {
  run_start_ = position_ = std::min(position, input_.size());
  return static_cast<std::int64_t>(position_);
}

std::string ArchiveReader::cause() const {
  if (has_run_out_)
    return kind_ == Input::sequence || kind_ == Input::zip ? "truncated: it ends within a member's header"
                                                           : "truncated: the compressed data stops short";
  const std::string message = text_or(archive_error_string(archive_.get()), "it ends too soon");
  if (message.starts_with("Unsupported")) return message + "; unpack it first";
  return "corrupt: " + (message.find("CRC") == std::string::npos ? message : "its checksum does not match");
}

void ArchiveReader::fail(const std::string& message) const {
  if (input_failure_) std::rethrow_exception(input_failure_);
  throw Error(message);
}

}  // namespace glowplug
