#pragma once

#include "base/files.hpp"
#include "snapshot/snapshot_file.hpp"

namespace glowplug {

// A snapshot's name is INTERPRETER-PLAN-UNIQUE. The first part stands for glowplug's build, the executable and its
// flags, so only a snapshot whose name starts with a run's own can serve it.
std::string interpreter_part(const Invocation& invocation);
std::string new_snapshot_name(const Invocation& invocation, const std::string& plan_identity);
bool is_of_plan(const std::string& name, const Invocation& invocation, const std::string& plan_identity);

// The snapshots on the disk, as CACHE/snapshots/NAME.snapshot.
class Store {
 public:
  explicit Store(const fs::path& cache);

  // A file that is removed again unless it is published.
  class Draft {
   public:
    explicit Draft(fs::path path);
    Draft(const Draft&) = delete;
    Draft& operator=(const Draft&) = delete;
    ~Draft();
    [[nodiscard]] int fd() const { return file_.get(); }
    // False, with errno set, if it could not be made to last.
    bool publish();

   private:
    fs::path path_;
    fs::path draft_;
    Fd file_;
  };

  // The most recently used first.
  [[nodiscard]] Strings names() const;
  [[nodiscard]] fs::path path_of(const std::string& name) const;
  [[nodiscard]] std::variant<Snapshot, Reason> open(const std::string& name) const;
  void note_use(const std::string& name) const;
  // Runs that have it mapped go on.
  void drop(const std::string& name) const;

  // Drops what saves least until this much more fits under the cap and leaves the disk's last tenth free. Otherwise it
  // drops nothing, and says why.
  [[nodiscard]] std::optional<Reason> make_room(double mib, double cap_mib) const;

 private:
  fs::path cache_;
  fs::path folder_;
};

}  // namespace glowplug
