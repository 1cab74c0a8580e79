#include "run/lifeline.hpp"

#include <fcntl.h>

#include <csignal>

namespace glowplug {

void Lifeline::tie(pid_t target) const {
  for (const int fd : fds()) {
    ::fcntl(fd, F_SETSIG, SIGKILL);
    ::fcntl(fd, F_SETOWN, target);
    ::fcntl(fd, F_SETFL, O_ASYNC);
  }
}

void Lifeline::release() const {
  for (const int fd : fds()) ::fcntl(fd, F_SETFL, 0);
}

}  // namespace glowplug
