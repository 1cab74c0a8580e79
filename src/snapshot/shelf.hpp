#pragma once

#include <set>

#include "base/files.hpp"
#include "snapshot/snapshot_file.hpp"

// One folder of snapshots. All in it is a cache.
//
//   NAME.snapshot
//   NAME.footprint      what a run has touched of it
//   NAME.vouched        the stamps under which its guards last held on this machine
//   NAME.lease          on a file server: its time of modification is when the last short run may have ended
//   NAME.lease.XXXXXX   the same for one longer run, which removes it as it ends
//   NAME.retired        dropped while its lease ran
//   PLAN_PART.claim     names the machine that is building it
//   COMMAND_ID.history  for machines that have none of their own
//
// A file server does not keep a deleted file for other machines, and their programs would crash; hence the leases.
// The folder may be a link to one that holds other things, so no file with another name is touched.
namespace glowplug {

constexpr std::string_view snapshot_ending = ".snapshot";
constexpr std::string_view footprint_ending = ".footprint";
constexpr std::string_view vouched_ending = ".vouched";
constexpr std::string_view history_ending = ".history";
constexpr std::string_view claim_ending = ".claim";

class Shelf {
 public:
  enum class Readers { this_machine, this_user, everyone };

  Shelf(fs::path folder, Readers readers) : folder_(std::move(folder)), readers_(readers) {}

  // A file that is removed again unless it is published. Only its owner can read it, unless it is public.
  class Draft {
   public:
    Draft(const Shelf& shelf, const std::string& name, std::string_view ending, bool is_public = false);
    Draft(const Draft&) = delete;
    Draft& operator=(const Draft&) = delete;
    ~Draft();
    [[nodiscard]] int fd() const { return file_.get(); }
    // False, with errno set, if it could not be done. Only a snapshot must outlast a crash whole.
    bool publish();

   private:
    fs::path path_;
    std::string draft_;
    Fd file_;
  };

  [[nodiscard]] const fs::path& folder() const { return folder_; }
  [[nodiscard]] Readers readers() const { return readers_; }
  [[nodiscard]] bool is_remote() const;
  [[nodiscard]] fs::path path_of(const std::string& name, std::string_view ending = snapshot_ending) const;
  [[nodiscard]] Strings names(std::string_view ending = snapshot_ending) const;
  // Whether other users can read the snapshot.
  [[nodiscard]] bool is_public(const std::string& name) const;
  [[nodiscard]] std::int64_t last_use_ns(const std::string& name) const;

  [[nodiscard]] std::variant<Snapshot, Reason> open(const std::string& name) const;
  // Of a small file. Nothing if someone who is not trusted could have written it.
  [[nodiscard]] std::optional<std::string> read(const std::string& name, std::string_view ending) const;
  bool write(const std::string& name, std::string_view ending, std::string_view content, bool is_public = false) const;

  // For a run that is starting. False if nothing keeps the snapshot there for the next hour.
  bool note_use(const std::string& name) const;
  // A file that keeps it there for as long as it is renewed. Empty if the run has needed or got no lease as it started.
  [[nodiscard]] fs::path take_own_lease(const std::string& name) const;
  static bool renew_lease(const fs::path& lease, Seconds lasting);
  // Runs that have it mapped go on.
  void drop(const std::string& name) const;
  void drop_all() const;

  // Throws if it cannot.
  void create() const;
  // Drops what saves least until this much more fits under the cap and leaves the disk a reserve. Otherwise it
  // drops nothing, and says why. `is_written` says that it lies on the disk already, as a draft.
  [[nodiscard]] std::optional<Reason> make_room(double mib, double cap_mib, bool is_written = false) const;

 private:
  [[nodiscard]] std::set<std::string> leased_names() const;
  void sweep() const;

  fs::path folder_;
  Readers readers_;
};

}  // namespace glowplug
