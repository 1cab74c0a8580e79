#include "trace/sleep_reason.hpp"

#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <optional>

#include "base/text.hpp"

namespace glowplug::trace {
namespace {

struct FileArgument {
  int position;
  bool is_path;  // or else a descriptor
};

std::optional<FileArgument> file_argument(long call) {
  constexpr long statx = 332;
  constexpr long openat2 = 437;
  constexpr long faccessat2 = 439;
  const auto among = [&](std::initializer_list<long> calls) { return std::ranges::find(calls, call) != calls.end(); };
  if (among({SYS_open, SYS_stat, SYS_lstat, SYS_access, SYS_readlink, SYS_execve, SYS_mkdir, SYS_rename, SYS_unlink,
             SYS_statfs, SYS_chdir})) {
    return FileArgument{0, true};
  }
  if (among({SYS_openat, SYS_newfstatat, SYS_faccessat, SYS_readlinkat, SYS_mkdirat, SYS_renameat, SYS_unlinkat, statx,
             openat2, faccessat2})) {
    return FileArgument{1, true};
  }
  if (among({SYS_read, SYS_pread64, SYS_readv, SYS_preadv, SYS_write, SYS_pwrite64, SYS_writev, SYS_getdents,
             SYS_getdents64, SYS_fstat, SYS_lseek, SYS_close, SYS_fsync, SYS_fdatasync, SYS_readahead, SYS_ioctl})) {
    return FileArgument{0, false};
  }
  if (call == SYS_mmap) return FileArgument{4, false};
  return std::nullopt;
}

bool mentions(std::string_view function, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return contains(function, part); });
}

bool is_on_disk(std::string_view file) {
  if (file.empty() || contains(file, ":[") || file.starts_with("anon_inode:")) return false;  // pipe:[1], socket:[2]
  return std::ranges::none_of(std::array{"/dev/", "/proc/", "/sys/", "/memfd:"},
                              [&](const char* start) { return file.starts_with(start); });
}

}  // namespace

Cause cause_of_sleep(const SleepingThread& thread) {
  const std::string& function = thread.kernel_function;
  // A named pipe has the path of a file, and a hypervisor that fetches memory looks like a page fault.
  if (mentions(function, {"pipe", "fifo", "wait_for_partner", "async_pf"})) return {};
  const bool is_in_filesystem = mentions(function, {"folio", "wait_on_page", "lock_page", "io_schedule", "_on_buffer",
                                                    "rpc_", "nfs", "fuse", "request_wait_answer", "p9_", "cxiWait"});
  Cause by_function{is_in_filesystem ? Reason::disk : Reason::other};
  const Strings fields = words(thread.system_call);
  const auto call = fields.empty() ? std::nullopt : parse_integer(fields[0]);
  if (!call) return by_function;
  const bool waits_for_address_space = mentions(function, {"rwsem", "lock_mm", "vma", "mmap"});
  if (*call < 0) return {thread.is_uninterruptible && !waits_for_address_space ? Reason::disk : by_function.reason};

  const auto argument = file_argument(*call);
  if (!argument || fields.size() < 7) return by_function;
  const auto value = [&](int position) { return std::strtoull(fields[position + 1].c_str(), nullptr, 16); };
  std::string file = argument->is_path ? thread.text_at(value(argument->position)) : "";
  // fstat() is often made as fstatat(descriptor, "").
  if (file.empty()) file = thread.file_open_as(value(argument->is_path ? 0 : argument->position));
  if (file.starts_with("/dev/nvidia") || file == "/dev/dxg") return {Reason::driver, file};
  if (!is_on_disk(file) || (*call == SYS_mmap && waits_for_address_space)) return by_function;
  return {Reason::disk, file};
}

}  // namespace glowplug::trace
