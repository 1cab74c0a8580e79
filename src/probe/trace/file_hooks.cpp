// Files that a program polls for, and the listing of large folders.
#undef _FORTIFY_SOURCE
#include <dirent.h>
#include <linux/fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "probe/trace/hooking.hpp"
#include "probe/trace/log_writer.hpp"
#include "probe/trace/note_writer.hpp"
#include "probe/trace/wait_observer.hpp"

namespace glowplug::probe {
namespace {

constexpr int entries_of_a_large_folder = 4096;

struct Listing {
  DIR* folder = nullptr;
  int entries = 0;
};

GLOWPLUG_PER_THREAD Listing listing;

template <typename Entry>
Entry* after_reading(DIR* folder, Entry* entry) {
  if (listing.folder != folder) listing = {folder};
  listing.entries += entry != nullptr ? 1 : 0;
  if (ThreadNotes* notes = listing.entries >= entries_of_a_large_folder ? own_notes() : nullptr) {
    const KeepErrno kept;
    if (listing.entries == entries_of_a_large_folder) write_note(notes->folder, OpenFile(::dirfd(folder)).path());
    notes->entries_listed.store(notes->entries_listed.load(std::memory_order_relaxed) + 1, std::memory_order_release);
    constexpr int dot_entries = 2;
    static std::atomic<int> marks_left = 10'000;
    if (entry == nullptr && marks_left > 0) {
      --marks_left;
      add_mark(Event::listed, ::getpid(), notes->folder.data(), listing.entries - dot_entries);
    }
  }
  if (entry == nullptr) listing = {};
  return entry;
}

int after_asking(const char* path, int result) {
  if (result < 0 && errno == ENOENT) has_missed(Attempt::file, path);
  return result;
}

}  // namespace

// Python uses the names that end in 64, and stat64 or __xstat64 by the age of the glibc that it was built with. They
// are declared here, because each glibc's headers lack one of the two.
GLOWPLUG_HOOK int stat64(const char* path, void* status) {
  const auto next = next_definition<stat64>("stat64");
  return after_asking(path, next != nullptr ? next(path, status) : ::syscall(SYS_stat, path, status));
}

// NOLINTNEXTLINE(bugprone-reserved-identifier): the name is libc's
GLOWPLUG_HOOK int __xstat64(int version, const char* path, void* status) {
  const auto next = next_definition<__xstat64>("__xstat64");
  return after_asking(path, next != nullptr ? next(version, path, status) : ::syscall(SYS_stat, path, status));
}

GLOWPLUG_HOOK int access(const char* path, int mode) noexcept {
  return after_asking(path, next_definition<::access>("access")(path, mode));
}

GLOWPLUG_HOOK int open64(const char* path, int flags, unsigned mode) {
  const int file = next_definition<open64>("open64")(path, flags, mode);
  if (file < 0 && errno == EEXIST) was_refused(Attempt::lock_file, path);
  if (file >= 0 && (flags & O_EXCL) != 0) got_through();
  return after_asking(path, file);
}

GLOWPLUG_HOOK dirent* readdir(DIR* folder) {
  return after_reading(folder, next_definition<::readdir>("readdir")(folder));
}

GLOWPLUG_HOOK dirent64* readdir64(DIR* folder) {
  return after_reading(folder, next_definition<::readdir64>("readdir64")(folder));
}

// The next folder may get the same address.
GLOWPLUG_HOOK int closedir(DIR* folder) {
  if (listing.folder == folder) listing = {};
  return next_definition<::closedir>("closedir")(folder);
}

namespace {

// Signal handlers and children of vfork call these, and must not ask the loader.
__attribute__((constructor)) void find_file_functions() {
  next_definition<::access>("access");
  next_definition<open64>("open64");
}

}  // namespace
}  // namespace glowplug::probe
