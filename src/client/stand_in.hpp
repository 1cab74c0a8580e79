#pragma once

#include <optional>

#include "base/signals.hpp"
#include "client/signal_relay.hpp"
#include "client/witness.hpp"

namespace glowplug {

// Makes this process pass for the program, to the shell and to whoever sends it signals: each signal reaches the
// program once, this process stops when the program stops, and the program dies if this process is killed.
class StandIn {
 public:
  // The program must have all signals blocked, and must not have begun.
  StandIn(pid_t program, Witness& witness, const BlockedSignals& signals);

  // Lets go of the descriptors that were inherited, so that the program alone decides when they close.
  static void let_go_of(const std::vector<int>& inherited);

  // The program's wait status. `keeper` reports on a program that is not our child; if it is lost, so may the status
  // be.
  std::optional<int> wait(Channel* keeper);

 private:
  void take_signals(Instant when);
  void forward(SignalRelay::Signal signal) const;
  void take_status(int status);
  void stop_with_program(int number);
  void look_at_program();

  pid_t program_;
  pid_t first_group_;
  Witness& witness_;
  const BlockedSignals& signals_;
  Lifeline lifeline_;
  SignalRelay relay_;
  std::optional<int> status_;
  bool has_vanished_ = false;
};

}  // namespace glowplug
