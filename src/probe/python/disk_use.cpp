#include "probe/python/disk_use.hpp"

#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <span>

#include "probe/python/journal.hpp"
#include "probe/python/module.hpp"

namespace glowplug::probe {
namespace {

pid_t watched_process = 0;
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
  watched_process = ::getpid();
  is_ordinary_process = is_ordinary != 0;
  return none();
}

// Writes " FIRST END" in KiB for each stretch of a file. Stretches that nearly touch become one.
class StretchList {
 public:
  void add(std::uint64_t first, std::uint64_t end) {
    constexpr std::uint64_t widest_gap = 64 << 10;
    if (first < first_ || first > end_ + widest_gap) {
      flush();
      first_ = first;
      end_ = end;
    }
    end_ = std::max(end_, end);
  }

  std::string_view text() {
    flush();
    return {text_, size_};
  }

 private:
  void flush() {
    constexpr std::size_t longest_pair = 44;
    if (end_ > first_ && size_ + longest_pair < sizeof text_)
      size_ += std::snprintf(text_ + size_, longest_pair, " %lu %lu", first_ >> 10, end_ >> 10);
    first_ = end_;
  }

  std::uint64_t first_ = 0;
  std::uint64_t end_ = 0;
  std::size_t size_ = 0;
  static inline char text_[32 << 10];  // exit() may be called on a small stack
};

void add_present_pages(int page_map, std::uintptr_t base, const ElfW(Phdr) & segment, StretchList& stretches) {
  const std::uint64_t page = ::getauxval(AT_PAGESZ);
  const std::uint64_t first = (base + segment.p_vaddr) / page;
  const std::uint64_t count = (base + segment.p_vaddr + segment.p_filesz + page - 1) / page - first;
  static std::uint64_t entries[2048];
  for (std::uint64_t done = 0; done < count; done += std::size(entries)) {
    const std::size_t wanted = std::min(std::size(entries), count - done);
    if (::pread(page_map, entries, wanted * 8, static_cast<off_t>((first + done) * 8)) !=
        static_cast<ssize_t>(wanted * 8))
      return;
    for (std::size_t index = 0; index < wanted; ++index) {
      constexpr std::uint64_t present_or_swapped = 3ULL << 62;
      const std::uint64_t offset = (segment.p_offset / page + done + index) * page;
      if ((entries[index] & present_or_swapped) != 0) stretches.add(offset, offset + page);
    }
  }
}

int journal_library(dl_phdr_info* library, std::size_t, void* page_map) {
  char resolved[PATH_MAX];
  const char* name = *library->dlpi_name != '\0' ? library->dlpi_name : "/proc/self/exe";
  // Links are kept where they can be, since the loader will follow them again.
  const char* path = name == library->dlpi_name && *name == '/' ? name : ::realpath(name, resolved);
  if (path == nullptr) return 0;
  StretchList stretches;
  for (const auto& segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
    if (segment.p_type == PT_LOAD)
      add_present_pages(*static_cast<int*>(page_map), library->dlpi_addr, segment, stretches);
  }
  journal(entry::UsedLibrary{path, stretches.text()});
  return 0;
}

// After the other libraries' C++ destructors, which touch pages of their own.
__attribute__((destructor)) void journal_libraries() {
  if (!is_ordinary_process || ::getpid() != watched_process) return;
  int page_map = ::open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
  ::dl_iterate_phdr(journal_library, &page_map);
  if (page_map >= 0) ::close(page_map);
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
  if (watched_process == 0 || path.ends_with(".py") || path.ends_with(".pyc")) return;
  const auto holds = [&](std::string_view part) { return path.find(part) != std::string_view::npos; };
  if (path.starts_with('/') && (holds("-packages") || holds("/lib/python"))) {
    if (is_opened && is_ordinary_process && installed_files_left-- > 0) journal(entry::ReadInstalled{path});
  } else if (!path.starts_with("/proc/") && !path.starts_with("/sys/") && !path.starts_with("/dev/")) {
    notice_data_file(path);
  }
}

}  // namespace glowplug::probe
