#include "prepare/probe.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/signals.hpp"

extern "C" const char glowplug_python_probe_image[], glowplug_python_probe_image_end[];

namespace glowplug {
namespace {

Fd make_probe_library() {
  Fd file = memory_file("glowplug", {glowplug_python_probe_image, glowplug_python_probe_image_end});
  // The loader would complain on the program's stderr, so find out here.
  const Fd reopened(::open(fmt::format("/proc/self/fd/{}", file.get()).c_str(), O_RDONLY | O_CLOEXEC));
  void* page = ::mmap(nullptr, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, reopened.get(), 0);
  if (page == MAP_FAILED) throw errno_error("cannot load a library from memory");
  ::munmap(page, 1);
  return file;
}

int pass_on(Fd fd) {
  if (fd) ::fcntl(fd.get(), F_SETFD, 0);
  return fd.release();
}

}  // namespace

Fd private_copy(int fd) {
  Fd copy(::fcntl(fd, F_DUPFD_CLOEXEC, protocol::first_private_fd));
  if (!copy) throw errno_error("cannot open a descriptor above 200");
  return copy;
}

Environment with_probe(Environment environment, protocol::Role role, const std::optional<protocol::Message>& order,
                       int snapshot) {
  Fd library = private_copy(make_probe_library().get());
  Fd order_file = order ? private_copy(memory_file("order", protocol::encode(*order)).get()) : Fd();
  Fd snapshot_file = snapshot >= 0 ? private_copy(snapshot) : Fd();
  const auto others = environment.get("LD_PRELOAD");
  environment.set("LD_PRELOAD", fmt::format("/proc/self/fd/{}{}", library.get(), others ? ":" + *others : ""));
  constexpr int tries = 4;
  environment.set(protocol::probe_variable,
                  fmt::format("{} {} {} {} {} {}", name_of(role), pass_on(std::move(library)),
                              pass_on(std::move(order_file)), pass_on(std::move(snapshot_file)), ::getpid(), tries));
  return environment;
}

pid_t start_python(const PythonStart& start) {
  Strings arguments{start.like.command.front()};
  arguments.insert(arguments.end(), start.like.flags.begin(), start.like.flags.end());
  // The program is never reached. It makes room for the titles that the process will be given.
  arguments.insert(arguments.end(), {"-c", "# glowplug" + std::string(4000, ' ')});
  const pid_t child = fork_child([&]() -> int {
    reset_signals();
    if (start.role != protocol::Role::resume) ::setpgid(0, 0);
    if (start.niceness != 0) static_cast<void>(::nice(start.niceness));
    write_all(Fd(::open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC)).get(), "1000");
    ::dup2(memory_file("input", "\n").get(), STDIN_FILENO);
    ::dup2(start.output >= 0 ? start.output : memory_file("output").get(), STDOUT_FILENO);
    ::dup2(start.output >= 0 ? Fd(::open("/dev/null", O_WRONLY | O_CLOEXEC)).get() : STDOUT_FILENO, STDERR_FILENO);
    std::vector<int> kept = start.kept;
    for (const int fd : kept) ::fcntl(fd, F_SETFD, 0);
    kept.insert(kept.end(), {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, start.snapshot});
    close_descriptors_except(kept);
    if (start.role != protocol::Role::resume && ::chdir(start.like.folder.c_str()) != 0) return 1;
    exec_program(start.like.executable, arguments,
                 with_probe(start.environment, start.role, start.order, start.snapshot));
  });
  if (start.role != protocol::Role::resume) ::setpgid(child, child);
  return child;
}

}  // namespace glowplug
