#include "host/hold.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/detach.hpp"
#include "base/error.hpp"
#include "base/process.hpp"
#include "host/state_folders.hpp"

namespace glowplug {
namespace {

constexpr std::string_view ready = "ready";

fs::path lock_path(const Environment& environment) {
  return runtime_folder(environment) / "hold";
}

double wall_clock() {
  return Seconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

Fd take_over_lock(const Environment& environment, double end) {
  make_private_folder(runtime_folder(environment));
  const fs::path path = lock_path(environment);
  Fd file(::open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (!file) throw errno_error("cannot open " + printable(path.native()));
  const struct flock whole{.l_type = F_WRLCK};
  while (::fcntl(file.get(), F_SETLK, &whole) != 0) {
    if (errno != EAGAIN && errno != EACCES) throw errno_error("cannot lock " + printable(path.native()));
    release_hold(environment);
  }
  write_all(file.get(), fmt::format("1 {:<20.0f}\n", end));
  return file;
}

// The driver is opened before the old hold goes, so that the GPU does not sleep in between.
void hold_driver(const Environment& environment, Seconds duration, Fd& report) {
  const DriverHolder holder(environment, longest_driver_start);
  if (!holder.start().started()) {
    throw Error(fmt::format("cannot hold the driver: {}. See `glowplug doctor`.", holder.start().description()));
  }
  const double end = wall_clock() + duration.count();
  const Fd lock = take_over_lock(environment, end);
  if (::chdir("/") != 0) throw errno_error("cannot leave the current folder");
  write_all(report.get(), ready);
  report.reset();
  // The wall clock goes on while a laptop sleeps, and the steady one does not.
  while (wall_clock() < end &&
         !wait_readable(holder.descriptor(), now() + Seconds(std::min(end - wall_clock(), 60.0)))) {
  }
}

}  // namespace

std::optional<Hold> current_hold(const Environment& environment) {
  const Fd file(::open(lock_path(environment).c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  struct flock owner{.l_type = F_WRLCK};
  if (!file || ::fcntl(file.get(), F_GETLK, &owner) != 0 || owner.l_type == F_UNLCK) return std::nullopt;
  make_private_folder(runtime_folder(environment));  // refuses someone else's folder, and so their process id
  const Strings fields = words(read_to_end(file.get()));
  const auto end = fields.size() == 2 && fields[0] == "1" ? parse_integer(fields[1]) : std::nullopt;
  return Hold{.pid = owner.l_pid, .expires_in_s = std::max(0.0, static_cast<double>(end.value_or(0)) - wall_clock())};
}

bool release_hold(const Environment& environment) {
  const auto hold = current_hold(environment);
  if (!hold) return false;
  if (hold->pid <= 0) throw Error("the hold was started in another container; release it from there");
  ::kill(hold->pid, SIGKILL);
  const Instant deadline = now() + Seconds(5);
  while (current_hold(environment).value_or(Hold()).pid == hold->pid) {
    if (now() > deadline) throw Error(fmt::format("the hold, process {}, does not end", hold->pid));
    std::this_thread::sleep_for(Seconds(0.002));
  }
  return true;
}

Hold start_hold(const Environment& environment, Seconds duration) {
  Pipe report = make_pipe();
  const pid_t child = fork_child([&] {
    ::setsid();
    ::prctl(PR_SET_NAME, "glowplug: hold");
    release_inherited_descriptors({report.write.get()});
    try {
      hold_driver(environment, duration, report.write);
    } catch (const Error& error) {
      write_all(report.write.get(), error.what());
    }
    return 0;
  });
  report.write.reset();
  const std::string answer = read_to_end(report.read.get());
  if (answer != ready) throw Error(answer.empty() ? "the hold ended as it started" : answer, exit_status::finding);
  return {.pid = child, .expires_in_s = duration.count()};
}

}  // namespace glowplug
