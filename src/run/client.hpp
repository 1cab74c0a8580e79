#pragma once

#include "profile/journal.hpp"
#include "run/outcome.hpp"
#include "run/request.hpp"
#include "run/stand_in.hpp"

namespace glowplug {

// One run's dealings with its keeper. It throws only before the program has begun.
class Client {
 public:
  Client(Request request, std::vector<int> inherited);

  // Runs the program in a prepared process, if there is one that will do.
  std::optional<RunOutcome> run_prepared();

  // Otherwise: why not, and the environment with which this process, or a fork, execs Python to be observed.
  [[nodiscard]] std::string reason() const { return offer_.text("reason"); }
  [[nodiscard]] Environment environment_for_observing() const;
  [[nodiscard]] bool will_prepare() const { return request_.settings.ceiling.level > Level::plain; }

 private:
  bool ask(const Message& question);
  [[nodiscard]] bool hand_over(const Channel& door, const Message& process) const;
  RunOutcome stand_in(Channel& door, const Message& ready, Witness& witness);

  Request request_;
  std::vector<int> inherited_;
  Channel keeper_;
  std::optional<Journal> journal_;
  Message offer_;
  Fd offered_fd_;  // the door to a prepared process, or the probe
};

}  // namespace glowplug
