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
  // For another process to wait on. That is no hold on the lifeline.
  [[nodiscard]] int loose_end() const { return pipe_.read.get(); }

 private:
  Pipe pipe_;
};

// Given a loose end: whether the lifeline's holders are gone. If they had not released it, this kills its target, since
// gVisor kills only the founder of a process group.
bool settle_lifeline(int loose_end);

}  // namespace glowplug
