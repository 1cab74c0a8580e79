#pragma once

#include "plan/decide.hpp"
#include "plan/learn.hpp"
#include "prepare/provision.hpp"
#include "profile/journal.hpp"
#include "profile/profile.hpp"
#include "snapshot/inputs.hpp"

namespace glowplug {

// What the client knew of a run as it began.
struct WatchedRun {
  Request request;
  KeeperAddress keeper;
  Facts facts;
  History history;
  Inputs inputs;
  std::int64_t began_ns = 0;
  std::vector<protocol::SetVariable> spares_choices;  // if a spare serves it
};

// Learns from one run, and prepares the next. It may do so several times while the run lasts.
class Study {
 public:
  Study(const WatchedRun& run, Journal& journal, Visitors& visitors)
      : run_(run), journal_(journal), visitors_(visitors) {}

  // Whether the run has by now imported something that the next one could have ready.
  [[nodiscard]] bool has_news(const Events& journal) const;
  void take_in(bool has_ended);
  void note_mapped(const Strings& files) { mapped_files_.insert(files.begin(), files.end()); }

 private:
  void update_history(bool has_ended);
  bool update_profile();  // false if the run had nothing to add
  void drop_what_is_spoilt();
  [[nodiscard]] std::optional<Reason> why_not_prepare() const;
  [[nodiscard]] std::optional<Snapshot> open_served() const;
  void prepare_snapshot(bool has_ended);
  void order_spare();

  const WatchedRun& run_;
  Journal& journal_;
  Visitors& visitors_;
  fs::path cache_;
  Events events_;
  Events start_;
  protocol::Decided decided_;
  History history_;
  Profile profile_;
  Inputs inputs_;
  std::set<std::string> mapped_files_;
  bool was_edited_ = false;
  std::optional<Snapshot> snapshot_;  // for the next run
  std::size_t imports_taken_in_ = 0;
};

}  // namespace glowplug
