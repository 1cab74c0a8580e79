#pragma once

#include <sys/types.h>

#include "base/fd.hpp"

namespace glowplug {

// Has the kernel kill a process when the last holder of this object dies, even by SIGKILL. It is a pipe whose ends
// each raise SIGKILL, in place of SIGIO, when the other closes.
class Lifeline {
 public:
  Lifeline() : pipe_(make_pipe()) {}
  Lifeline(const Lifeline&) = delete;
  Lifeline& operator=(const Lifeline&) = delete;
  ~Lifeline() { release(); }

  // A negative number names a process group.
  void tie(pid_t target) const;
  void release() const;
  [[nodiscard]] std::vector<int> fds() const { return {pipe_.read.get(), pipe_.write.get()}; }

 private:
  Pipe pipe_;
};

}  // namespace glowplug
