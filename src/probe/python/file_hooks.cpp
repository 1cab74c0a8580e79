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
#include "probe/python/machine_questions.hpp"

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

// Python and its extensions may have it built in.
bool may_be_libffi(const void* caller) {
  const char* library = library_at(caller);
  const auto is_named = [&](const char* name) { return std::strstr(library, name) != nullptr; };
  return *library == '\0' || is_named("/libffi") || is_named("/_ctypes.") || is_named("/_cffi_backend.");
}

// Gives the path to open. libffi looks for PaX and SELinux before it takes memory for code, which a recent ctypes has
// it do on import; that says nothing of the machine's name or cores. If it saw SELinux it would map a shared file,
// which no snapshot can hold. Seeing none, it asks the kernel for plain memory, and takes the file only if that is
// refused.
long on_opening_stream(long address, long mode, const void* caller) {
  const std::string_view path = address != 0 ? reinterpret_cast<const char*>(address) : "";
  const bool is_of_mounts = path == "/proc/mounts";
  if (current_notes() != nullptr && (is_of_mounts || path == "/proc/self/status") && may_be_libffi(caller))
    return is_of_mounts ? reinterpret_cast<long>("/dev/null") : address;
  on_opening(AT_FDCWD, address, flags_of(mode), caller);
  return address;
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
BEFORE(fopen, a = on_opening_stream(a, b, __builtin_return_address(0)))
BEFORE(fopen64, a = on_opening_stream(a, b, __builtin_return_address(0)))
BEFORE(opendir, on_asking(Question::listing, AT_FDCWD, a))
BEFORE(access, on_asking((b & W_OK) == 0 ? Question::presence : Question::permission, AT_FDCWD, a))
BEFORE(stat, on_asking(Question::presence, AT_FDCWD, a))
BEFORE(stat64, on_asking(Question::presence, AT_FDCWD, a))
BEFORE(lstat64, on_asking(Question::presence, AT_FDCWD, a))
BEFORE(__xstat, on_asking(Question::presence, AT_FDCWD, b))
BEFORE(__xstat64, on_asking(Question::presence, AT_FDCWD, b))
BEFORE(__lxstat64, on_asking(Question::presence, AT_FDCWD, b))
// NOLINTEND(bugprone-reserved-identifier)
