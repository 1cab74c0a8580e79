#include "client/verify/streams.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include <cstdlib>

#include "base/error.hpp"

namespace glowplug {
namespace {

struct StreamEnds {
  Fd theirs;
  Fd ours;
};

mode_t file_type_of(int fd) {
  struct stat status{};
  ::fstat(fd, &status);
  return status.st_mode & S_IFMT;
}

// It is not made the controlling terminal, so Ctrl-C at the real one still reaches the command.
StreamEnds terminal_like(int fd) {
  Fd master(::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC));
  std::array<char, 64> name{};
  const bool is_made = master && ::grantpt(master.get()) == 0 && ::unlockpt(master.get()) == 0 &&
                       ::ptsname_r(master.get(), name.data(), name.size()) == 0;
  Fd terminal(is_made ? ::open(name.data(), O_RDWR | O_NOCTTY | O_CLOEXEC) : -1);
  if (!terminal) throw errno_error("cannot make a terminal for the command");
  termios modes{};
  winsize size{};
  if (::tcgetattr(fd, &modes) == 0) ::tcsetattr(terminal.get(), TCSANOW, &modes);
  if (::ioctl(fd, TIOCGWINSZ, &size) == 0) ::ioctl(terminal.get(), TIOCSWINSZ, &size);
  // Nobody types there. Each of these ends one read.
  if (fd == STDIN_FILENO) write_all(master.get(), std::string(200, static_cast<char>(modes.c_cc[VEOF])));
  return {std::move(terminal), std::move(master)};
}

StreamEnds stream_like(int fd, const std::string& content) {
  if (::isatty(fd) != 0) return terminal_like(fd);
  const mode_t type = file_type_of(fd);
  if (type == S_IFIFO) {
    auto [read, write] = make_pipe();
    return fd == STDIN_FILENO ? StreamEnds{std::move(read), std::move(write)}
                              : StreamEnds{std::move(write), std::move(read)};
  }
  if (type == S_IFSOCK) {
    std::array<int, 2> pair{};
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair.data()) != 0)
      throw errno_error("cannot make a socket for the command");
    return {Fd(pair[0]), Fd(pair[1])};
  }
  if (type == S_IFCHR && fd == STDIN_FILENO) return {Fd(::fcntl(fd, F_DUPFD_CLOEXEC, 0)), Fd()};
  return {memory_file("stream", content), Fd()};
}

}  // namespace

std::string take_standard_input() {
  return file_type_of(STDIN_FILENO) == S_IFCHR ? "" : read_to_end(STDIN_FILENO);
}

TrialStreams::TrialStreams(std::string input) : ends_input_by_closing_(::isatty(STDIN_FILENO) == 0) {
  streams_[STDIN_FILENO].text = std::move(input);
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    Stream& stream = streams_.at(fd);
    auto [theirs, ours] = stream_like(fd, stream.text);
    if (ours) ::fcntl(ours.get(), F_SETFL, O_NONBLOCK);
    stream.theirs = std::move(theirs);
    stream.ours = std::move(ours);
  }
}

void TrialStreams::adopt() {
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) ::dup2(streams_.at(fd).theirs.get(), fd);
  streams_ = {};
}

void TrialStreams::feed() {
  auto& [theirs, ours, text] = streams_[STDIN_FILENO];
  if (!ours || !ends_input_by_closing_) return;
  const ssize_t written = ::write(ours.get(), text.data() + bytes_fed_, text.size() - bytes_fed_);
  if (written > 0) bytes_fed_ += static_cast<std::size_t>(written);
  if (bytes_fed_ == text.size() || (written < 0 && errno != EAGAIN)) ours.reset();
}

bool TrialStreams::collect() {
  bool has_read = false;
  std::array<char, 65536> buffer{};
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) {
    Stream& stream = streams_.at(fd);
    const ssize_t size = stream.ours ? ::read(stream.ours.get(), buffer.data(), buffer.size()) : 0;
    if (size > 0) stream.text.append(buffer.data(), static_cast<std::size_t>(size));
    has_read |= size > 0;
  }
  return has_read;
}

int TrialStreams::serve(pid_t child) {
  int status = 0;
  while (::waitpid(child, &status, WNOHANG) == 0) {
    feed();
    collect();
    std::array<pollfd, 3> watched{{{.fd = ends_input_by_closing_ ? streams_[0].ours.get() : -1, .events = POLLOUT},
                                   {.fd = streams_[1].ours.get(), .events = POLLIN},
                                   {.fd = streams_[2].ours.get(), .events = POLLIN}}};
    ::poll(watched.data(), watched.size(), 10);
  }
  // A child that the command has left behind may write for ever.
  const Instant deadline = now() + Seconds(1);
  while (collect() && now() < deadline) continue;
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) {
    Stream& stream = streams_.at(fd);
    if (!stream.ours && ::lseek(stream.theirs.get(), 0, SEEK_SET) == 0) stream.text = read_to_end(stream.theirs.get());
  }
  return status;
}

}  // namespace glowplug
