#pragma once

#include "client/choice.hpp"
#include "prepare/preparer.hpp"

namespace glowplug {

// A run that has started again, and what it has from its first start.
struct Restart {
  int journal = -1;
  std::string command;
};

// One start of a Python command: its journal, what is known of it beforehand, and the order for its agent.
class Start {
 public:
  Start(Request request, std::vector<int> inherited, const std::optional<Restart>& restart);

  [[nodiscard]] const WatchedRun& run() const { return run_; }
  [[nodiscard]] const std::vector<int>& inherited() const { return inherited_; }
  [[nodiscard]] bool may_have_spare() const;
  // For a run that has come back, the snapshots that it has found wanting and the reason.
  [[nodiscard]] const std::set<std::string>& tried() const { return tried_; }
  [[nodiscard]] const std::optional<Reason>& failure() const { return failure_; }

  // `has_same_arguments` is for a spare, which knows the last run's.
  [[nodiscard]] protocol::Launch launch_for(const Choice& choice, std::optional<bool> has_same_arguments) const;
  void note_decision(const Choice& choice, const Ceiling& ceiling, ServedBy served_by);
  void note_spares_choices(std::vector<protocol::SetVariable> choices) { run_.spares_choices = std::move(choices); }
  // Without a preparer the run goes on, and teaches nothing. A run in this very process is told how to reach it.
  void leave_preparer(protocol::Launch* in_this_process);

  [[nodiscard]] Events events() const { return journal_ ? journal_->read() : Events{decided_}; }
  [[nodiscard]] RunRecord outcome() const;

 private:
  WatchedRun run_;
  std::vector<int> inherited_;
  std::optional<Journal> journal_;
  bool is_restart_;
  std::set<std::string> tried_;
  std::optional<Reason> failure_;
  protocol::Decided decided_;
  std::optional<Reason> why_unwatched_;
};

}  // namespace glowplug
