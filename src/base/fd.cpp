#include "base/fd.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>

#include "base/error.hpp"
#include "probe/syscalls.hpp"

namespace glowplug {

void Fd::reset(int number) {
  if (number_ >= 0) ::close(number_);
  number_ = number;
}

Pipe make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw errno_error("cannot make a pipe");
  return {Fd(ends[0]), Fd(ends[1])};
}

bool write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(fd, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return false;
    bytes.remove_prefix(written);
  }
  return true;
}

std::string read_to_end(int fd) {
  std::string content;
  std::array<char, 16384> block;
  while (true) {
    const ssize_t count = ::read(fd, block.data(), block.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw errno_error("cannot read");
    if (count == 0) return content;
    content.append(block.data(), count);
  }
}

bool wait_readable(int fd, Instant deadline) {
  pollfd watched{.fd = fd, .events = POLLIN};
  while (true) {
    const int ready = ::poll(&watched, 1, milliseconds_until(deadline));
    if (ready >= 0 || errno != EINTR) return ready > 0;
  }
}

std::vector<int> open_descriptors() {
  DIR* folder = ::opendir("/proc/self/fd");
  if (folder == nullptr) throw errno_error("cannot list /proc/self/fd");
  std::vector<int> numbers;
  while (const dirent* entry = ::readdir(folder)) {
    if (entry->d_name[0] == '.') continue;
    const int number = static_cast<int>(std::strtol(entry->d_name, nullptr, 10));
    if (number != ::dirfd(folder)) numbers.push_back(number);
  }
  ::closedir(folder);
  return numbers;
}

void close_descriptors_except(const std::vector<int>& kept) {
  for (const int number : open_descriptors()) {
    if (std::ranges::find(kept, number) == kept.end()) ::close(number);
  }
}

Fd memory_file(const char* label, std::string_view content) {
  constexpr int close_on_exec = 1;
  Fd file(static_cast<int>(::syscall(syscalls::memfd_create, label, close_on_exec)));
  for (std::string path : {"/dev/shm/glowplug-XXXXXX", "/tmp/glowplug-XXXXXX"}) {  // kernels before 3.17
    if (file) break;
    file.reset(::mkostemp(path.data(), O_CLOEXEC));
    if (file) ::unlink(path.c_str());
  }
  if (file) ::fchmod(file.get(), S_IRWXU);           // under gVisor it seems to have a name, and would pass for shared
  const auto usual = std::signal(SIGXFSZ, SIG_IGN);  // a limit on the size of files counts here too
  const bool is_written = file && write_all(file.get(), content);
  std::signal(SIGXFSZ, usual);
  if (!is_written) throw errno_error("cannot make a file in memory");
  ::lseek(file.get(), 0, SEEK_SET);
  return file;
}

}  // namespace glowplug
