#include "base/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/error.hpp"
#include "base/fd.hpp"

namespace glowplug {

std::string first_bytes(const fs::path& path, std::size_t count) {
  std::string bytes(count, '\0');
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  bytes.resize(std::max<ssize_t>(file ? ::read(file.get(), bytes.data(), count) : 0, 0));
  return bytes;
}

std::optional<std::string> try_read_file(const fs::path& path) {
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) return std::nullopt;
  try {
    return read_to_end(file.get());
  } catch (const Error&) {
    return std::nullopt;
  }
}

void write_file(const fs::path& path, std::string_view content) {
  const Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!file || !write_all(file.get(), content)) throw errno_error("cannot write " + path.string());
}

void write_file_atomically(const fs::path& path, std::string_view content) {
  std::string draft = path.string() + ".XXXXXX";
  const Fd file(::mkostemp(draft.data(), O_CLOEXEC));
  if (!file) throw errno_error("cannot write " + path.string());
  if (write_all(file.get(), content) && ::rename(draft.c_str(), path.c_str()) == 0) return;
  const int cause = errno;
  ::unlink(draft.c_str());
  errno = cause;
  throw errno_error("cannot write " + path.string());
}

void make_private_folder(const fs::path& path) {
  struct stat status{};
  if (::lstat(path.c_str(), &status) != 0) {
    std::error_code ignored;
    if (path.has_parent_path() && !fs::exists(path.parent_path(), ignored)) make_private_folder(path.parent_path());
    if ((::mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) || ::lstat(path.c_str(), &status) != 0) {
      throw errno_error("cannot create " + path.string());
    }
  }
  if (!S_ISDIR(status.st_mode)) throw Error(path.string() + " is a link or a file, where a folder is needed");
  if (status.st_uid != ::geteuid()) throw Error(path.string() + " belongs to another user");
  if ((status.st_mode & 0777) != 0700 && ::chmod(path.c_str(), 0700) != 0) {
    throw errno_error("cannot make " + path.string() + " private");
  }
}

std::vector<std::string> list_folder(const fs::path& path) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(path, error); !error && entry != fs::directory_iterator(); entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  std::ranges::sort(names);
  return names;
}

std::string link_target(const fs::path& path) {
  std::error_code ignored;
  return fs::read_symlink(path, ignored);
}

fs::path real_path(const fs::path& path) {
  std::error_code error;
  const fs::path resolved = fs::canonical(path, error);
  return error ? path : resolved;
}

}  // namespace glowplug
