#include "run/probe_library.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.hpp"

extern "C" const char glowplug_python_probe_image[];
extern "C" const char glowplug_python_probe_image_end[];

namespace glowplug {

Fd make_probe_library() {
  Fd file = memory_file("glowplug", {glowplug_python_probe_image, glowplug_python_probe_image_end});
  // The loader would complain on the program's stderr, so find out here.
  const Fd reopened(::open(fmt::format("/proc/self/fd/{}", file.get()).c_str(), O_RDONLY | O_CLOEXEC));
  void* page = ::mmap(nullptr, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, reopened.get(), 0);
  if (page == MAP_FAILED) throw errno_error("cannot load a library from memory");
  ::munmap(page, 1);
  return file;
}

int pass_on_privately(int fd) {
  const int copy = ::fcntl(fd, F_DUPFD, protocol::first_private_fd);
  if (copy < 0) throw errno_error("cannot open a descriptor above 200");
  return copy;
}

Environment with_probe(Environment environment, const Fd& library, protocol::Role role, int number) {
  const int fd = pass_on_privately(library.get());
  const auto others = environment.get("LD_PRELOAD");
  environment.set("LD_PRELOAD", fmt::format("/proc/self/fd/{}{}", fd, others ? ":" + *others : ""));
  environment.set(protocol::probe_variable,
                  fmt::format("{} {} {} {}", static_cast<char>(role), fd, number, ::getpid()));
  return environment;
}

}  // namespace glowplug
