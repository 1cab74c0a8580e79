#pragma once

#include "profile/journal.hpp"
#include "run/keeper/spare_process.hpp"

namespace glowplug {

// A run, from the keeper's side.
struct Run {
  Request request;
  std::shared_ptr<CommandState> command;
  Journal journal;
  Sources sources;  // as they were when it began
  Instant began = now();
  std::chrono::system_clock::time_point began_at = std::chrono::system_clock::now();
  fs::path record;
  // Empty for an observed run.
  std::shared_ptr<TemplateProcess> parent;
  bool has_spare = false;
  pid_t spare_pid = 0;

  // A kernel is learned from while it runs, whenever its imports have settled. `draft` is the latest result.
  std::size_t journal_bytes_seen = 0;
  std::size_t imports_seen = 0;
  std::optional<Instant> settled_at;
  std::shared_ptr<TemplateProcess> draft;
};

struct Offer {
  Ceiling ceiling;
  Fd door;  // to a prepared process; none if the run is to be observed
  Seconds patience{};
};

// The keeper's templates and spare: which of them a run gets, and what is prepared after it.
class Preparations {
 public:
  explicit Preparations(Workshop& workshop) : workshop_(workshop) {}

  Run begin_run(Request request);
  // The offer holds only if the run's template then passes check_freshness().
  Offer offer(Run& run);
  void declined(Run& run, const std::string& why, bool is_spent);
  void learn_from(Run& run);
  // For a kernel that is running: its successor will follow it with no pause in which to prepare.
  void look_in_on(Run& run);

  // Returns the templates' reports on their children. No spare is made while a program that may use the GPU runs.
  std::vector<Message> advance(bool may_make_spare);
  void release(pid_t pid);
  void release_all();

  [[nodiscard]] bool is_empty() const { return templates_.empty(); }
  [[nodiscard]] bool is_preparing() const;
  [[nodiscard]] std::vector<int> fds() const;
  [[nodiscard]] Instant deadline() const;
  [[nodiscard]] std::vector<Holding> holdings() const;
  // The limits to hold all keepers to, once after each time that this one has grown.
  std::optional<Settings> take_growth() { return std::exchange(growth_, std::nullopt); }

 private:
  Ceiling choose_template(Run& run);
  void prepare_template(Run& run, const Message& journal, bool was_observed);
  void on_template_built(const TemplateProcess& process);
  void make_spare();

  Workshop& workshop_;
  std::map<std::string, std::shared_ptr<CommandState>> commands_;
  std::list<std::shared_ptr<TemplateProcess>> templates_;
  std::unique_ptr<SpareProcess> spare_;
  // The command whose GPU run ended last, which gets the next spare.
  std::shared_ptr<CommandState> heir_;
  std::optional<Settings> growth_;
  int records_ = 0;
};

}  // namespace glowplug
