#include "probe/python/disk_use.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "probe/python/journal.hpp"
#include "probe/python/module.hpp"

namespace glowplug::probe {
namespace {

bool is_watching = false;
bool is_ordinary_process = false;
// The journal has room for far more, but a program that reads its data set must not fill it.
std::atomic<int> installed_files_left = 2000;

// The user's files that the program has looked at, each ended by a zero.
struct {
  char paths[16 << 10];
  std::size_t used = 0;
  std::atomic_flag is_busy;
} data_files;

void notice_data_file(std::string_view path) {
  if (path.size() >= sizeof data_files.paths - data_files.used || data_files.is_busy.test_and_set()) return;
  if (::memmem(data_files.paths, data_files.used, path.data(), path.size() + 1) == nullptr) {
    std::memcpy(data_files.paths + data_files.used, path.data(), path.size() + 1);
    data_files.used += path.size() + 1;
    journal(entry::ReadData{path});
  }
  data_files.is_busy.clear();
}

PyObject* data_files_read(PyObject*, PyObject*) {
  return bytes({data_files.paths, data_files.used});
}

// Empty for anything else, such as a pipe, which must not even be opened.
PyObject* read_small_file(PyObject*, PyObject* arguments) {
  const char* path = nullptr;
  if (PyArg_ParseTuple(arguments, "y", &path) == 0) return nullptr;
  static char content[64 << 10];
  struct stat status{};
  const bool is_small = ::stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size <= std::ssize(content);
  const int file = is_small ? ::open(path, O_RDONLY | O_CLOEXEC) : -1;
  const ssize_t size = file >= 0 ? ::pread(file, content, sizeof content, 0) : 0;
  if (file >= 0) ::close(file);
  return bytes({content, static_cast<std::size_t>(std::max<ssize_t>(size, 0))});
}

PyObject* watch_disk_use(PyObject*, PyObject* arguments) {
  int is_ordinary = 0;
  if (PyArg_ParseTuple(arguments, "p", &is_ordinary) == 0) return nullptr;
  is_watching = true;
  is_ordinary_process = is_ordinary != 0;
  return none();
}

// The kernel's struct statx, which the oldest C library that we support does not describe.
struct ExtendedStatus {
  struct Time {
    std::int64_t seconds;
    std::uint32_t nanoseconds, unused;
    [[nodiscard]] long long total() const { return seconds * 1'000'000'000 + nanoseconds; }
  };
  std::uint32_t mask, unused[7];
  unsigned long long inode, size, blocks, attributes;
  Time accessed, born, changed, modified;
  std::uint64_t rest[16];
};
static_assert(sizeof(ExtendedStatus) == 256);

// stat() also wants the time of access, which after a read only the server knows.
PyObject* file_stamp(PyObject*, PyObject* arguments) {
  const char* path = nullptr;
  if (PyArg_ParseTuple(arguments, "y", &path) == 0) return nullptr;
#ifdef __x86_64__
  constexpr long statx = 332;
#else
  constexpr long statx = 291;
#endif
  constexpr std::uint32_t times_inode_and_size = 0x40 | 0x80 | 0x100 | 0x200;
  ExtendedStatus status{};
  if (::syscall(statx, AT_FDCWD, path, 0, times_inode_and_size, &status) != 0 ||
      (status.mask & times_inode_and_size) != times_inode_and_size) {
    return none();
  }
  return Py_BuildValue("(KKLL)", status.inode, status.size, status.modified.total(), status.changed.total());
}

}  // namespace

void add_disk_use(PyObject* module) {
  define(module, "file_stamp", file_stamp);
  define(module, "watch_disk_use", watch_disk_use);
  define(module, "read_small_file", read_small_file);
  define(module, "data_files_read", data_files_read);
}

void notice_reading(std::string_view path, bool is_opened) {
  if (!is_watching || path.ends_with(".py") || path.ends_with(".pyc")) return;
  const auto holds = [&](std::string_view part) { return path.find(part) != std::string_view::npos; };
  if (path.starts_with('/') && (holds("-packages") || holds("/lib/python"))) {
    if (is_opened && is_ordinary_process && installed_files_left-- > 0) journal(entry::ReadInstalled{path});
  } else if (!path.starts_with("/proc/") && !path.starts_with("/sys/") && !path.starts_with("/dev/")) {
    if (!path.ends_with(".so") && !holds(".so.")) notice_data_file(path);  // the agent reads libraries
  }
}

}  // namespace glowplug::probe
