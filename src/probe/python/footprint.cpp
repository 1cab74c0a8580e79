// Which pages of its files a process has touched, so that the next start on a cold disk can read just those.
#include <fcntl.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <span>

#include "probe/python/journal.hpp"
#include "probe/python/module.hpp"
#include "probe/snapshot/format.hpp"
#include "probe/snapshot/mappings.hpp"

namespace glowplug::probe {
namespace {

using snapshot::page_bytes;

pid_t recording_process = 0;
bool was_resumed = false;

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

class PageMap {
 public:
  PageMap() = default;
  PageMap(const PageMap&) = delete;
  PageMap& operator=(const PageMap&) = delete;
  ~PageMap() {
    if (file_ >= 0) ::close(file_);
  }

  // `offset` is that of `start` in its file.
  void add_present(std::uint64_t start, std::uint64_t bytes, std::uint64_t offset, StretchList& stretches) const {
    const std::uint64_t first = start / page_bytes;
    const std::uint64_t count = (start + bytes + page_bytes - 1) / page_bytes - first;
    static std::uint64_t entries[2048];
    for (std::uint64_t done = 0; done < count; done += std::size(entries)) {
      const std::size_t wanted = std::min(std::size(entries), count - done);
      if (::pread(file_, entries, wanted * 8, static_cast<off_t>((first + done) * 8)) !=
          static_cast<ssize_t>(wanted * 8))
        return;
      for (std::size_t index = 0; index < wanted; ++index) {
        constexpr std::uint64_t present_or_swapped = 3ULL << 62;
        const std::uint64_t place = (offset / page_bytes + done + index) * page_bytes;
        if ((entries[index] & present_or_swapped) != 0) stretches.add(place, place + page_bytes);
      }
    }
  }

 private:
  int file_ = ::open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
};

int journal_library(dl_phdr_info* library, std::size_t, void* pages) {
  char resolved[PATH_MAX];
  const char* name = *library->dlpi_name != '\0' ? library->dlpi_name : "/proc/self/exe";
  // Links are kept where they can be, since the loader will follow them again.
  const char* path = name == library->dlpi_name && *name == '/' ? name : ::realpath(name, resolved);
  if (path == nullptr) return 0;
  StretchList stretches;
  for (const auto& segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
    if (segment.p_type != PT_LOAD) continue;
    static_cast<PageMap*>(pages)->add_present(library->dlpi_addr + segment.p_vaddr, segment.p_filesz, segment.p_offset,
                                              stretches);
  }
  journal(entry::UsedLibrary{path, stretches.text()});
  return 0;
}

// By mappings, since in a resumed process parts of a library lie in the snapshot.
void for_each_touched(const auto& action) {
  const PageMap pages;
  snapshot::MappingReader reader(snapshot::MappingReader::Detail::brief);
  for (snapshot::Mapping mapping; reader.next(mapping);) {
    if (!mapping.name.starts_with('/') || (mapping.marks & snapshot::mark::shared) != 0) continue;
    StretchList stretches;
    pages.add_present(mapping.range.start, mapping.range.bytes(), mapping.offset, stretches);
    if (const std::string_view text = stretches.text(); !text.empty()) action(mapping.name, text);
  }
}

// After the other libraries' C++ destructors, which touch pages of their own.
__attribute__((destructor)) void journal_footprint() {
  if (::getpid() != recording_process) return;
  if (was_resumed) return for_each_touched([](auto path, auto text) { journal(entry::TouchedFile{path, text}); });
  PageMap pages;
  ::dl_iterate_phdr(journal_library, &pages);
}

PyObject* record_footprint(PyObject*, PyObject* arguments) {
  int is_resumed = 0;
  if (PyArg_ParseTuple(arguments, "p", &is_resumed) == 0) return nullptr;
  recording_process = ::getpid();
  was_resumed = is_resumed != 0;
  return none();
}

PyObject* touched_files(PyObject*, PyObject*) {
  PyObject* files = PyList_New(0);
  for_each_touched([&](auto path, auto text) { append(files, Py_BuildValue("(NN)", bytes(path), bytes(text))); });
  return files;
}

}  // namespace

void add_footprint(PyObject* module) {
  define(module, "record_footprint", record_footprint);
  define(module, "touched_files", touched_files);
}

}  // namespace glowplug::probe
