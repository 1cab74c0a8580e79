#include "base/lifeline.hpp"

#include <fcntl.h>
#include <poll.h>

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

bool settle_lifeline(int loose_end) {
  pollfd end{.fd = loose_end, .events = POLLIN};
  if (::poll(&end, 1, 0) != 1) return false;
  const int flags = ::fcntl(loose_end, F_GETFL);
  f_owner_ex target{};
  if (flags > 0 && (flags & O_ASYNC) != 0 && ::fcntl(loose_end, F_GETOWN_EX, &target) == 0 && target.pid > 1)
    ::kill(target.type == F_OWNER_PGRP ? -target.pid : target.pid, SIGKILL);
  return true;
}

}  // namespace glowplug
