#include "binary/source.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace glowplug {

void Source::require(Extent extent, std::string_view what) const {
  if (extent.offset <= size() && extent.size <= size() - extent.offset) return;
  throw Error(fmt::format("truncated or corrupt: {} needs {} bytes at offset {}, but there are only {} in all", what,
                          extent.size, extent.offset, size()));
}

Bytes Source::read(Extent extent, std::string_view what) {
  require(extent, what);
  return extent.size == 0 ? Bytes() : Bytes(fetch(extent));
}

Bytes Source::read_up_to(std::uint64_t offset, std::uint64_t count) {
  if (offset >= size() || count == 0) return {};
  count = bytes_within({offset, std::min(count, size() - offset)});
  return count == 0 ? Bytes() : Bytes(fetch({offset, count}));
}

// O_NONBLOCK, because opening a named pipe would otherwise wait for a writer.
FileSource::FileSource(const fs::path& path) : file_(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status{};
  if (!file_ || ::fstat(file_.get(), &status) != 0) throw errno_error("cannot open");
  if (!S_ISREG(status.st_mode)) throw Error("not a regular file");
  size_ = status.st_size;
}

std::string_view FileSource::fetch(Extent extent) {
  if (extent.offset < buffered_.offset || extent.end() > buffered_.end()) {
    constexpr std::uint64_t least_read = 512;  // small headers come in runs
    const std::uint64_t wanted = std::min(std::max(extent.size, least_read), size_ - extent.offset);
    if (buffer_.size() < wanted) buffer_.resize(wanted);
    for (buffered_ = {extent.offset, 0}; buffered_.size < wanted;) {
      const ssize_t count = ::pread(file_.get(), buffer_.data() + buffered_.size, wanted - buffered_.size,
                                    static_cast<off_t>(buffered_.end()));
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) throw errno_error("cannot read");
      if (count == 0) throw Error("truncated while it was being read");
      buffered_.size += count;
    }
  }
  return std::string_view(buffer_).substr(extent.offset - buffered_.offset, extent.size);
}

}  // namespace glowplug
