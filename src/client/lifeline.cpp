#include "client/lifeline.hpp"

#include <fcntl.h>

#include <csignal>

namespace glowplug {

void Lifeline::tie(pid_t target) const {
  for (const int fd : fds()) {
    // The owner comes last: gVisor signals at once that the pipe is writable, which must reach nobody.
    ::fcntl(fd, F_SETFL, O_ASYNC);
    ::fcntl(fd, F_SETSIG, SIGKILL);
    ::fcntl(fd, F_SETOWN, target);
  }
}

void Lifeline::release() const {
  for (const int fd : fds()) ::fcntl(fd, F_SETFL, 0);
}

}  // namespace glowplug
