#pragma once

#include "base/files.hpp"
#include "profile/journal.hpp"

namespace glowplug {

// Keeps a file server from deleting the snapshot of one run. It lasts for weeks, since the run may be suspended or
// outlive its preparer, and so it must be given back: SIGTERM, which a job's end sends to all, waits until then.
class RunLease {
 public:
  RunLease(const Invocation& invocation, const Journal& journal, bool is_first_process)
      : invocation_(invocation), journal_(journal), is_first_process_(is_first_process) {}

  void renew();
  // After the run. It stays if a fork of the program lives on, and is taken now if the run was short.
  void give_back_if_unused();

 private:
  void give_back();

  const Invocation& invocation_;
  const Journal& journal_;
  bool is_first_process_;  // which takes its forks with it
  std::string snapshot_;
  fs::path file_;
};

}  // namespace glowplug
