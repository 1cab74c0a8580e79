#pragma once

#include "base/environment.hpp"
#include "base/files.hpp"
#include "protocol/protocol.hpp"

// glowplug's side of the follower (src/probe/follow), which brings back each Python that a command leads to.
namespace glowplug {

// What such a Python is to be told.
struct Trail {
  std::optional<Level> level;
  std::string parent;  // the id of the nearest Python command above it, if there is one
  std::string notes;   // a file that wants to hear of it, if there is one
};

// `level` and `context` are the words that follow FOLLOWED_TITLE.
Trail trail_from(const std::string& level, const std::string& context);

// For the probe. Empty if there is nowhere to keep the follower.
std::string as_text(const Trail& trail, const Environment& environment);

// Has the program at `path` load the follower, and says whether it could. A settled Python is not brought back.
bool add_follower(Environment& environment, const std::string& path, const Trail& trail, bool is_settled);

// Why the Pythons that this program starts will not come back, if that is known.
std::optional<Reason> why_not_followed(const std::string& path);

// Where the Pythons under a launcher leave their commands' ids, for a glowplug that must report on them.
class Notes {
 public:
  explicit Notes(const Environment& environment);
  Notes(const Notes&) = delete;
  Notes& operator=(const Notes&) = delete;
  ~Notes();

  static void add(const std::string& path, const std::string& command);
  // Empty if no file could be made.
  [[nodiscard]] const std::string& path() const { return path_; }
  // Of the Python that started last.
  [[nodiscard]] std::optional<RunRecord> last_run() const;

 private:
  Environment environment_;
  std::string path_;
};

}  // namespace glowplug
