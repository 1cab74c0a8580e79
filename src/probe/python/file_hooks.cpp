// Opening or looking for a file is a question while a snapshot is built, and may be an effect in a run.
#include "probe/python/file_hooks.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cstring>

#include "probe/python/audit.hpp"
#include "probe/python/disk_use.hpp"
#include "probe/python/effects.hpp"
#include "probe/python/interpose.hpp"
#include "probe/python/journal.hpp"

namespace glowplug::probe {
namespace {

using protocol::Question;

std::atomic<bool> has_opened_both_ways = false;

void on_asking(Question question, long folder, long address) {
  const auto* path = reinterpret_cast<const char*>(address);
  if (path == nullptr || *path == '\0' || (static_cast<int>(folder) != AT_FDCWD && *path != '/')) return;
  note(entry::AskedOfPath{question, path});
  if (question != Question::listing) notice_reading(path, question == Question::content);
}

void on_opening(long folder, long address, long flags, const void* caller) {
  if ((flags & (O_ACCMODE | O_CREAT | O_TRUNC)) == O_RDONLY)
    return on_asking((flags & O_DIRECTORY) != 0 ? Question::listing : Question::content, folder, address);
  const char* text = address != 0 ? reinterpret_cast<const char*>(address) : "";
  const std::string_view path = text;
  if (path == "/dev/null") return;
  if ((flags & O_ACCMODE) == O_RDWR && !path.starts_with("/dev/nvidia")) has_opened_both_ways = true;
  audit_native_effect("open", caller, text);
  before_effect();
}

long flags_of(long address) {
  const auto* mode = reinterpret_cast<const char*>(address);
  return std::strchr(mode, '+') != nullptr ? O_RDWR : *mode == 'r' ? O_RDONLY : O_WRONLY;
}

}  // namespace

bool may_have_mapped_for_writing() {
  return has_opened_both_ways;
}

}  // namespace glowplug::probe

using namespace glowplug::probe;

#define OPENS(name, folder, path, flags) BEFORE(name, on_opening(folder, path, flags, __builtin_return_address(0)))

// Which of these a library calls depends on the age of the glibc that it was built with.
// NOLINTBEGIN(bugprone-reserved-identifier)
OPENS(open, AT_FDCWD, a, b)
OPENS(open64, AT_FDCWD, a, b)
OPENS(__open_2, AT_FDCWD, a, b)
OPENS(__open64_2, AT_FDCWD, a, b)
OPENS(openat, a, b, c)
OPENS(openat64, a, b, c)
OPENS(fopen, AT_FDCWD, a, flags_of(b))
OPENS(fopen64, AT_FDCWD, a, flags_of(b))
BEFORE(opendir, on_asking(Question::listing, AT_FDCWD, a))
BEFORE(access, on_asking((b & W_OK) == 0 ? Question::presence : Question::permission, AT_FDCWD, a))
BEFORE(stat, on_asking(Question::presence, AT_FDCWD, a))
BEFORE(stat64, on_asking(Question::presence, AT_FDCWD, a))
BEFORE(lstat64, on_asking(Question::presence, AT_FDCWD, a))
BEFORE(__xstat, on_asking(Question::presence, AT_FDCWD, b))
BEFORE(__xstat64, on_asking(Question::presence, AT_FDCWD, b))
BEFORE(__lxstat64, on_asking(Question::presence, AT_FDCWD, b))
// NOLINTEND(bugprone-reserved-identifier)
